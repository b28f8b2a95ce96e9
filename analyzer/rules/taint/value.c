#include "analyzer/rules/taint/value.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    /* Past either of these, a part's taints count for the whole. The depth bounds all recursion here. */
    MAX_PARTS = 64,
    MAX_DEPTH = 5,
    /* In a mix of more, the parts of an input count as all of it. */
    MAX_SEPARATE_INPUTS = 24,
    /* More would only repeat the finding. */
    MAX_SOURCES_PER_LABEL = 8,
    TAINTS_PER_STEP = 4
};

static const struct value clean;

static const struct value *make_value(struct taint_pool *pool, struct value model)
{
    if (model.taint_count == 0 && model.part_count == 0)
        return NULL;

    struct value *value = POOL_NEW(pool, struct value);
    *value = (struct value){.taints = model.taints,
                            .parts = model.parts,
                            .taint_count = model.taint_count,
                            .part_count = model.part_count};
    unit_spend(pool->unit, model.taint_count / TAINTS_PER_STEP);
    FOR_TAINTS(taint, value)
    {
        value->has_data |= origin_is_data(taint->origin);
        value->has_code |= !origin_is_data(taint->origin);
        value->has_captured |= taint->origin->form.is_captured;
    }
    FOR_PARTS(part, value)
    {
        const struct value *inner = part->value ? part->value : &clean;

        value->depth = MAX(value->depth, inner->depth + 1);
        value->has_data |= inner->has_data;
        value->has_code |= inner->has_code;
    }
    return value->has_data || value->has_code ? value : NULL;
}

static const struct value *with_parts(struct taint_pool *pool, const struct value *value,
                                      const struct value_part *parts, size_t count)
{
    struct value model = value ? *value : clean;

    model.parts =
        count > 0 ? memcpy(pool_allocate(pool, count * sizeof(*parts)), parts, count * sizeof(*parts)) : NULL;
    model.part_count = (uint8_t)count;
    return make_value(pool, model);
}

const struct value *value_of(struct taint_pool *pool, struct origin *origin, const struct path_step *path)
{
    struct taint *taint = POOL_NEW(pool, struct taint);

    *taint = (struct taint){origin, path};
    return make_value(pool, (struct value){.taints = taint, .taint_count = 1});
}

bool value_has(const struct value *value, const struct origin *origin)
{
    size_t low = 0;
    size_t high = value ? value->taint_count : 0;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (value->taints[middle].origin == origin)
            return true;
        if (value->taints[middle].origin->number < origin->number)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

bool value_covers(const struct value *value, const struct value *other)
{
    FOR_TAINTS(taint, other)
    if (!value_has(value, taint->origin))
        return false;
    return value && value->part_count == 0 && (!other || other->part_count == 0);
}

bool value_has_kind(const struct value *value, enum origin_kind kind)
{
    FOR_TAINTS(taint, value)
    if (origin_is(taint->origin, kind))
        return true;
    return false;
}

label_set value_labels(const struct value *value)
{
    label_set labels = 0;

    FOR_TAINTS(taint, value)
    if (origin_is(taint->origin, ORIGIN_SOURCE))
        labels |= label_bit(taint->origin->form.label);
    return labels;
}

/* Whether the value has a wider form of this input: all of the variable, or its code as well as its data. */
static bool has_wider_input(const struct value *value, const struct origin *input)
{
    for (size_t i = 0; input->form.is_mixed && i < (input->depth > 0 ? 2 : 1); i++)
        for (const struct origin *wider = i == 0 ? input->plain : input->whole; wider;
             wider = wider->next_form)
            if (wider != input && wider->form.is_mixed &&
                wider->form.is_captured == input->form.is_captured &&
                wider->form.label == input->form.label && wider->form.passes == input->form.passes &&
                (!wider->form.is_data || input->form.is_data) && value_has(value, wider))
                return true;
    return false;
}

static bool is_news(struct taint_pool *pool, const struct value *value, const struct origin *origin)
{
    size_t alike = 0;

    if (value_has(value, origin) || (origin->kind == ORIGIN_INPUT && has_wider_input(value, origin)))
        return false;
    if (!origin_is(origin, ORIGIN_SOURCE) || pool->keeps_all_sources)
        return true;
    unit_spend(pool->unit, value->taint_count / TAINTS_PER_STEP);
    FOR_TAINTS(taint, value)
    alike += origin_is(taint->origin, ORIGIN_SOURCE) && taint->origin->form.label == origin->form.label;
    return alike < MAX_SOURCES_PER_LABEL;
}

/* `a`, with the own taints of `b` among its own. */
static const struct value *merge_taints(struct taint_pool *pool, const struct value *a, const struct value *b)
{
    size_t added = 0;
    size_t kept = 0;

    if (!b || !unit_spend(pool->unit, b->taint_count + 1))
        return a;
    FOR_TAINTS(taint, b)
    added += is_news(pool, a, taint->origin);
    if (added == 0)
        return a;

    struct value model = *a;
    struct taint *taints = pool_allocate(pool, (a->taint_count + added) * sizeof(*taints));
    model.taints = taints;
    model.taint_count += added;
    FOR_TAINTS(taint, b)
    {
        while (kept < a->taint_count && a->taints[kept].origin->number < taint->origin->number)
            *taints++ = a->taints[kept++];
        if (is_news(pool, a, taint->origin))
            *taints++ = *taint;
    }
    while (kept < a->taint_count)
        *taints++ = a->taints[kept++];
    return make_value(pool, model);
}

static const struct value_part *find_part(const struct value *value, const char *key)
{
    FOR_PARTS(part, value)
    if (part->key == key)
        return part;
    return NULL;
}

const struct value *value_join(struct taint_pool *pool, const struct value *a, const struct value *b)
{
    if (!a || !b || a == b)
        return a ? a : b;

    const struct value *own = merge_taints(pool, a, b);
    if (a->part_count + b->part_count == 0 || !unit_spend(pool->unit, a->part_count + b->part_count))
        return own;

    struct value_part parts[MAX_PARTS];
    const struct value *overflow = NULL;
    size_t count = 0;
    bool has_grown = own != a;
    FOR_PARTS(part, a)
    {
        parts[count] =
            (struct value_part){part->key, value_join(pool, part->value, value_get(pool, b, part->key))};
        has_grown |= parts[count++].value != part->value;
    }
    FOR_PARTS(part, b)
    {
        if (find_part(a, part->key))
            continue;
        const struct value *before = value_get(pool, a, part->key);
        const struct value *after = value_join(pool, before, part->value);

        if (after == before && own == a)
            continue;
        if (count == MAX_PARTS) {
            overflow = value_mix_in(pool, overflow, part->value);
            continue;
        }
        parts[count++] = (struct value_part){part->key, after};
        has_grown = true;
    }
    return merge_taints(pool, has_grown ? with_parts(pool, own, parts, count) : a, overflow);
}

static int compare_taints(const void *first, const void *second)
{
    uint32_t a = ((const struct taint *)first)->origin->number;
    uint32_t b = ((const struct taint *)second)->origin->number;

    return (a > b) - (a < b);
}

const struct value *value_change(struct taint_pool *pool, const struct value *value, origin_change *change,
                                 const void *context)
{
    bool is_same = true;
    size_t count = 0;
    uint32_t unique = 0;

    if (!value || !unit_spend(pool->unit, value->taint_count))
        return NULL;
    FOR_TAINTS(taint, value)
    {
        const struct origin *changed = change(pool, taint->origin, context);

        is_same = is_same && changed == taint->origin;
        count += changed != NULL;
    }
    if (count == 0)
        return NULL;
    if (is_same)
        return value->part_count == 0 ? value : with_parts(pool, value, NULL, 0);

    struct taint *taints = pool_allocate(pool, count * sizeof(*taints));
    count = 0;
    FOR_TAINTS(taint, value)
    {
        struct origin *changed = change(pool, taint->origin, context);

        if (changed)
            taints[count++] = (struct taint){changed, taint->path};
    }
    qsort(taints, count, sizeof(*taints), compare_taints);
    for (size_t i = 0; i < count; i++)
        if (unique == 0 || taints[unique - 1].origin != taints[i].origin)
            taints[unique++] = taints[i];
    return make_value(pool, (struct value){.taints = taints, .taint_count = unique});
}

static struct origin *to_mixed(struct taint_pool *pool, struct origin *origin, const void *context)
{
    (void)context;
    return origin_mixed(pool, origin);
}

static struct origin *to_whole(struct taint_pool *pool, struct origin *origin, const void *context)
{
    return to_mixed(pool,
                    origin->kind == ORIGIN_INPUT ? origin_in_form(pool, origin->whole, origin->form) : origin,
                    context);
}

const struct value *value_mixed(struct taint_pool *pool, const struct value *value)
{
    if (!value || value->mixed)
        return value ? value->mixed : NULL;

    const struct value *mixed =
        value_change(pool, value, value->taint_count > MAX_SEPARATE_INPUTS ? to_whole : to_mixed, NULL);
    FOR_PARTS(part, value)
    mixed = value_mix_in(pool, mixed, part->value);
    return ((struct value *)value)->mixed = mixed;
}

const struct value *value_mix_in(struct taint_pool *pool, const struct value *a, const struct value *b)
{
    return value_join(pool, a, value_mixed(pool, b));
}

static struct origin *to_key(struct taint_pool *pool, struct origin *origin, const void *key)
{
    return origin_at_key(pool, origin, key);
}

const struct value *value_get(struct taint_pool *pool, const struct value *value, const char *key)
{
    const struct value_part *part = find_part(value, key);

    if (!key)
        return value_mixed(pool, value);
    return part ? part->value : value_change(pool, value, to_key, key);
}

const struct value *value_set(struct taint_pool *pool, const struct value *value, const char *key,
                              const struct value *part)
{
    struct value_part parts[MAX_PARTS];
    size_t count = 0;

    if (!key || (value && value->part_count == MAX_PARTS && !find_part(value, key)))
        return value_mix_in(pool, value, part);
    if (!part && !value_get(pool, value, key))
        return value;
    FOR_PARTS(old, value)
    if (old->key != key)
        parts[count++] = *old;
    parts[count++] =
        (struct value_part){key, part && part->depth == MAX_DEPTH ? value_mixed(pool, part) : part};
    return with_parts(pool, value, parts, count);
}

static struct origin *if_selected(struct taint_pool *pool, struct origin *origin, const void *kinds)
{
    (void)pool;
    return *(const unsigned *)kinds & 1U << origin->kind ? origin : NULL;
}

const struct value *value_select(struct taint_pool *pool, const struct value *value, unsigned kinds)
{
    return value_change(pool, value, if_selected, &kinds);
}

const struct value *value_code(struct taint_pool *pool, const struct value *value)
{
    if (!value || !value->has_code)
        return NULL;
    return value_select(pool, value, ~(1U << ORIGIN_SOURCE | 1U << ORIGIN_INPUT));
}

static struct origin *to_data(struct taint_pool *pool, struct origin *origin, const void *context)
{
    struct origin_form form = origin->form;

    (void)context;
    form.is_data = origin->kind == ORIGIN_INPUT;
    return origin_is_data(origin) ? origin_in_form(pool, origin, form) : NULL;
}

const struct value *value_data(struct taint_pool *pool, const struct value *value)
{
    return value_change(pool, value_mixed(pool, value), to_data, NULL);
}

static struct origin *input_to_data(struct taint_pool *pool, struct origin *origin, const void *context)
{
    return origin->kind == ORIGIN_INPUT ? to_data(pool, origin, context) : origin;
}

const struct value *value_without_input_code(struct taint_pool *pool, const struct value *value)
{
    return value_change(pool, value_mixed(pool, value), input_to_data, NULL);
}

static struct origin *to_captured(struct taint_pool *pool, struct origin *origin, const void *context)
{
    struct origin_form form = origin->form;

    (void)context;
    form.is_captured = true;
    return origin_in_form(pool, origin, form);
}

const struct value *value_captured(struct taint_pool *pool, const struct value *value)
{
    return value_change(pool, value_mixed(pool, value), to_captured, NULL);
}

static struct origin *to_released(struct taint_pool *pool, struct origin *origin, const void *context)
{
    struct origin_form form = origin->form;

    (void)context;
    form.is_captured = false;
    return origin->form.is_captured ? origin_in_form(pool, origin, form) : NULL;
}

const struct value *value_released(struct taint_pool *pool, const struct value *closure)
{
    return closure && closure->has_captured ? value_change(pool, closure, to_released, NULL) : NULL;
}

static struct origin *to_label(struct taint_pool *pool, struct origin *origin, const void *context)
{
    const struct origin_form *wanted = context;
    struct origin_form form = origin->form;

    if (!origin_is_data(origin))
        return NULL;
    if (form.label == LABEL_NONE)
        form.passes &= wanted->passes;
    else if (!(wanted->passes & label_bit(form.label)))
        return NULL;
    form.label = wanted->label == LABEL_NONE ? form.label : wanted->label;
    return form.passes ? origin_in_form(pool, origin, form) : NULL;
}

const struct value *value_relabelled(struct taint_pool *pool, const struct value *value, label_set passes,
                                     int label)
{
    struct origin_form wanted = {.label = label, .passes = passes};

    if (passes == LABELS_ALL && label == LABEL_NONE)
        return value;
    return value_change(pool, value_mixed(pool, value), to_label, &wanted);
}

const struct value *value_along(struct taint_pool *pool, const struct value *value,
                                const struct path_step *path)
{
    if (!value || !value->has_data || !path || pool->unit->fault)
        return value;

    struct value model = *value;
    struct taint *taints = pool_allocate(pool, value->taint_count * sizeof(*taints));
    struct value_part *parts = pool_allocate(pool, value->part_count * sizeof(*parts));
    model.taints = taints;
    model.parts = parts;
    FOR_TAINTS(taint, value)
    *taints++ = (struct taint){
        taint->origin, origin_is_data(taint->origin) ? path_concatenate(pool, taint->path, path) : NULL};
    FOR_PARTS(part, value)
    *parts++ = (struct value_part){part->key, value_along(pool, part->value, path)};
    return make_value(pool, model);
}

const struct value *value_through(struct taint_pool *pool, const struct value *value, const struct node *node)
{
    if (!value || !value->has_data)
        return value;
    return value_along(pool, value, path_add(pool, NULL, (struct path_step){.node = node}));
}
