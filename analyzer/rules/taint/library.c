#include "analyzer/rules/taint/library.h"

#include "analyzer/rules/taint/actuals.h"
#include "analyzer/rules/taint/deferred.h"
#include "analyzer/rules/taint/marks.h"
#include "analyzer/rules/taint/places.h"
#include "analyzer/rules/taint/session/memory.h"

const char *const library_conversions[] = {"__str__",  "__repr__",  "__format__", "__bytes__", "__iter__",
                                           "__next__", "__aiter__", "__anext__",  NULL};

/* They put their arguments into their receiver. */
static const char *const storing_methods[] = {
    "append",     "appendleft", "extend",      "extendleft",  "insert",   "add",
    "update",     "setdefault", "put",         "put_nowait",  "push",     "write",
    "writelines", "set_result", "__setitem__", "__setattr__", "__iadd__", NULL};

/* Their result may be, or hold, the very objects that they were given. */
static const char *const handing_on[] = {
    "list", "tuple",   "set",    "dict",  "deque",   "sorted",  "reversed", "enumerate", "zip",  "iter",
    "next", "filter",  "chain",  "min",   "max",     "choice",  "copy",     "deepcopy",  "get",  "setdefault",
    "pop",  "popleft", "values", "items", "getattr", "partial", "globals",  "locals",    "vars", NULL};

static const char *const reordering_methods[] = {"sort",       "reverse",     "insert",  "pop",
                                                 "remove",     "rotate",      "popleft", "appendleft",
                                                 "extendleft", "__delitem__", NULL};
static const char *const reordering_functions[] = {"shuffle", "heapify", "heappush",
                                                   "heappop", "insort",  NULL};

/* They put their other arguments into one of them. */
static const struct {
    const char *name;
    size_t position;
    const char *keyword;
} storing_functions[] = {
    {"setattr", 0, NULL},     {"setitem", 0, NULL}, {"heappush", 0, NULL},    {"insort", 0, NULL},
    {"__setattr__", 0, NULL}, {"dump", 1, "fp"},    {"copyfileobj", 1, NULL}, {"print", SIZE_MAX, "file"},
};

struct variable_mixer {
    struct taint_pool *pool;
    const struct value *all;
};

static const struct value *other_arguments(struct taint_run *run, const struct taint_call *call, size_t index)
{
    struct actuals all = call->arguments;

    unit_spend(run->unit, all.count);
    return value_join(run->pool, actuals_mixed(run, (struct actuals){all.items, index}),
                      actuals_mixed(run, (struct actuals){all.items + index + 1, all.count - index - 1}));
}

static void store(struct taint_run *run, const struct taint_call *call, struct taint_place place,
                  const struct value *value)
{
    place_add(run, place, value_through(run->pool, value, call->node));
}

/* requests.put and numpy.append keep nothing in their module. */
static bool is_module(struct taint_place place)
{
    const struct variable *variable = place.root && place.path.links == 0 ? place.root->variable : NULL;
    const struct binding *binding = variable ? variable->bindings : NULL;

    return binding && !variable->is_assigned && binding->kind == BINDING_IMPORT &&
           binding->name->parent->parent->kind == NODE_IMPORT;
}

static void store_in_receiver(struct taint_run *run, const struct taint_call *call)
{
    const char *owner = program_last_name(call->node->child->child);

    if (string_in(call->method, reordering_methods))
        place_reorder(run, call->target);
    if (!string_in(call->method, storing_methods) && !(call->above && string_is(call->method, "__init__")))
        return;
    if (string_in(owner, WORDS("list", "dict", "set", "deque")) && call->arguments.count > 1)
        store(run, call, call->arguments.items[0].place, other_arguments(run, call, 0));
    else if (!string_in(owner, WORDS("stdout", "stderr")) && !is_module(call->target.place))
        store(run, call, call->target.place, actuals_mixed(run, call->arguments));
}

/* As in `add = items.append`, or `(items.append)(x)`. */
static void store_through_variable(struct taint_run *run, const struct taint_call *call)
{
    const struct variable *variable = call->target.place.root ? call->target.place.root->variable : NULL;
    struct node *callee = node_unwrap(call->node->child);

    if (callee->kind == NODE_ATTRIBUTE && string_in(node_attribute(callee), storing_methods))
        store(run, call, place_of(run, callee->child), actuals_mixed(run, call->arguments));
    if (!variable || !program_holds_attribute(run->program, variable))
        return;
    for (const struct binding *binding = variable->bindings; binding && unit_spend(run->unit, 1);
         binding = binding->next)
        if (binding->kind == BINDING_VALUE && binding->value->kind == NODE_ATTRIBUTE &&
            string_in(node_attribute(binding->value), storing_methods))
            store(run, call, place_of(run, binding->value->child), actuals_mixed(run, call->arguments));
}

static void store_in_argument(struct taint_run *run, const struct taint_call *call, const char *name)
{
    for (size_t row = 0; row < COUNT_OF(storing_functions); row++) {
        const char *keyword = storing_functions[row].keyword;

        for (size_t i = 0; string_is(name, storing_functions[row].name) && i < call->arguments.count; i++) {
            const struct actual *actual = &call->arguments.items[i];

            if (actual->keyword ? keyword && string_is(actual->keyword, keyword)
                                : i == storing_functions[row].position)
                store(run, call, actual->place, other_arguments(run, call, i));
        }
    }
}

static struct origin *if_callback(struct taint_pool *pool, struct origin *origin, const void *is_called)
{
    (void)pool;
    if (origin->form.is_captured || origin_is_exactly(origin, ORIGIN_FUNCTION))
        return origin;
    if (!*(const bool *)is_called)
        return NULL;
    return origin_is_exactly(origin, ORIGIN_CLASS) || origin_is_exactly(origin, ORIGIN_INPUT) ? origin : NULL;
}

/* Whether the argument is called for certain, so that an input there is worth deferring. */
static bool takes_function(const struct taint_call *call, const char *name, size_t index)
{
    const char *keyword = call->arguments.items[index].keyword;

    if (keyword)
        return string_in(keyword, WORDS("key", "target", "callback"));
    return index == 0 && string_in(name, WORDS("map", "starmap", "filter", "reduce", "partial", "submit",
                                               "apply", "to_thread"));
}

/* A function that is passed may be called with anything else that the call was given. */
static const struct value *run_callback(struct taint_run *run, const struct taint_call *call, size_t index,
                                        const struct value *callee, bool is_called)
{
    const struct value *passed = call->arguments.items[index].value;
    const struct value *given = value_mix_in(run->pool, other_arguments(run, call, index), callee);
    struct actual spread[] = {{.kind = ACTUAL_STAR, .value = given},
                              {.kind = ACTUAL_DOUBLE_STAR, .value = given}};
    struct taint_call callback = {
        .node = call->node,
        .target.value = value_change(run->pool, passed, if_callback, &is_called),
        .arguments = {spread, COUNT_OF(spread)},
    };

    calls_run(run, &callback);
    if (is_called && value_has_kind(callback.target.value, ORIGIN_INPUT)) {
        struct taint_root *result = root_of_node(run, call->node, run->frame->scope);

        result->is_result = true;
        deferred_add(run, &callback, result, NULL);
    }
    return value_mixed(run->pool, callback.result);
}

static const struct value *run_arguments(struct taint_run *run, struct taint_call *call, const char *name,
                                         const struct value *callee)
{

    const struct value *result = NULL;

    for (size_t i = 0; i < call->arguments.count && !run->unit->fault; i++) {
        struct actual actual = call->arguments.items[i];
        bool is_called = actual.value && takes_function(call, name, i);

        if (!is_called && (!actual.value || !actual.value->has_code))
            continue;
        if (value_change(run->pool, actual.value, if_callback, &is_called))
            result = value_join(run->pool, result, run_callback(run, call, i, callee, is_called));
        call->converted = value_mix_in(run->pool, call->converted,
                                       calls_run_special(run, call->node, actual, library_conversions, NULL));
    }
    return value_join(run->pool, result, call->converted);
}

/* What getattr may give: the attribute that it names, or else any method. */
static const struct value *read_by_name(struct taint_run *run, const struct taint_call *call)
{
    const struct value *object = call->arguments.items[0].value;
    const char *key = program_item_key(run->program, call->node->child->next->child->next);
    const struct value *found = NULL;

    if (key)
        return calls_read_attribute(run, call->node, object,
                                    program_intern(run->program, key + strlen(ITEM_TEXT)));
    FOR_TAINTS(taint, object)
    {
        struct definition *class = taint->origin->definition;

        if (!origin_is_exactly(taint->origin, ORIGIN_INSTANCE) || taint->origin->form.is_assumed)
            continue;
        memory_load_definition(run, class);
        FOR_EACH (method, class->methods)
            found = value_join(run->pool, found, calls_read_attribute(run, call->node, object, method->name));
    }
    return found;
}

static void mix_variable(void *context, struct taint_root *root, const struct slots *slot)
{
    struct variable_mixer *mixer = context;

    (void)root;
    mixer->all = value_mix_in(mixer->pool, mixer->all, slot->value);
}

/* What globals(), locals() or vars() holds. */
static const struct value *all_variables(struct taint_run *run, const struct node *call)
{
    struct variable_mixer mixer = {run->pool, NULL};
    struct variable *named = program_named_global(run->program, call->parent);
    AUTO_FREE char *prefix = memory_key(run->rule->key, MEMORY_VALUE, "");

    if (named)
        return value_mixed(run->pool, root_read(run, root_of_variable(run, named)));
    for (struct variable *variable = run->program->search->resolver->flow.scopes.variables;
         variable && unit_spend(run->unit, 1); variable = variable->next)
        if (variable->scope->kind == SCOPE_MODULE && variable->is_assigned)
            mixer.all = value_mix_in(run->pool, mixer.all, root_read(run, root_of_variable(run, variable)));
    JSON_FOR_EACH_MEMBER (key, entry, run->rule->rule ? (json_t *)run->program->before : NULL)
        if (unit_spend(run->unit, 1) && starts_with(bytes_of(key), prefix))
            mixer.all = value_mix_in(
                run->pool, mixer.all,
                root_read(run, root_named(run, program_intern(run->program, key + strlen(prefix)))));
    slots_compare(run->pool, NULL, run->frame->state.slots, mix_variable, &mixer);
    return mixer.all;
}

const struct value *library_call(struct taint_run *run, struct taint_call *call, const struct value *callee)
{
    const struct taint_options *options = &run->rule->options;
    struct taint_pool *pool = run->pool;
    const char *name = call->node->kind == NODE_CALL ? program_last_name(call->node->child) : "";
    const struct value *given = value_mix_in(pool, actuals_mixed(run, call->arguments), callee);

    if (call->arguments.count == 0 && string_in(name, WORDS("globals", "locals", "vars")))
        given = value_join(pool, given, all_variables(run, call->node));
    if (!given)
        return call->result;
    if (!options->only_assignments && call->node->kind == NODE_CALL &&
        !marks_describe_call(run, call->node)) {
        if (call->method)
            store_in_receiver(run, call);
        else
            store_through_variable(run, call);
        store_in_argument(run, call, name);
        if (call->arguments.count > 0 && string_in(name, reordering_functions))
            place_reorder(run, call->arguments.items[0]);
    }
    given = value_join(pool, given, run_arguments(run, call, name, callee));
    if (call->method && string_is(call->method, "start"))
        calls_run_special(run, call->node, call->target, WORDS("run"), NULL);
    if (string_is(name, "getattr") && call->arguments.count > 1)
        given = value_join(pool, given, read_by_name(run, call));
    if (string_is(name, "partial") && call->arguments.count > 0)
        given = value_join(pool, given, value_code(pool, call->arguments.items[0].value));
    if (!string_in(name, handing_on) && *name)
        given = value_without_input_code(pool, given);
    if (options->safe_functions || options->only_assignments)
        given = value_code(pool, given);
    return value_join(pool, call->result, given);
}
