#include "analyzer/rules/taint/deferred.h"

#include "analyzer/rules/taint/actuals.h"

/* A deferred call that has been run. */
struct made_call {
    struct taint_call call;
    const struct slots *state; /* before it */
    const struct made_call *next;
};

static bool is_same_place(const struct taint_place *a, const struct taint_place *b)
{
    return a->root == b->root && a->path.links == b->path.links &&
           memcmp(a->path.keys, b->path.keys, sizeof(a->path.keys)) == 0;
}

static bool is_same_value(struct taint_pool *pool, const struct value *a, const struct value *b)
{
    return value_join(pool, a, b) == a && value_join(pool, b, a) == b;
}

static bool is_same_actual(struct taint_pool *pool, const struct actual *a, const struct actual *b)
{
    return a->kind == b->kind && a->keyword == b->keyword && is_same_place(&a->place, &b->place) &&
           is_same_value(pool, a->value, b->value);
}

static bool is_same_call(struct taint_pool *pool, const struct taint_call *a, const struct taint_call *b)
{
    if (a->method != b->method || a->arguments.count != b->arguments.count ||
        a->target.place.root != b->target.place.root || !is_same_value(pool, a->skipped, b->skipped) ||
        !is_same_value(pool, a->target.value, b->target.value))
        return false;
    for (size_t i = 0; i < a->arguments.count; i++)
        if (!is_same_actual(pool, &a->arguments.items[i], &b->arguments.items[i]))
            return false;
    return true;
}

bool deferred_was_made(struct taint_run *run, struct taint_call *call, struct made_call **made)
{
    const struct slots *state = run->frame->state.slots;
    const struct value *target = call->target.value;

    *made = NULL;
    if (!target || !target->has_code || target->taint_count == 0)
        return false;

    void **first = pair_map_slot(&run->pool->pairs, call->first,
                                 call->method ? (const void *)call->method : target->taints->origin);
    for (const struct made_call *old = *first; old && unit_spend(run->unit, 1 + call->arguments.count);
         old = old->next) {
        if (old->state == state && is_same_call(run->pool, &old->call, call)) {
            call->result = old->call.result;
            call->applied = old->call.applied;
            return true;
        }
    }
    *made = POOL_NEW(run->pool, struct made_call);
    **made = (struct made_call){*call, state, *first};
    *first = *made;
    /* Recursion finds it unfinished, and takes the result to be made from the arguments. */
    (*made)->call.result = call->is_precaution ? NULL : actuals_mixed(run, call->arguments);
    return false;
}

void deferred_finish(struct made_call *made, const struct taint_call *call)
{
    if (!made)
        return;
    made->call.result = call->result;
    made->call.applied = call->applied;
}

static struct origin *if_also_in(struct taint_pool *pool, struct origin *origin, const void *other)
{
    (void)pool;
    return value_has(other, origin) ? origin : NULL;
}

/* Only an input that can bring a function or an instance is of use as a target. */
static struct origin *if_it_may_be_code(struct taint_pool *pool, struct origin *origin, const void *context)
{
    (void)pool;
    (void)context;
    return origin_is(origin, ORIGIN_INPUT) && !origin->form.is_data && origin->form.label == LABEL_NONE &&
                   !origin->root->is_result
               ? origin
               : NULL;
}

void deferred_add(struct taint_run *run, struct taint_call *call, struct taint_root *result,
                  const char *trusted)
{
    struct taint_pool *pool = run->pool;
    struct definition *function = run->frame->function;
    const struct value *target = value_change(pool, call->target.value, if_it_may_be_code, NULL);

    if (!target)
        return;

    const struct value *applied = value_join(pool, call->applied, call->skipped);
    void **known = pair_map_slot(&pool->pairs, &function->summary.calls, result);
    if (!*known) {
        struct deferred_call *made = *known = POOL_NEW(pool, struct deferred_call);

        *made = (struct deferred_call){.result = result,
                                       .method = call->method,
                                       .applied = applied,
                                       .trusted = trusted,
                                       .is_precaution = call->is_precaution};
        FOR_EACH (actual, call->arguments)
            *ARENA_APPEND(pool->arena, &made->arguments) = (struct actual){
                .kind = actual->kind,
                .keyword = actual->keyword,
                .place = actual->place.root && actual->place.root->is_global ? actual->place
                                                                             : (struct taint_place){0}};
        *ARENA_APPEND(pool->arena, &function->summary.calls) = made;
    }

    struct deferred_call *deferred = *known;
    const struct value *always = value_change(pool, deferred->applied, if_also_in, applied);
    run->frame->has_grown |= always != deferred->applied;
    deferred->applied = always;
    summary_add(run, &deferred->target, call->method ? call->target.value : target);
    for (size_t i = 0; i < deferred->arguments.count && i < call->arguments.count; i++)
        summary_add(run, &deferred->arguments.items[i].value, call->arguments.items[i].value);
    const struct value *later = value_of(pool, root_input(run, result), NULL);
    call->result = value_join(pool, call->result, call->is_precaution ? later : value_mixed(pool, later));
}
