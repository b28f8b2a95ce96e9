#include "analyzer/rules/taint/actuals.h"

struct argument_binder {
    struct taint_run *run;
    const struct definition *function;
    struct bound_parameter *bound;
    size_t plain_count; /* they come first */
    size_t position;    /* of the next positional argument */
    bool is_after_star; /* so the position is only the least that it can be */
    const struct value *rest;
    const struct value *keywords;
};

static void give(struct argument_binder *binder, size_t index, const struct value *value,
                 struct actual *actual)
{
    struct bound_parameter *bound = &binder->bound[index];

    bound->value = value_join(binder->run->pool, bound->value, value);
    bound->actual = actual ? actual : bound->actual;
}

static void bind_star(struct argument_binder *binder, const struct value *sequence)
{
    struct taint_run *run = binder->run;
    bool is_whole_rest = binder->position == binder->plain_count && !binder->is_after_star;

    for (size_t i = binder->position; i < binder->plain_count; i++)
        give(binder, i,
             value_get(run->pool, sequence,
                       binder->is_after_star ? NULL : program_number_key(run->program, i - binder->position)),
             NULL);
    binder->rest = is_whole_rest ? sequence : value_mix_in(run->pool, binder->rest, sequence);
    binder->is_after_star = true;
}

static void bind_positional(struct argument_binder *binder, struct actual *actual)
{
    struct taint_run *run = binder->run;

    if (binder->is_after_star)
        bind_star(binder, actual->value);
    else if (binder->position < binder->plain_count)
        give(binder, binder->position++, actual->value, actual);
    else
        binder->rest = value_set(run->pool, binder->rest,
                                 program_number_key(run->program, binder->position++ - binder->plain_count),
                                 actual->value);
}

static bool takes_keyword(const struct argument_binder *binder, size_t index)
{
    enum formal_kind kind = binder->function->parameters.items[index].kind;

    return kind == FORMAL_KEYWORD_ONLY || (kind == FORMAL_PLAIN && index >= binder->position);
}

static void bind_keyword(struct argument_binder *binder, struct actual *actual)
{
    struct taint_run *run = binder->run;

    for (size_t i = 0; i < binder->function->parameters.count; i++) {
        if (binder->function->parameters.items[i].name == actual->keyword && takes_keyword(binder, i)) {
            give(binder, i, actual->value, actual);
            return;
        }
    }
    binder->keywords = value_join(
        run->pool, binder->keywords,
        value_set(run->pool, NULL, program_text_key(run->program, bytes_of(actual->keyword)), actual->value));
}

static void bind_double_star(struct argument_binder *binder, const struct value *mapping)
{
    struct taint_run *run = binder->run;

    for (size_t i = 0; mapping && i < binder->function->parameters.count; i++) {
        struct bytes name = bytes_of(binder->function->parameters.items[i].name);

        if (takes_keyword(binder, i))
            give(binder, i, value_get(run->pool, mapping, program_text_key(run->program, name)), NULL);
    }
    binder->keywords = value_join(run->pool, binder->keywords, mapping);
}

struct bound_parameter *actuals_bind(struct taint_run *run, const struct definition *function,
                                     struct actual *receiver, struct actuals arguments)
{
    size_t count = function->parameters.count;
    struct argument_binder binder = {
        .run = run, .function = function, .bound = pool_allocate(run->pool, count * sizeof(*binder.bound))};

    FOR_EACH (parameter, function->parameters)
        binder.plain_count += formal_is_positional(parameter->kind);
    if (receiver)
        bind_positional(&binder, receiver);
    FOR_EACH (actual, arguments) {
        if (!unit_spend(run->unit, count))
            break;
        if (actual->kind == ACTUAL_POSITIONAL)
            bind_positional(&binder, actual);
        else if (actual->kind == ACTUAL_STAR)
            bind_star(&binder, actual->value);
        else if (actual->kind == ACTUAL_KEYWORD)
            bind_keyword(&binder, actual);
        else
            bind_double_star(&binder, actual->value);
    }
    for (size_t i = 0; i < count; i++) {
        enum formal_kind kind = function->parameters.items[i].kind;

        if (kind == FORMAL_REST || kind == FORMAL_KEYWORDS)
            give(&binder, i, kind == FORMAL_REST ? binder.rest : binder.keywords, NULL);
    }
    return binder.bound;
}

const struct value *actuals_mixed(struct taint_run *run, struct actuals arguments)
{
    const struct value *all = NULL;

    FOR_EACH (actual, arguments)
        all = value_mix_in(run->pool, all, actual->value);
    return all;
}
