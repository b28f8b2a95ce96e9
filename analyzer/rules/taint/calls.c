#include "analyzer/rules/taint/calls.h"

#include "analyzer/rules/taint/actuals.h"
#include "analyzer/rules/taint/deferred.h"
#include "analyzer/rules/taint/methods.h"
#include "analyzer/rules/taint/places.h"
#include "analyzer/rules/taint/reports.h"
#include "analyzer/rules/taint/session/memory.h"

enum {
    /* Deeper than this, a function waits in the queue, and its caller is analysed again afterwards. */
    MAX_DEPTH_TO_ANALYSE = 100,
    /* A function that is passed to itself, or a property that reads itself. */
    MAX_ACTIVE_CALLS = 2
};

/* One use of a summary. */
struct application {
    struct taint_run *run;
    struct taint_call *call;
    const struct definition *function;
    struct bound_parameter *bound;
    const struct value *closure;
    const struct slots *results; /* of its deferred calls */
    const struct slots *effects; /* in the caller's terms */
    const struct path_step *step;
    bool has_written; /* see write_outer_variable */
};

static void need_summary(struct taint_run *run, struct definition *function)
{
    struct definition *caller = run->frame->function;

    memory_load_definition(run, function);
    if (!function->node)
        return;
    if (!function->is_started && run->depth < MAX_DEPTH_TO_ANALYSE)
        run->analyse(run, function);
    else if (!function->is_started)
        run_queue(run, function);
    if (pair_map_add(&run->pool->pairs, function, caller))
        *ARENA_APPEND(run->pool->arena, &function->callers) = caller;
}

const struct value *calls_close_over(struct taint_run *run, const struct value *value)
{
    const struct value *closure = value;

    if (!value || !value->has_code || run->frame->scope->kind == SCOPE_MODULE)
        return value;
    FOR_TAINTS(taint, value)
    {
        struct definition *function = taint->origin->definition;

        if (!origin_is_exactly(taint->origin, ORIGIN_FUNCTION) || !function->node ||
            program_owner_of(function->node->scope) != run->frame->scope)
            continue;
        need_summary(run, function);
        for (size_t i = 0; i < function->summary.captured.count; i++)
            closure =
                value_join(run->pool, closure,
                           value_captured(run->pool, root_read(run, function->summary.captured.items[i])));
    }
    return closure;
}

static const struct value *read_root(const struct application *use, struct taint_root *root)
{
    struct taint_run *run = use->run;

    if (root->parameter_of == use->function)
        return use->bound[root->position].value;
    if (root->is_result)
        return slots_get(use->results, root);
    if (root->is_global || root->owner == run->frame->scope)
        return root_read(run, root);
    return value_join(run->pool, root_read(run, root), use->closure);
}

/* `known` is what the value has so far, whose paths need not be made again. */
static const struct value *read_input(const struct application *use, const struct taint *taint,
                                      const struct value *known)
{
    struct taint_run *run = use->run;
    struct taint_pool *pool = run->pool;
    const struct origin *input = taint->origin;
    const struct value *value = read_root(use, input->root);

    for (size_t i = 0; value && i < input->depth; i++)
        value = calls_read_attribute(run, use->call->node, value, input->keys[i]);
    if (!value)
        return NULL;
    value = value_relabelled(pool, input->form.is_mixed ? value_mixed(pool, value) : value,
                             input->form.passes, input->form.label);
    if (input->form.is_data)
        value = value_data(pool, value);
    if (value && value->has_data && !value_covers(known, value))
        value = value_along(pool, value, path_concatenate(pool, use->step, taint->path));
    return input->form.is_captured ? value_captured(pool, value) : value;
}

/* Puts the caller's values in the place of the function's inputs. */
static const struct value *substitute(const struct application *use, const struct value *value)
{
    struct taint_pool *pool = use->run->pool;

    if (!value || !value->has_data || !unit_spend(pool->unit, 1))
        return value;

    const struct value *result = value_select(pool, value, ~(1U << ORIGIN_INPUT));
    FOR_TAINTS(taint, value)
    if (taint->origin->kind == ORIGIN_INPUT)
        result = value_join(pool, result, read_input(use, taint, result));
    FOR_PARTS(part, value)
    result = value_set(pool, result, part->key, substitute(use, part->value));
    return result;
}

static struct actual substitute_actual(const struct application *use, struct actual actual)
{
    struct taint_place place = actual.place.root ? actual.place : place_of_input(actual.value);

    if (place.root && place.root->parameter_of == use->function) {
        const struct actual *given = use->bound[place.root->position].actual;
        struct key_path path = place.path;

        place = given ? given->place : (struct taint_place){0};
        for (size_t i = 0; i < path.count; i++)
            key_path_add(&place.path, path.keys[i]);
    }
    actual.place = place;
    actual.value = substitute(use, actual.value);
    return actual;
}

/* A function that is called back may read what its caller has put in a global by then. */
static void write_outer_variable(void *context, struct taint_root *root, const struct slots *slot)
{
    struct application *use = context;

    if (root->parameter_of != use->function)
        place_add(use->run, (struct taint_place){.root = root}, substitute(use, slot->value));
}

static void run_deferred(struct application *use, const struct deferred_call *deferred)
{
    struct taint_run *run = use->run;
    struct scopes *scopes = &run->program->search->resolver->flow.scopes;
    bool is_rebound =
        deferred->trusted && !memory_is_fixed(run->program, scopes_global(scopes, deferred->trusted));
    if (deferred->is_precaution && use->function->node)
        return;
    if (!use->call->first)
        use->call->first = pool_allocate(run->pool, 1);

    struct taint_call call = {
        .first = use->call->first,
        .node = use->call->node,
        .target = substitute_actual(use, (struct actual){.value = deferred->target}),
        .method = deferred->method,
        /* What a precaution has applied is run again, to reach the precautions of those functions. */
        .skipped = deferred->is_precaution ? NULL : deferred->applied,
        .is_precaution = deferred->is_precaution,
        .only_reports = use->call->only_reports,
    };

    if (!call.target.value && !is_rebound)
        return;
    FOR_EACH (actual, deferred->arguments) {
        struct actual given = substitute_actual(use, *actual);

        unit_spend(run->unit, sizeof(given));
        *ARENA_APPEND(run->pool->arena, &call.arguments) = given;
    }
    if (call.target.value && call.target.value->has_code && !use->has_written && !call.only_reports) {
        use->has_written = true;
        slots_compare(run->pool, NULL, use->function->summary.effects, write_outer_variable, use);
    }

    struct made_call *made;
    if (!deferred_was_made(run, &call, &made)) {
        calls_run(run, &call);
        deferred_finish(made, &call);
    }
    deferred_add(run, &call, deferred->result, deferred->trusted);
    if (is_rebound)
        call.result = value_join(run->pool, call.result, actuals_mixed(run, call.arguments));
    use->results = slots_add(run->pool, use->results, deferred->result, call.result);
}

static void substitute_effect(void *context, struct taint_root *root, const struct slots *slot)
{
    struct application *use = context;

    use->effects = slots_add(use->run->pool, use->effects, root, substitute(use, slot->value));
}

static void apply_effect(void *context, struct taint_root *root, const struct slots *slot)
{
    struct application *use = context;
    struct actual *actual = root->parameter_of == use->function ? use->bound[root->position].actual : NULL;

    if (root->parameter_of != use->function) {
        place_add(use->run, (struct taint_place){.root = root}, slot->value);
    } else if (actual) {
        actual->value = value_join(use->run->pool, actual->value, slot->value);
        place_add(use->run, actual->place, slot->value);
    }
}

/* A recursive function adds to the lists that are being read, so each is read as it stood. */
static void apply_summary(struct application *use)
{
    struct taint_run *run = use->run;
    struct summary summary = use->function->summary;

    FOR_EACH (deferred, summary.calls)
        if (unit_spend(run->unit, 1))
            run_deferred(use, *deferred);
    FOR_EACH (pending, summary.sinks) {
        const struct value *value = substitute(use, (*pending)->value);

        if (value)
            reports_reach(run, reports_sink_at(run, (*pending)->sink, use->call->node), value);
    }
    if (use->call->only_reports)
        return;
    use->call->result = value_join(run->pool, use->call->result, substitute(use, summary.result));
    if (summary.raised)
        state_may_raise(run, substitute(use, summary.raised));
    slots_compare(run->pool, NULL, summary.effects, substitute_effect, use);
    slots_compare(run->pool, NULL, use->effects, apply_effect, use);
}

static struct origin *if_idle_function(struct taint_pool *pool, struct origin *origin, const void *context)
{
    (void)pool;
    (void)context;
    return origin_is(origin, ORIGIN_FUNCTION) && origin->definition->active_calls == 0 ? origin : NULL;
}

/* In place of a summary that is in use already: each function among the arguments is called with them all. */
static void call_arguments(struct taint_run *run, struct taint_call *call)
{
    const struct value *all = actuals_mixed(run, call->arguments);
    const struct value *data = value_data(run->pool, all);
    struct actual spread[] = {{.kind = ACTUAL_STAR, .value = data},
                              {.kind = ACTUAL_DOUBLE_STAR, .value = data}};
    struct taint_call coarse = {.node = call->node,
                                .target.value = value_change(run->pool, all, if_idle_function, NULL),
                                .arguments = {spread, COUNT_OF(spread)},
                                .only_reports = call->only_reports};

    calls_run(run, &coarse);
    call->result = value_join(run->pool, call->result, coarse.result);
}

static void apply(struct taint_run *run, struct taint_call *call, struct definition *function,
                  struct actual *receiver)
{
    if (value_has(call->skipped, function->origin) || !run_enter(run, call->node))
        return;
    need_summary(run, function);
    /* Only a function defers calls, and so needs the whole list. */
    if (!call->applied || run->frame->scope->kind != SCOPE_MODULE)
        call->applied = value_join(run->pool, call->applied, value_of(run->pool, function->origin, NULL));
    call->is_incomplete |= function->is_wrapped || function->active_calls == MAX_ACTIVE_CALLS;
    if (function->active_calls < MAX_ACTIVE_CALLS) {
        struct application use = {
            .run = run,
            .call = call,
            .function = function,
            .bound = actuals_bind(run, function, receiver, call->arguments),
            .closure = value_released(run->pool, call->target.value),
            .step = path_add(run->pool, NULL, (struct path_step){.node = call->node}),
        };

        function->active_calls++;
        apply_summary(&use);
        function->active_calls--;
    } else {
        call_arguments(run, call);
    }
    run_leave(run);
}

static struct origin *to_class(struct taint_pool *pool, struct origin *origin, const void *context)
{
    (void)pool;
    (void)context;
    return methods_are_in(origin) ? origin->definition->origin : NULL;
}

static void apply_method(struct taint_run *run, struct taint_call *call, struct definition *method,
                         struct actual *receiver)
{
    struct actual class = {0};

    if (method->method_kind == METHOD_OF_CLASS) {
        class.value = value_join(run->pool, value_change(run->pool, receiver->value, to_class, NULL),
                                 value_has_kind(receiver->value, ORIGIN_INSTANCE) ? NULL : receiver->value);
        apply(run, call, method, &class);
    } else {
        bool is_bound =
            method->method_kind != METHOD_NONE && value_has_kind(receiver->value, ORIGIN_INSTANCE);

        apply(run, call, method, is_bound ? receiver : NULL);
    }
}

static void construct(struct taint_run *run, struct taint_call *call, struct definition *class)
{
    struct taint_pool *pool = run->pool;
    const struct value *data =
        value_data(pool, value_select(pool, call->target.value, 1U << ORIGIN_SOURCE | 1U << ORIGIN_INPUT));
    struct actual instance = {.value = value_mix_in(pool, value_of(pool, class->instance, NULL), data)};
    struct definitions initialisers = {0};
    const struct value *others = call->result;

    FOR_PARTS(part, call->target.value)
    instance.value = value_set(pool, instance.value, part->key, part->value);
    methods_find(run, call->node, class, program_intern(run->program, "__init__"), false, &initialisers);
    FOR_EACH (initialiser, initialisers)
        apply(run, call, *initialiser, &instance);

    struct definitions makers =
        methods_of(run, call->node, instance.value, program_intern(run->program, "__new__"));
    FOR_EACH (maker, makers)
        apply(run, call, *maker, &(struct actual){0});
    /* A dataclass has put the arguments into the instance by the time that it calls this. */
    if (class->is_wrapped)
        calls_run_special(
            run, call->node,
            (struct actual){.value = value_mix_in(pool, instance.value, actuals_mixed(run, call->arguments))},
            WORDS("__post_init__"), NULL);
    class_bases(run, class);
    call->is_incomplete |=
        initialisers.count == 0 || class->has_foreign_base || class->is_wrapped || makers.count > 0;
    call->applied = value_join(pool, call->applied, value_of(pool, class->origin, NULL));
    call->result = value_join(pool, others, instance.value);
}

static void call_value(struct taint_run *run, struct taint_call *call, const struct value *callee,
                       bool only_exact)
{
    FOR_TAINTS(taint, callee)
    {
        const struct origin *origin = taint->origin;

        if (origin->form.is_captured || (only_exact && origin->form.is_mixed) || !unit_spend(run->unit, 1))
            continue;
        if (origin->kind == ORIGIN_FUNCTION) {
            struct actual receiver = {.value = value_released(run->pool, callee)};

            memory_load_definition(run, origin->definition);
            apply_method(run, call, origin->definition, &receiver);
        } else if (origin->kind == ORIGIN_CLASS && !value_has(call->skipped, origin->plain)) {
            construct(run, call, origin->definition);
        } else if (origin->kind == ORIGIN_INSTANCE) {
            struct definitions found = {0};

            methods_find(run, call->node, origin->definition, program_intern(run->program, "__call__"), false,
                         &found);
            call->is_incomplete |= found.count == 0;
            FOR_EACH (method, found)
                apply(run, call, *method, &call->target);
        }
    }
}

static const struct value *read_member(struct taint_run *run, const struct value *object, const char *key)
{
    const struct value *member = value_get(run->pool, object, key);

    FOR_TAINTS(taint, object)
    {
        if (!origin_is(taint->origin, ORIGIN_MODULE))
            continue;
        member =
            value_join(run->pool, member, root_read(run, root_in_module(run, taint->origin->module, key)));
        /* As after `import package.module`. */
        if (memory_get(run->program, MEMORY_ANY_RULE, MEMORY_MODULE, key))
            member = value_join(run->pool, member, value_of(run->pool, run_module(run, key), NULL));
    }
    return member;
}

static void call_method(struct taint_run *run, struct taint_call *call)
{
    struct definitions found = {0};
    struct actual receiver = call->target;

    if (call->above)
        methods_find(run, call->node, call->above, call->method, true, &found);
    else
        found = methods_of(run, call->node, receiver.value, call->method);
    call->is_incomplete |= found.count == 0;
    FOR_EACH (method, found) {
        call->is_incomplete |= (*method)->method_kind == METHOD_PROPERTY;
        apply_method(run, call, *method, &receiver);
    }
    if (found.count == 0 && string_is(call->method, "__call__"))
        call_value(run, call, receiver.value, true);
    call->target.value = read_member(run, receiver.value, call->method);
    /* Past a cap, a function that was put in an attribute is only known to be somewhere in the object. */
    call_value(run, call, call->target.value,
               found.count > 0 || !memory_is_stored_by_name(run->program, call->method));
    call->target = receiver;
}

void calls_run(struct taint_run *run, struct taint_call *call)
{
    if (call->target.value && call->target.value->has_code && call->method)
        call_method(run, call);
    else if (call->target.value && call->target.value->has_code)
        call_value(run, call, call->target.value, false);
    call->is_incomplete |= !call->applied;
}

const struct value *calls_run_special(struct taint_run *run, const struct node *node, struct actual object,
                                      const char *const *methods, const struct value *operand)
{
    bool is_instance = false;

    FOR_TAINTS(taint, object.value)
    is_instance |= origin_is_exactly(taint->origin, ORIGIN_INSTANCE) && !taint->origin->form.is_assumed;
    if (!is_instance)
        return NULL;

    struct actual spread = {.kind = ACTUAL_STAR, .value = value_mixed(run->pool, operand)};
    struct taint_call call = {.node = node, .target = object, .arguments = {&spread, 1}};
    for (; *methods; methods++) {
        const char *name = program_intern(run->program, *methods);
        struct definitions found = methods_of(run, node, object.value, name);

        FOR_EACH (method, found)
            apply(run, &call, *method, &call.target);
    }
    return call.result;
}

const struct value *calls_read_attribute(struct taint_run *run, const struct node *node,
                                         const struct value *object, const char *key)
{
    struct taint_pool *pool = run->pool;

    if (!object || !object->has_code || !key)
        return value_get(pool, object, key);

    struct definitions found = methods_of(run, node, object, key);
    struct taint_call call = {.node = node, .target.value = object, .result = read_member(run, object, key)};
    FOR_EACH (method, found) {
        if ((*method)->method_kind != METHOD_PROPERTY)
            call.result =
                value_join(pool, value_join(pool, call.result, value_of(pool, (*method)->origin, NULL)),
                           value_captured(pool, object));
        else if ((*method)->parameters.count == 1)
            apply(run, &call, *method, &call.target);
    }
    return call.result;
}

void calls_write_attribute(struct taint_run *run, const struct node *node, struct actual object,
                           const char *name, const struct value *value)
{
    struct definitions found = methods_of(run, node, object.value, name);
    struct actual argument = {.value = value};
    struct taint_call call = {.node = node, .target = object, .arguments = {&argument, 1}};

    FOR_EACH (method, found)
        if ((*method)->method_kind == METHOD_PROPERTY && (*method)->parameters.count > 1)
            apply(run, &call, *method, &call.target);
}
