#include "analyzer/rules/taint/methods.h"

#include "analyzer/rules/taint/places.h"
#include "analyzer/rules/taint/session/memory.h"

enum {
    METHODS_PER_STEP = 8
};

void methods_find(struct taint_run *run, const struct node *near, struct definition *class, const char *name,
                  bool only_bases, struct definitions *found)
{
    size_t before = found->count;

    memory_load_definition(run, class);
    if (class->active_calls > 0 || !unit_spend(run->unit, class->methods.count / METHODS_PER_STEP) ||
        !run_enter(run, near))
        return;
    FOR_EACH (method, class->methods) {
        if (method->name != name || only_bases)
            continue;
        memory_load_definition(run, method->function);
        *ARENA_APPEND(run->pool->arena, found) = method->function;
    }

    const struct value *bases = found->count == before ? class_bases(run, class) : NULL;
    class->active_calls++;
    FOR_TAINTS(base, bases)
    if (origin_is(base->origin, ORIGIN_CLASS))
        methods_find(run, near, base->origin->definition, name, false, found);
    class->active_calls--;
    run_leave(run);
}

bool methods_are_in(const struct origin *origin)
{
    return origin_is(origin, ORIGIN_INSTANCE) || origin_is_exactly(origin, ORIGIN_CLASS);
}

struct definitions methods_of(struct taint_run *run, const struct node *near, const struct value *object,
                              const char *name)
{
    struct definitions found = {0};

    FOR_TAINTS(taint, object)
    if (methods_are_in(taint->origin))
        methods_find(run, near, taint->origin->definition, name, false, &found);
    return found;
}
