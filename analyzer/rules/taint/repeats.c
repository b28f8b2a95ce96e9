#include "analyzer/rules/taint/repeats.h"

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

bool repeats_find(struct taint_run *run, struct taint_call *call, struct made_call **made)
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

void repeats_finish(struct made_call *made, const struct taint_call *call)
{
    if (!made)
        return;
    made->call.result = call->result;
    made->call.applied = call->applied;
}
