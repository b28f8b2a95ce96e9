#include "analyzer/rules/taint/session/remember.h"

#include <sys/param.h>

#include "analyzer/rules/taint/places.h"
#include "analyzer/rules/taint/session/memory.h"

enum {
    MAX_CAPTURE_BYTES = 256,
    /* Of a source's path: its first step, and its last ones. */
    MAX_SAVED_STEPS = 4,
    JSON_ITEM_STEPS = 100
};

struct taint_writer {
    struct taint_run *run;
    const struct definition *function; /* whose summary is being written */
    json_t *effects;
    struct LIST_OF(struct definition *) waiting;
};

static void learn(struct taint_program *program, const char *rule, enum memory_kind kind, const char *name,
                  json_t *entry)
{
    AUTO_FREE char *key = memory_key(rule, kind, name);

    json_object_set_new(program->learned, key, entry);
}

/* Whether the rule's entry would say no more than the one that all rules share. */
static bool is_shared(const struct taint_run *run, enum memory_kind kind, const char *name,
                      const json_t *entry)
{
    AUTO_FREE char *key = memory_key(MEMORY_ANY_RULE, kind, name);

    return run->rule->rule && json_equal(json_object_get(run->program->learned, key), entry);
}

static void set_unless_empty(json_t *object, const char *key, json_t *value)
{
    if (json_array_size(value) + json_object_size(value) > 0)
        json_object_set(object, key, value);
    json_decref(value);
}

static void set_if_true(json_t *object, const char *key, bool flag)
{
    if (flag)
        json_object_set_new(object, key, json_true());
}

/* A name that only equal values share. */
static const char *name_content(struct unit *unit, const json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, value);
    unit_spend(unit, text.length);
    return taint_digest(unit->arena, buffer_bytes(&text));
}

static const char *name_span(const struct taint_run *run, const char *prefix, struct span span)
{
    return arena_printf(run->pool->arena, "%s%s:%u+%u", prefix, run->program->digest, span.start,
                        span.end - span.start);
}

static const char *name_root(const struct taint_run *run, const struct taint_root *root)
{
    if (root->name || !root->node)
        return root->name ? root->name : ROOT_LOCAL;
    return name_span(run, root->is_result ? ROOT_RESULT : ROOT_LOCAL, node_span(root->node));
}

static json_t *write_root(const struct taint_writer *writer, const struct taint_root *root)
{
    if (writer->function && root->parameter_of == writer->function)
        return json_integer((json_int_t)root->position);
    return json_string(name_root(writer->run, root));
}

static json_t *write_id(struct taint_writer *writer, struct definition *definition)
{
    if (!definition->id) {
        definition->id = name_span(writer->run, "", node_span(definition->node));
        *ARENA_APPEND(writer->run->pool->arena, &writer->waiting) = definition;
    }
    return json_string(definition->id);
}

static json_t *write_step(struct unit *unit, const struct path_step *step)
{
    struct trace_step place = path_describe(unit, step);

    return json_pack("[IIo]", (json_int_t)place.line, (json_int_t)place.column,
                     json_text(bytes_of(place.code)));
}

static json_t *write_path(struct unit *unit, const struct path_step *path)
{
    json_t *steps = json_array();

    for (; path; path = path->previous)
        if (json_array_size(steps) < MAX_SAVED_STEPS - 1 || !path->previous)
            json_array_insert_new(steps, 0, write_step(unit, path));
    return steps;
}

static json_t *write_captures(const struct taint_rule *rule, const struct capture *capture)
{
    json_t *texts = json_object();

    for (; capture; capture = capture->next)
        if (!json_object_get(texts, capture->name) &&
            (rule->options.unifies || strstr(rule->rule->message, capture->name)))
            json_object_set_new(texts, capture->name,
                                json_text((struct bytes){capture->text.data ? capture->text.data : "",
                                                         MIN(capture->text.length, MAX_CAPTURE_BYTES)}));
    return texts;
}

static json_t *write_keys(const char *const *keys, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_text(bytes_of(keys[i])));
    return list;
}

static void write_form(const struct taint_run *run, struct origin_form form, json_t *out)
{
    set_if_true(out, "mixed", form.is_mixed);
    set_if_true(out, "assumed", form.is_assumed);
    set_if_true(out, "data", form.is_data);
    set_if_true(out, "captured", form.is_captured);
    if (form.label != LABEL_NONE)
        json_object_set_new(out, "label", json_text(bytes_of(run->labels.items[form.label])));
    if (form.passes == LABELS_ALL)
        return;

    json_t *passes = json_array();
    for (size_t label = 0; label < run->labels.count; label++)
        if (form.passes & label_bit((int)label))
            json_array_append_new(passes, json_text(bytes_of(run->labels.items[label])));
    json_object_set_new(out, "passes", passes);
}

static json_t *write_taint(struct taint_writer *writer, const struct taint *taint)
{
    static const char *const definition_keys[] = {
        [ORIGIN_FUNCTION] = "function", [ORIGIN_CLASS] = "class", [ORIGIN_INSTANCE] = "instance"};
    struct taint_run *run = writer->run;
    const struct origin *origin = taint->origin;
    json_t *out = json_object();

    if (origin->kind == ORIGIN_SOURCE) {
        const struct taint_source *source = origin->source;

        json_object_set_new(out, "source",
                            json_string(source->id ? source->id : name_span(run, "", source->span)));
        set_unless_empty(out, "captures", write_captures(run->rule, source->captures));
        set_unless_empty(out, "path", write_path(run->unit, taint->path));
        learn(run->program, run->rule->key, MEMORY_HAS_SOURCES, "", json_true());
    } else if (origin->kind == ORIGIN_INPUT) {
        json_object_set_new(out, "input", write_root(writer, origin->root));
        set_unless_empty(out, "keys", write_keys(origin->keys, origin->depth));
    } else if (origin->kind == ORIGIN_MODULE) {
        json_object_set_new(out, "module", json_string(origin->module));
    } else {
        json_object_set_new(out, definition_keys[origin->kind], write_id(writer, origin->definition));
    }
    write_form(run, origin->form, out);
    return out;
}

static json_t *write_value(struct taint_writer *writer, const struct value *value)
{
    json_t *list = json_array();

    if (writer->run->unit->fault)
        return list;
    FOR_TAINTS(taint, value)
    if (unit_spend(writer->run->unit, JSON_ITEM_STEPS))
        json_array_append_new(list, write_taint(writer, taint));
    FOR_PARTS(part, value)
    if (unit_spend(writer->run->unit, JSON_ITEM_STEPS))
        json_array_append_new(
            list, json_pack("[oo]", json_text(bytes_of(part->key)), write_value(writer, part->value)));
    return list;
}

static json_t *write_sink(struct taint_writer *writer, const struct pending_sink *pending)
{
    const struct taint_sink *sink = pending->sink;
    struct path_step step = {.node = sink->remembered ? NULL : sink->node, .remembered = sink->remembered};
    json_t *out =
        json_pack("{so so so}", "at", write_step(writer->run->unit, &step), "requires",
                  json_text(bytes_of(sink->condition_text)), "value", write_value(writer, pending->value));

    set_unless_empty(out, "captures", write_captures(writer->run->rule, sink->captures));
    return out;
}

static json_t *write_call(struct taint_writer *writer, const struct deferred_call *call)
{
    json_t *arguments = json_array();
    json_t *out =
        json_pack("{so so ss* ss*}", "result", write_root(writer, call->result), "target",
                  write_value(writer, call->target), "method", call->method, "trusted", call->trusted);

    FOR_EACH (argument, call->arguments)
        json_array_append_new(arguments, json_pack("[ios*]", (int)argument->kind,
                                                   write_value(writer, argument->value), argument->keyword));
    set_if_true(out, "precaution", call->is_precaution);
    set_unless_empty(out, "arguments", arguments);
    set_unless_empty(out, "applied", write_value(writer, call->applied));
    return out;
}

static void write_effect(void *context, struct taint_root *root, const struct slots *slot)
{
    struct taint_writer *writer = context;

    json_array_append_new(writer->effects,
                          json_pack("[oo]", write_root(writer, root), write_value(writer, slot->value)));
}

static void write_function(struct taint_writer *writer, const struct definition *function, json_t *out)
{
    const struct summary *summary = &function->summary;
    json_t *parameters = json_array();
    json_t *sinks = json_array();
    json_t *calls = json_array();

    writer->function = function;
    writer->effects = json_array();
    FOR_EACH (parameter, function->parameters)
        json_array_append_new(parameters, json_pack("[si]", parameter->name, (int)parameter->kind));
    FOR_EACH (sink, summary->sinks)
        json_array_append_new(sinks, write_sink(writer, *sink));
    FOR_EACH (call, summary->calls)
        json_array_append_new(calls, write_call(writer, *call));
    slots_compare(writer->run->pool, NULL, summary->effects, write_effect, writer);
    if (function->method_kind != METHOD_NONE)
        json_object_set_new(out, "method", json_integer(function->method_kind));
    set_unless_empty(out, "parameters", parameters);
    set_unless_empty(out, "result", write_value(writer, summary->result));
    set_unless_empty(out, "raised", write_value(writer, summary->raised));
    set_unless_empty(out, "effects", writer->effects);
    set_unless_empty(out, "sinks", sinks);
    set_unless_empty(out, "calls", calls);
    writer->function = NULL;
}

static void write_class(struct taint_writer *writer, struct definition *class, json_t *out)
{
    json_t *methods = json_array();

    FOR_EACH (method, class->methods) {
        json_array_append_new(methods, json_pack("[so]", method->name, write_id(writer, method->function)));
        learn(writer->run->program, MEMORY_ANY_RULE, MEMORY_METHOD, method->name, json_true());
    }
    set_unless_empty(out, "methods", methods);
    set_unless_empty(out, "bases", write_value(writer, class_bases(writer->run, class)));
    set_if_true(out, "foreign", class->has_foreign_base);
}

static void remember_definition(struct taint_writer *writer, struct definition *definition)
{
    struct taint_run *run = writer->run;
    const json_t *earlier = memory_get(run->program, run->rule->key, MEMORY_DEFINITION, definition->id);
    AUTO_JSON json_t *runs = earlier ? json_deep_copy(earlier) : json_array();
    json_t *out = json_object();

    set_if_true(out, "wrapped", definition->is_wrapped);
    if (definition->instance)
        write_class(writer, definition, out);
    else
        write_function(writer, definition, out);
    const char *content = name_content(run->unit, out);
    learn(run->program, MEMORY_ANY_RULE, MEMORY_CONTENT, content, out);
    if (!json_has_string(runs, content))
        json_array_append_new(runs, json_string(content));
    if (is_shared(run, MEMORY_DEFINITION, definition->id, runs))
        return;
    learn(run->program, run->rule->key, MEMORY_DEFINITION, definition->id, json_incref(runs));
    if (run->rule->rule)
        learn(run->program, run->rule->key, MEMORY_HAS_SUMMARIES, "", json_true());
}

static void remember_value(void *context, struct taint_root *root, const struct slots *slot)
{
    struct taint_writer *writer = context;
    struct taint_run *run = writer->run;

    /* The shared entry names the same definitions. Only their summaries may be the rule's own. */
    if (run->rule->rule && !slot->value->has_data) {
        json_decref(write_value(writer, slot->value));
        return;
    }

    const struct value *before = memory_value(run, root);
    const struct value *after = value_join(run->pool, before, slot->value);

    if (after == before || (root->variable && root->variable->scope->kind == SCOPE_CLASS))
        return;

    const char *name = name_root(run, root);
    AUTO_JSON json_t *entry = write_value(writer, after);
    if (!is_shared(run, MEMORY_VALUE, name, entry))
        learn(run->program, run->rule->key, MEMORY_VALUE, name, json_incref(entry));
}

void remember_run(struct taint_run *run, const struct definition *module)
{
    struct taint_writer writer = {.run = run};

    slots_compare(run->pool, NULL, module->summary.effects, remember_value, &writer);
    while (writer.waiting.count > 0 && !run->unit->fault)
        remember_definition(&writer, writer.waiting.items[--writer.waiting.count]);
}

static json_t *write_key_path(struct key_path path)
{
    json_t *keys = write_keys(path.keys, path.count);

    while (json_array_size(keys) < MIN(path.links, ORIGIN_MAX_DEPTH + 1))
        json_array_append_new(keys, json_null());
    return keys;
}

static void list_aliases(struct taint_program *program, const struct alias *alias, json_t *aliases)
{
    for (; alias && !program->unit->fault; alias = alias->next) {
        if (alias->other->scope->kind != SCOPE_MODULE)
            continue;
        json_t *entry =
            json_pack("{so ss so sb}", "here", write_key_path(alias->here), "other", alias->other->name,
                      "there", write_key_path(alias->there), "given", alias->is_given);
        json_object_set_new(aliases, name_content(program->unit, entry), entry);
    }
}

static void remember_global(struct taint_program *program, const struct variable *global)
{
    const json_t *earlier = memory_get(program, MEMORY_ANY_RULE, MEMORY_ALIASES, global->name);
    AUTO_JSON json_t *aliases = json_object();

    if (global->bindings && (memory_is_fixed(program, global) ||
                             memory_get(program, MEMORY_ANY_RULE, MEMORY_FIXED, global->name)))
        learn(program, MEMORY_ANY_RULE, MEMORY_FIXED, global->name,
              json_boolean(memory_is_fixed(program, global)));
    if (!program_aliases(program, global, false) && !program_aliases(program, global, true))
        return;
    json_object_update(aliases, (json_t *)earlier);
    list_aliases(program, program_aliases(program, global, false), aliases);
    list_aliases(program, program_aliases(program, global, true), aliases);
    if (json_object_size(aliases) > json_object_size(earlier))
        learn(program, MEMORY_ANY_RULE, MEMORY_ALIASES, global->name, json_incref(aliases));
}

/* What could put something else in the place of a function or a method that a later block calls. */
static void remember_replacements(struct taint_program *program)
{
    const struct unit *unit = program->unit;

    if (program->search->resolver->opens_globals)
        learn(program, MEMORY_ANY_RULE, MEMORY_FIXED, MEMORY_ANY_NAME, json_false());
    if (program->stores_any_attribute)
        learn(program, MEMORY_ANY_RULE, MEMORY_STORED, MEMORY_ANY_NAME, json_true());
    for (const struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++)
        if ((node->flags & NODE_IS_TARGET) &&
            (node->kind == NODE_ATTRIBUTE || (node->kind == NODE_NAME && node->scope->kind == SCOPE_CLASS)))
            learn(program, MEMORY_ANY_RULE, MEMORY_STORED, program_last_name(node), json_true());
}

void remember_names(struct taint_program *program)
{
    AUTO_JSON json_t *names = json_object();

    remember_replacements(program);

    for (const struct variable *variable = program->search->resolver->flow.scopes.variables;
         variable && unit_spend(program->unit, 1); variable = variable->next) {
        if (variable->scope->kind == SCOPE_MODULE && !program->module)
            remember_global(program, variable);
        else if (variable->scope->kind == SCOPE_MODULE && variable->bindings)
            json_object_set_new(names, variable->name, json_true());
    }
    if (!program->module)
        return;
    json_object_update(names, (json_t *)memory_get(program, MEMORY_ANY_RULE, MEMORY_MODULE, program->module));
    learn(program, MEMORY_ANY_RULE, MEMORY_MODULE, program->module, json_incref(names));
}
