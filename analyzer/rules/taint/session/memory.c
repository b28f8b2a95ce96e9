#include "analyzer/rules/taint/session/memory.h"

enum {
    TAINT_READ_STEPS = 20
};

/* Their addresses are keys in maps. */
static const char source_key, definition_key, fixed_fact;

char *memory_key(const char *rule, enum memory_kind kind, const char *name)
{
    return xasprintf("%s %c %s", rule, kind, name);
}

const json_t *memory_get(const struct taint_program *program, const char *rule, enum memory_kind kind,
                         const char *name)
{
    const json_t *recent = json_object_get(program->change, "taint");

    if (!recent && !program->before)
        return NULL;

    AUTO_FREE char *key = memory_key(rule, kind, name);
    const json_t *entry = json_object_get(recent, key);
    return entry ? entry : json_object_get(program->before, key);
}

/* NULL unless it is a string. */
static const char *read_word(struct taint_program *program, const json_t *text)
{
    return json_is_string(text) ? program_intern(program, json_string_value(text)) : NULL;
}

struct key_path memory_read_path(struct taint_program *program, const json_t *path)
{
    struct key_path read = {0};

    JSON_FOR_EACH (key, path)
        key_path_add(&read, read_word(program, key));
    return read;
}

static void refuse_labels(struct taint_run *run)
{
    unit_set_fault(run->unit, FAULT_LIMIT, 0,
                   "the rule %s has had too many labels during this session; open a new one",
                   run->unit->rule);
}

static int read_label(struct taint_run *run, const json_t *name)
{
    int label = labels_add(&run->labels, run->pool->arena, bytes_of(json_string_value(name)), IGNORE_ERROR);

    if (label < 0)
        refuse_labels(run);
    return label < 0 ? 0 : label;
}

static const struct capture *read_captures(struct taint_run *run, json_t *texts)
{
    const struct capture *captures = NULL;

    JSON_FOR_EACH_MEMBER (name, text, texts) {
        struct capture *capture = POOL_NEW(run->pool, struct capture);

        *capture = (struct capture){.name = name, .text = json_get_bytes(texts, name), .next = captures};
        captures = capture;
    }
    return captures;
}

static struct origin *read_source(struct taint_run *run, const json_t *taint)
{
    const char *id = program_intern(run->program, json_get_string(taint, "source"));
    void **known = pair_map_slot(&run->pool->pairs, &source_key, id);

    if (!*known) {
        struct taint_source *source = POOL_NEW(run->pool, struct taint_source);

        *source = (struct taint_source){.id = id,
                                        .captures = read_captures(run, json_object_get(taint, "captures"))};
        *known = origin_new(run->pool, (struct origin){.kind = ORIGIN_SOURCE, .source = source});
    }
    return *known;
}

static struct definition *find_definition(struct taint_run *run, const json_t *id, bool is_class)
{
    const char *word = read_word(run->program, id);
    void **known = pair_map_slot(&run->pool->pairs, &definition_key, word);

    if (!*known) {
        struct definition *made = *known = definition_new(run, is_class);

        made->id = word;
    }
    return *known;
}

/* A number is a parameter's position. */
static struct taint_root *read_root(struct taint_run *run, const struct definition *function,
                                    const json_t *name)
{
    size_t position = (size_t)json_integer_value(name);

    if (json_is_string(name))
        return root_named(run, read_word(run->program, name));
    return function && position < function->parameters.count ? function->parameters.items[position].root
                                                             : root_new(run);
}

static struct origin *read_plain_origin(struct taint_run *run, const struct definition *function,
                                        const json_t *taint)
{
    const json_t *id;

    if ((id = json_object_get(taint, "function")))
        return find_definition(run, id, false)->origin;
    if ((id = json_object_get(taint, "class")))
        return find_definition(run, id, true)->origin;
    if ((id = json_object_get(taint, "instance")))
        return find_definition(run, id, true)->instance;
    if ((id = json_object_get(taint, "module")))
        return run_module(run, read_word(run->program, id));
    if (!(id = json_object_get(taint, "input")))
        return read_source(run, taint);

    struct origin *input = root_input(run, read_root(run, function, id));
    JSON_FOR_EACH (key, json_object_get(taint, "keys"))
        input = origin_at_key(run->pool, input, read_word(run->program, key));
    return input;
}

static const struct value *read_taint(struct taint_run *run, const struct definition *function,
                                      const json_t *taint)
{
    struct origin *origin = read_plain_origin(run, function, taint);
    const json_t *label = json_object_get(taint, "label");
    const json_t *passes = json_object_get(taint, "passes");
    const struct path_step *path = NULL;
    struct origin_form form = {
        .is_mixed = origin->form.is_mixed || json_get_bool(taint, "mixed"),
        .is_assumed = json_get_bool(taint, "assumed"),
        .is_data = json_get_bool(taint, "data"),
        .is_captured = json_get_bool(taint, "captured"),
        .label = label ? read_label(run, label) : LABEL_NONE,
        .passes = passes ? 0 : LABELS_ALL,
    };

    JSON_FOR_EACH (name, passes)
        form.passes |= label_bit(read_label(run, name));
    JSON_FOR_EACH (step, json_object_get(taint, "path"))
        path = path_add(run->pool, path, (struct path_step){.remembered = step});
    return value_of(run->pool, origin_in_form(run->pool, origin, form), path);
}

/* By halves, since a name that was defined many times has as many taints. */
static const struct value *read_taints(struct taint_run *run, const struct definition *function,
                                       const json_t *list, size_t start, size_t count)
{
    if (count == 0 || !unit_spend(run->unit, TAINT_READ_STEPS))
        return NULL;
    if (count == 1)
        return read_taint(run, function, json_array_get(list, start));

    const struct value *first = read_taints(run, function, list, start, count / 2);
    return value_join(run->pool, first,
                      read_taints(run, function, list, start + count / 2, count - count / 2));
}

/* A value is a list of taints, and then perhaps of pairs of a key and a value. */
static const struct value *read_value(struct taint_run *run, const struct definition *function,
                                      const json_t *list)
{
    size_t count = 0;

    while (json_is_object(json_array_get(list, count)))
        count++;

    const struct value *value = read_taints(run, function, list, 0, count);
    for (const json_t *pair; (pair = json_array_get(list, count)) && !run->unit->fault; count++)
        value = value_set(run->pool, value, read_word(run->program, json_array_get(pair, 0)),
                          read_value(run, function, json_array_get(pair, 1)));
    return value;
}

const struct value *memory_value(struct taint_run *run, struct taint_root *root)
{
    if (!root->is_loaded && root->name) {
        const json_t *own = memory_get(run->program, run->rule->key, MEMORY_VALUE, root->name);
        const json_t *shared = memory_get(run->program, MEMORY_ANY_RULE, MEMORY_VALUE, root->name);

        root->remembered = value_join(run->pool, read_value(run, NULL, own), read_value(run, NULL, shared));
    }
    root->is_loaded = true;
    return root->remembered;
}

size_t memory_count_definitions(const struct taint_run *run, const struct taint_root *root)
{
    const json_t *shared =
        root->name ? memory_get(run->program, MEMORY_ANY_RULE, MEMORY_VALUE, root->name) : NULL;
    size_t count = 0;

    while (json_is_object(json_array_get(shared, count)))
        count++;
    return count;
}

static void load_sink(struct taint_run *run, struct definition *function, const json_t *entry)
{
    struct pending_sink *pending = POOL_NEW(run->pool, struct pending_sink);
    struct taint_sink *sink = pending->sink = POOL_NEW(run->pool, struct taint_sink);

    sink->condition_text = json_get_string(entry, "requires");
    sink->condition =
        label_condition_parse(&run->labels, run->pool->arena, sink->condition_text, IGNORE_ERROR);
    if (!sink->condition)
        refuse_labels(run);
    sink->captures = read_captures(run, json_object_get(entry, "captures"));
    sink->remembered = json_object_get(entry, "at");
    pending->value = read_value(run, function, json_object_get(entry, "value"));
    *ARENA_APPEND(run->pool->arena, &function->summary.sinks) = pending;
}

static void load_call(struct taint_run *run, struct definition *function, const json_t *entry)
{
    struct deferred_call *call = POOL_NEW(run->pool, struct deferred_call);

    *call = (struct deferred_call){
        .result = read_root(run, function, json_object_get(entry, "result")),
        .method = read_word(run->program, json_object_get(entry, "method")),
        .target = read_value(run, function, json_object_get(entry, "target")),
        .applied = read_value(run, function, json_object_get(entry, "applied")),
        .is_precaution = json_get_bool(entry, "precaution"),
        .trusted = read_word(run->program, json_object_get(entry, "trusted")),
    };
    JSON_FOR_EACH (argument, json_object_get(entry, "arguments"))
        *ARENA_APPEND(run->pool->arena, &call->arguments) =
            (struct actual){.kind = (enum actual_kind)json_integer_value(json_array_get(argument, 0)),
                            .value = read_value(run, function, json_array_get(argument, 1)),
                            .keyword = read_word(run->program, json_array_get(argument, 2))};
    *ARENA_APPEND(run->pool->arena, &function->summary.calls) = call;
}

static void load_summary(struct taint_run *run, struct definition *function, const json_t *entry)
{
    struct summary *summary = &function->summary;

    summary->result =
        value_join(run->pool, summary->result, read_value(run, function, json_object_get(entry, "result")));
    summary->raised =
        value_join(run->pool, summary->raised, read_value(run, function, json_object_get(entry, "raised")));
    JSON_FOR_EACH (effect, json_object_get(entry, "effects"))
        summary->effects =
            slots_add(run->pool, summary->effects, read_root(run, function, json_array_get(effect, 0)),
                      read_value(run, function, json_array_get(effect, 1)));
    JSON_FOR_EACH (sink, json_object_get(entry, "sinks"))
        load_sink(run, function, sink);
    JSON_FOR_EACH (call, json_object_get(entry, "calls"))
        load_call(run, function, call);
}

/* This much is the same in each run of a block. */
static void load_outline(struct taint_run *run, struct definition *definition, const json_t *entry)
{
    definition->method_kind = (enum method_kind)json_get_integer(entry, "method");
    definition->is_wrapped = json_get_bool(entry, "wrapped");
    JSON_FOR_EACH (parameter, json_object_get(entry, "parameters"))
        definition_add_parameter(
            run, definition,
            (struct taint_parameter){read_word(run->program, json_array_get(parameter, 0)),
                                     (enum formal_kind)json_integer_value(json_array_get(parameter, 1)),
                                     root_new(run)});
    JSON_FOR_EACH (method, json_object_get(entry, "methods"))
        *ARENA_APPEND(run->pool->arena, &definition->methods) =
            (struct taint_method){read_word(run->program, json_array_get(method, 0)),
                                  find_definition(run, json_array_get(method, 1), false)};
}

void memory_load_definition(struct taint_run *run, struct definition *definition)
{
    if (definition->is_loaded)
        return;

    const json_t *runs = memory_get(run->program, run->rule->key, MEMORY_DEFINITION, definition->id);
    if (!runs)
        runs = memory_get(run->program, MEMORY_ANY_RULE, MEMORY_DEFINITION, definition->id);
    definition->is_loaded = definition->knows_bases = true;

    definition->is_wrapped |= !runs;
    JSON_FOR_EACH (digest, runs) {
        const json_t *entry =
            memory_get(run->program, MEMORY_ANY_RULE, MEMORY_CONTENT, json_string_value(digest));

        if (digest_index == 0)
            load_outline(run, definition, entry);
        definition->has_foreign_base |= json_get_bool(entry, "foreign");
        definition->bases =
            value_join(run->pool, definition->bases, read_value(run, NULL, json_object_get(entry, "bases")));
        load_summary(run, definition, entry);
    }
}

bool memory_is_stored_by_name(const struct taint_program *program, const char *attribute)
{
    return program_stores_attribute(program, attribute) ||
           memory_get(program, MEMORY_ANY_RULE, MEMORY_STORED, attribute);
}

bool memory_may_be_stored(const struct taint_program *program, const char *attribute)
{
    return program->stores_any_attribute || memory_is_stored_by_name(program, attribute) ||
           memory_get(program, MEMORY_ANY_RULE, MEMORY_STORED, MEMORY_ANY_NAME);
}

static bool makes_instance(struct taint_program *program, const struct binding *binding)
{
    if (binding->kind != BINDING_VALUE || binding->value->kind != NODE_CALL ||
        binding->value->child->kind != NODE_NAME)
        return false;

    const struct variable *class = program_variable(program, binding->value->child);
    return class->bindings && !class->bindings->next && class->bindings->name->parent->kind == NODE_CLASS &&
           memory_is_fixed(program, class);
}

static bool was_fixed(struct taint_program *program, const struct variable *global)
{
    const struct resolver *resolver = program->search->resolver;
    const json_t *known =
        program->module ? NULL : memory_get(program, MEMORY_ANY_RULE, MEMORY_FIXED, global->name);

    if (resolver->opens_globals || memory_get(program, MEMORY_ANY_RULE, MEMORY_FIXED, MEMORY_ANY_NAME) ||
        program->has_star_import || resolver->flow.stars.members || qualified_name_is_builtin(global->name))
        return false;
    if (known)
        return json_is_true(known);
    return global->bindings &&
           json_object_size(json_object_get(resolver->flow.remembered, global->name)) == 0;
}

static bool is_fixed(struct taint_program *program, const struct variable *variable)
{
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        const struct node *definition = program_definition_of(binding);

        if (definition ? program_decorators_of(definition) != NULL : !makes_instance(program, binding))
            return false;
    }
    return variable->scope->kind == SCOPE_MODULE ? was_fixed(program, variable)
                                                 : variable->scope->kind == SCOPE_FUNCTION;
}

bool memory_is_fixed(struct taint_program *program, const struct variable *variable)
{
    void **known = pair_map_slot(&program->facts, &fixed_fact, variable);

    if (!*known) {
        bool *answer = *known = ARENA_NEW(program->unit->arena, bool);

        *answer = is_fixed(program, variable);
    }
    return *(bool *)*known;
}
