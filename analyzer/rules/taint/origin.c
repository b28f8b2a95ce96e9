#include "analyzer/rules/taint/origin.h"

#include "common/text.h"

enum {
    BYTES_PER_STEP = 16,
    MAX_POOL_BYTES = 256 * 1024 * 1024,
    /* A recursive walk over a tree would otherwise name every path into it. */
    MAX_PATHS_PER_INPUT = 128,
    MAX_PATH_STEPS = 11,
    MAX_QUOTED = 80
};

void *pool_allocate(struct taint_pool *pool, size_t size)
{
    pool->size += size;
    unit_spend(pool->unit, pool->size > MAX_POOL_BYTES ? SIZE_MAX : size / BYTES_PER_STEP);
    return arena_allocate(pool->arena, size);
}

static struct origin *copy_origin(struct taint_pool *pool, struct origin model)
{
    struct origin *origin = POOL_NEW(pool, struct origin);

    *origin = model;
    origin->number = pool->origin_count++;
    return origin;
}

struct origin *origin_new(struct taint_pool *pool, struct origin model)
{
    struct origin *origin = copy_origin(pool, model);

    origin->form = (struct origin_form){.label = LABEL_NONE, .passes = LABELS_ALL};
    origin->plain = origin;
    origin->next_form = NULL;
    origin->whole = model.whole ? model.whole : origin;
    return origin;
}

static bool is_same_form(struct origin_form a, struct origin_form b)
{
    return a.is_mixed == b.is_mixed && a.is_captured == b.is_captured && a.is_assumed == b.is_assumed &&
           a.is_data == b.is_data && a.label == b.label && a.passes == b.passes;
}

struct origin *origin_in_form(struct taint_pool *pool, struct origin *origin, struct origin_form form)
{
    struct origin *plain = origin->plain;

    if (is_same_form(plain->form, form))
        return plain;
    for (struct origin *known = plain->next_form; known; known = known->next_form)
        if (is_same_form(known->form, form))
            return known;
    plain->next_form = copy_origin(pool, *plain);
    plain->next_form->form = form;
    return plain->next_form;
}

struct origin *origin_mixed(struct taint_pool *pool, struct origin *origin)
{
    struct origin_form form = origin->form;

    if (form.is_mixed || origin->kind == ORIGIN_SOURCE)
        return origin;
    form.is_mixed = true;
    return form.is_assumed ? NULL : origin_in_form(pool, origin, form);
}

struct origin *origin_at_key(struct taint_pool *pool, struct origin *origin, const char *key)
{
    if (origin->form.is_mixed || origin->form.is_captured || origin->kind == ORIGIN_SOURCE)
        return origin;
    if (origin->kind != ORIGIN_INPUT)
        return NULL;

    struct origin *found = pair_map_get(&pool->pairs, origin, key);
    if (found)
        return found;
    if (origin->depth == ORIGIN_MAX_DEPTH || origin->whole->path_count == MAX_PATHS_PER_INPUT)
        return origin_mixed(pool, origin);
    found = origin_new(pool, *origin);
    found->keys[found->depth++] = key;
    origin->whole->path_count++;
    return *pair_map_slot(&pool->pairs, origin, key) = found;
}

const struct path_step *path_add(struct taint_pool *pool, const struct path_step *path, struct path_step step)
{
    if (path && step.node && path->node == step.node)
        return path;
    step.previous = path && path->count == MAX_PATH_STEPS ? path->previous : path;
    step.count = step.previous ? step.previous->count + 1 : 1;
    return memcpy(POOL_NEW(pool, struct path_step), &step, sizeof(step));
}

const struct path_step *path_concatenate(struct taint_pool *pool, const struct path_step *path,
                                         const struct path_step *more)
{
    if (!path || !more)
        return path ? path : more;
    if (path->count < MAX_PATH_STEPS)
        path = path_concatenate(pool, path, more->previous);
    return path_add(pool, path, *more);
}

struct trace_step path_describe(struct unit *unit, const struct path_step *step)
{
    if (!step->node) {
        const char *code = json_string_value(json_array_get(step->remembered, 2));

        return (struct trace_step){.line = json_integer_value(json_array_get(step->remembered, 0)),
                                   .column = json_integer_value(json_array_get(step->remembered, 1)),
                                   .code = code ? code : "",
                                   .earlier_block = true};
    }

    struct span span = node_span(step->node);
    struct position position = unit_locate(unit, span.start);
    struct bytes code = {unit->source.text.data + span.start, 0};
    while (code.length < MAX_QUOTED && span.start + code.length < span.end && code.data[code.length] != '\n')
        code.length++;
    code.length = text_valid_length(code);
    return (struct trace_step){.line = (int64_t)position.line,
                               .column = (int64_t)position.column,
                               .code = arena_copy(unit->arena, code).data};
}
