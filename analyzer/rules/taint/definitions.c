#include "analyzer/rules/taint/definitions.h"

#include "analyzer/rules/taint/expressions.h"
#include "analyzer/rules/taint/library.h"
#include "analyzer/rules/taint/marks.h"
#include "analyzer/rules/taint/places.h"
#include "analyzer/rules/taint/session/memory.h"

/* The name may hold what a decorator returns, or the definition itself. */
static void bind_decorated(struct taint_run *run, struct node *node, const struct value *value)
{
    const struct value *all = value;
    bool is_wrapped = definition_of_node(run, node)->is_wrapped;

    for (struct node *decorator = program_decorators_of(node); decorator && decorator->kind == NODE_DECORATOR;
         decorator = decorator->next) {
        struct actual argument = {.value = all};
        struct taint_call call = {.node = decorator,
                                  .target.value = expression_evaluate(run, decorator->child),
                                  .arguments = {&argument, 1}};

        if (!is_wrapped)
            continue;
        calls_run(run, &call);
        if (!call.applied)
            library_call(run, &call, call.target.value);
        all = value_join(run->pool, all, call.result);
    }
    place_assign(run, place_of(run, node->child), all);
}

static void evaluate_annotations(struct taint_run *run, struct node *parent)
{
    FOR_CHILDREN (child, parent) {
        if (child->kind == NODE_ANNOTATION)
            expression_evaluate(run, child);
        else if (child->kind == NODE_PARAMETERS || child->kind == NODE_PARAMETER)
            evaluate_annotations(run, child);
    }
}

void definitions_run_function(struct taint_run *run, struct node *node)
{
    const struct value *function = expression_define(run, node);

    evaluate_annotations(run, node);
    bind_decorated(run, node, program_decorators_of(node) ? calls_close_over(run, function) : function);
}

void definitions_start_class(struct taint_run *run, struct node *node)
{
    FOR_CHILDREN (child, node)
        if (child->kind == NODE_ARGUMENTS)
            expression_evaluate(run, child);
}

void definitions_finish_class(struct taint_run *run, struct node *node)
{
    const struct node *end = run->unit->nodes + run->unit->node_count;
    struct definition *definition = definition_of_node(run, node);
    const struct value *class = value_of(run->pool, definition->origin, NULL);
    struct node *body = node_last_child(node);

    FOR_CHILDREN (list, node) {
        for (struct node *base = list->kind == NODE_ARGUMENTS ? list->child : NULL; base; base = base->next) {
            const struct value *inherited = place_read(run, place_of(run, base));

            definition->bases =
                value_join(run->pool, class_bases(run, definition), value_code(run->pool, inherited));
            FOR_PARTS(part, inherited)
            class = value_set(run->pool, class, part->key, part->value);
        }
    }
    for (struct node *name = body; name < end && name->first <= body->last && unit_spend(run->unit, 1);
         name++) {
        bool is_bound = (name->flags & NODE_IS_TARGET) ||
                        (name->parent->kind == NODE_CLASS && name == name->parent->child);

        if (name->kind == NODE_NAME && name->scope == body->scope && is_bound) {
            const char *word = name->first->word;

            class = value_set(run->pool, class, word, place_read(run, place_of(run, name)));
        }
    }
    bind_decorated(run, node, class);
}

static void import_all(struct taint_run *run, const struct node *statement)
{
    const char *module = imported_module(run, statement->child);
    const json_t *names = module ? memory_get(run->program, MEMORY_ANY_RULE, MEMORY_MODULE, module) : NULL;

    JSON_FOR_EACH_MEMBER (name, flag, (json_t *)names) {
        struct taint_place place = {
            .root = root_in_module(run, run->program->module, program_intern(run->program, name))};

        place_add(run, place, root_read(run, root_in_module(run, module, name)));
    }
}

void definitions_run_import(struct taint_run *run, struct node *node)
{
    for (struct node *item = node->kind == NODE_IMPORT ? node->child : node->child->next; item;
         item = item->next) {
        struct node *name = item->kind == NODE_RENAMED ? item->child->next : item->child;

        if (item->kind == NODE_WILDCARD) {
            import_all(run, node);
            continue;
        }
        const struct value *value = imported_value(run, name, false);
        /* Importing a module again keeps what was put into it. */
        if (value || program_variable(run->program, name)->is_assigned)
            expression_assign(run, name, value, node);
    }
}

void definitions_bind_parameters(struct taint_run *run)
{
    struct taint_pool *pool = run->pool;
    const struct definition *function = run->frame->function;
    struct formals formals = program_formals(run->program, function->node);

    for (size_t i = 0; i < formals.count; i++) {
        const struct formal *formal = &formals.items[i];
        struct taint_root *root = function->parameters.items[i].root;
        const struct value *value = value_of(pool, root_input(run, root), NULL);

        if (i == 0 && function->method_kind != METHOD_NONE && formal_is_positional(formal->kind)) {
            const struct definition *class = definition_of_node(run, program_class_of(function->node));
            struct origin *self = function->method_kind == METHOD_OF_CLASS ? class->origin : class->instance;
            struct origin_form form = self->form;

            form.is_assumed = true;
            value = value_join(pool, value, value_of(pool, origin_in_form(pool, self, form), NULL));
        }
        if (formal->fallback && formal->fallback->kind != NODE_SINGLETON) {
            const struct scope *outside = program_owner_of(function->node->scope);

            value = value_join(pool, value, root_read(run, root_of_node(run, formal->fallback, outside)));
        }
        place_assign(run, (struct taint_place){.root = root}, marks_apply(run, formal->name, value, NULL));
    }
}

void definitions_check_uncalled(struct taint_run *run)
{
    for (const struct nested_function *nested = program_functions_in(run->program, run->frame->scope);
         nested && !run->unit->fault; nested = nested->next) {
        if (!program_has_memory(run->program) && !marks_lead_to_sink(run, nested->node))
            continue;

        struct taint_call call = {
            .node = nested->node,
            .target.value = value_of(run->pool, definition_of_node(run, nested->node)->origin, NULL),
            .only_reports = true,
        };

        calls_run(run, &call);
    }
}
