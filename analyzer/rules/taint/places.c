#include "analyzer/rules/taint/places.h"

#include "analyzer/rules/taint/session/memory.h"

enum {
    /* With more, a function defers its calls of the variable, and its caller knows which one is meant. */
    MAX_KNOWN_DEFINITIONS = 8,
    REMEMBERED_ALIAS_STEPS = 30
};

/* A change to an object, as one variable sees it. */
struct mutation {
    struct taint_root *root;
    const struct value *added;
    size_t links;       /* from the variable to the object */
    bool goes_to_giver; /* Two objects that one variable held in turn are not aliases of each other. */
};
struct mutations LIST_OF(struct mutation);

struct state_merger {
    struct taint_run *run;
    const struct slots *into;
};

const char *imported_module(struct taint_run *run, const struct node *dotted)
{
    const char *name = dotted->last->word;

    return memory_get(run->program, MEMORY_ANY_RULE, MEMORY_MODULE, name) ? name : NULL;
}

const struct value *imported_value(struct taint_run *run, const struct node *name, bool only_code)
{
    const struct node *item = name->parent;
    const struct node *dotted = item->kind == NODE_RENAMED ? item->child : item;
    const struct node *statement = item->parent;
    const char *module = imported_module(run, dotted);
    const struct value *value = module ? value_of(run->pool, run_module(run, module), NULL) : NULL;

    if (statement->kind != NODE_IMPORT_FROM || !(module = imported_module(run, statement->child)))
        return value;

    struct taint_root *root = root_in_module(run, module, dotted->last->word);
    return value_join(run->pool, value,
                      only_code ? value_code(run->pool, memory_value(run, root)) : root_read(run, root));
}

const struct value *root_code(struct taint_run *run, struct taint_root *root)
{
    const struct value *own = NULL;
    size_t count = 0;

    if (root->is_surveyed)
        return root->code;
    for (const struct binding *binding = root->variable ? root->variable->bindings : NULL;
         binding && count <= MAX_KNOWN_DEFINITIONS && unit_spend(run->unit, 1); binding = binding->next) {
        struct node *node = program_definition_of(binding);

        count += node != NULL;
        if (node)
            own =
                value_join(run->pool, own, value_of(run->pool, definition_of_node(run, node)->origin, NULL));
        else if (binding->kind == BINDING_IMPORT)
            own = value_join(run->pool, own, imported_value(run, binding->name, true));
    }
    root->is_surveyed = true;
    if (count + memory_count_definitions(run, root) <= MAX_KNOWN_DEFINITIONS)
        root->code = value_join(run->pool, own, value_code(run->pool, memory_value(run, root)));
    return root->code;
}

const struct value *class_bases(struct taint_run *run, struct definition *class)
{
    if (class->knows_bases)
        return class->bases;
    class->knows_bases = true;
    FOR_CHILDREN (list, class->node) {
        for (struct node *base = list->kind == NODE_ARGUMENTS ? list->child : NULL; base; base = base->next) {
            struct taint_place place = place_of(run, base);
            const struct value *code =
                place.root && place.path.links == 0 ? root_code(run, place.root) : NULL;

            class->bases = value_join(run->pool, class->bases, code);
            class->has_foreign_base |=
                !value_has_kind(code, ORIGIN_CLASS) && !string_is(program_last_name(base), "object");
        }
    }
    return class->bases;
}

static bool is_in_module(const struct taint_run *run)
{
    return run->frame->scope->kind == SCOPE_MODULE;
}

/* What the root holds until this function changes it. */
static const struct value *initial_value(struct taint_run *run, struct taint_root *root)
{
    struct definition *function = run->frame->function;

    if (is_in_module(run))
        return memory_value(run, root);
    if (root->owner == run->frame->scope)
        return NULL;
    if (root->owner && root->owner->kind == SCOPE_FUNCTION &&
        pair_map_add(&run->pool->pairs, function, root)) {
        *ARENA_APPEND(run->pool->arena, &function->summary.captured) = root;
        run->frame->has_grown = true;
    }
    if (root->is_global && !root->is_written && !program_has_memory(run->program)) {
        if (pair_map_add(&run->pool->pairs, root, function))
            *ARENA_APPEND(run->pool->arena, &root->readers) = function;
        return root_code(run, root);
    }
    if (!root->free)
        root->free =
            value_join(run->pool, value_of(run->pool, root_input(run, root), NULL), root_code(run, root));
    return root->free;
}

static const struct value *read_in(struct taint_run *run, const struct slots *slots, struct taint_root *root)
{
    const struct slots *slot = slots_find(slots, root);

    return slot ? slot->value : initial_value(run, root);
}

const struct value *root_read(struct taint_run *run, struct taint_root *root)
{
    return read_in(run, run->frame->state.slots, root);
}

static void merge_slot(void *context, struct taint_root *root, const struct slots *slot)
{
    struct state_merger *merger = context;
    struct taint_run *run = merger->run;
    const struct value *old = read_in(run, merger->into, root);
    const struct value *joined = value_join(run->pool, old, slot ? slot->value : initial_value(run, root));

    if (joined != old)
        merger->into = slots_set(run->pool, merger->into, root, joined);
}

const struct slots *state_merge(struct taint_run *run, const struct slots *into, const struct slots *before,
                                const struct slots *after)
{
    struct state_merger merger = {run, into};

    slots_compare(run->pool, before, after, merge_slot, &merger);
    return merger.into;
}

void state_make_optional(struct taint_run *run, const struct slots *before)
{
    run->frame->state.slots = state_merge(run, before, before, run->frame->state.slots);
}

void junction_add(struct taint_run *run, struct junction *junction)
{
    struct taint_state state = run->frame->state;

    if (!junction || !state.is_reached)
        return;
    if (junction->all.is_reached)
        junction->all.slots = state_merge(run, junction->all.slots, junction->latest, state.slots);
    else
        junction->all = state;
    junction->latest = state.slots;
}

void state_may_raise(struct taint_run *run, const struct value *value)
{
    struct junction *handler = run->frame->jumps[JUMP_RAISE];

    junction_add(run, handler);
    if (handler)
        handler->value = value_join(run->pool, handler->value, value);
    else
        summary_add(run, &run->frame->function->summary.raised, value);
}

static void root_write(struct taint_run *run, struct taint_root *root, const struct value *value)
{
    struct taint_frame *frame = run->frame;
    struct junction *handler = frame->jumps[JUMP_RAISE];
    const struct slots *slot = slots_find(frame->state.slots, root);

    /* The root also stands for another context's global of that name, which keeps what it has. */
    if (root->is_global && run->program->search->resolver->shares_interpreter)
        value = value_join(run->pool, root_read(run, root), value);
    if (root->is_global && !root->is_written && value && !value_covers(root_code(run, root), value)) {
        root->is_written = true;
        FOR_EACH (reader, root->readers)
            run_queue(run, *reader);
    }
    /* What is remembered of a global is not loaded only to be replaced. */
    if (slot ? value == slot->value : !value && !initial_value(run, root))
        return;
    frame->state.slots = slots_set(run->pool, frame->state.slots, root, value);
    if (handler && handler->all.is_reached)
        junction_add(run, handler);
}

struct taint_place place_of(struct taint_run *run, struct node *node)
{
    struct taint_place place = {0};
    struct variable *variable = program_place(run->program, node, &place.path);

    if (!variable)
        return (struct taint_place){0};
    place.root = root_of_variable(run, variable);

    const struct value *code = place.path.count > 0 ? root_code(run, place.root) : NULL;
    FOR_TAINTS(taint, code)
    {
        if (!origin_is_exactly(taint->origin, ORIGIN_MODULE))
            continue;
        place.root = root_in_module(run, taint->origin->module, place.path.keys[0]);
        place.path.links--;
        memmove(place.path.keys, place.path.keys + 1, --place.path.count * sizeof(*place.path.keys));
        break;
    }
    return place;
}

static struct key_path path_of_input(const struct origin *input)
{
    struct key_path path = {0};

    for (size_t i = 0; i < input->depth; i++)
        key_path_add(&path, input->keys[i]);
    return path;
}

static bool names_place(const struct origin *origin)
{
    return origin_is_exactly(origin, ORIGIN_INPUT) && !origin->root->is_result;
}

struct taint_place place_of_input(const struct value *value)
{
    FOR_TAINTS(taint, value)
    if (names_place(taint->origin))
        return (struct taint_place){taint->origin->root, path_of_input(taint->origin)};
    return (struct taint_place){0};
}

static const struct value *value_at(struct taint_pool *pool, const struct value *value, struct key_path path)
{
    for (size_t i = 0; i < path.count; i++)
        value = value_get(pool, value, path.keys[i]);
    return path.is_open ? value_mixed(pool, value) : value;
}

/* `whole` with the part at the path replaced, from its key at `start` on. */
static const struct value *value_put(struct taint_pool *pool, const struct value *whole,
                                     const struct key_path *path, size_t start, const struct value *part)
{
    if (start == path->count)
        return path->is_open ? value_mix_in(pool, whole, part) : part;

    const char *key = path->keys[start];
    /* The items of a list can change places, so none is told apart from a tainted one. */
    if (*key == *ITEM_NUMBER)
        whole = value_mix_in(pool, whole, part);
    return value_set(pool, whole, key, value_put(pool, value_get(pool, whole, key), path, start + 1, part));
}

static const struct value *value_nested(struct taint_pool *pool, struct key_path path,
                                        const struct value *part)
{
    return value_put(pool, NULL, &path, 0, part);
}

const struct value *place_read(struct taint_run *run, struct taint_place place)
{
    return place.root ? value_at(run->pool, root_read(run, place.root), place.path) : NULL;
}

/* A function may stop anywhere, and so may a block. So all that it ever puts outside itself counts. */
static bool is_seen_outside(const struct taint_run *run, const struct taint_root *root)
{
    return is_in_module(run) ? run->program->remembers : root->owner != run->frame->scope;
}

static void record_mutation(struct taint_run *run, struct taint_root *root, const struct value *added)
{
    const struct value *object = root_read(run, root);

    if (is_seen_outside(run, root))
        summary_add_effect(run, root, added);
    FOR_TAINTS(taint, object)
    if (names_place(taint->origin))
        summary_add_effect(run, taint->origin->root,
                           value_nested(run->pool, path_of_input(taint->origin), added));
}

static bool is_visible(const struct taint_run *run, const struct variable *variable)
{
    const struct scope *owner = program_owner_of(variable->scope);

    for (const struct scope *scope = run->frame->scope; scope; scope = scope->parent)
        if (scope == owner)
            return true;
    return false;
}

static void follow_alias(struct taint_run *run, struct mutation mutation, const struct alias *alias,
                         struct mutations *waiting)
{
    if (!unit_spend(run->unit, 1) || alias->here.links > mutation.links ||
        (alias->is_given && !mutation.goes_to_giver) || !is_visible(run, alias->other))
        return;

    struct mutation next = {
        .root = root_of_variable(run, alias->other),
        .added = value_nested(run->pool, alias->there, value_at(run->pool, mutation.added, alias->here)),
        .links = mutation.links - alias->here.links + alias->there.links,
        .goes_to_giver = alias->is_given,
    };
    if (!next.added || (next.root->visit == run->visit_count && !alias->is_given))
        return;
    record_mutation(run, next.root, next.added);
    root_write(run, next.root, value_join(run->pool, root_read(run, next.root), next.added));
    if (next.root->visit != run->visit_count)
        *ARENA_APPEND(run->pool->arena, waiting) = next;
    next.root->visit = run->visit_count;
}

static void follow_aliases(struct taint_run *run, struct mutation mutation, struct mutations *waiting)
{
    struct taint_program *program = run->program;
    const struct variable *variable = mutation.root->variable;

    if (!variable)
        return;
    for (const struct alias *alias = program_aliases(program, variable, false); alias; alias = alias->next)
        follow_alias(run, mutation, alias, waiting);
    for (const struct alias *alias = mutation.links > 0 ? program_aliases(program, variable, true) : NULL;
         alias; alias = alias->next)
        follow_alias(run, mutation, alias, waiting);

    const json_t *earlier = mutation.root->is_global
                                ? memory_get(program, MEMORY_ANY_RULE, MEMORY_ALIASES, mutation.root->name)
                                : NULL;
    JSON_FOR_EACH_MEMBER (key, entry, (json_t *)earlier) {
        struct alias alias = {
            .here = memory_read_path(program, json_object_get(entry, "here")),
            .other = root_named(run, program_intern(program, json_get_string(entry, "other")))->variable,
            .there = memory_read_path(program, json_object_get(entry, "there")),
            .is_given = json_get_bool(entry, "given"),
        };

        if (alias.other && unit_spend(run->unit, REMEMBERED_ALIAS_STEPS))
            follow_alias(run, mutation, &alias, waiting);
    }
}

/* Tells everything else that can see the object. The root itself is left to the caller. */
static void spread_mutation(struct taint_run *run, struct taint_root *root, const struct value *added,
                            size_t links)
{
    struct mutations waiting = {0};

    if (!added)
        return;
    record_mutation(run, root, added);
    root->visit = ++run->visit_count;
    follow_aliases(run, (struct mutation){root, added, links, true}, &waiting);
    for (size_t i = 0; i < waiting.count && !run->unit->fault; i++)
        follow_aliases(run, waiting.items[i], &waiting);
}

void place_assign(struct taint_run *run, struct taint_place place, const struct value *value)
{
    if (!place.root)
        return;
    if (place.path.links > 0)
        spread_mutation(run, place.root, value_nested(run->pool, place.path, value), place.path.links - 1);
    else if (is_seen_outside(run, place.root))
        summary_add_effect(run, place.root, value);
    if (place.path.links > 0)
        value = value_put(run->pool, root_read(run, place.root), &place.path, 0, value);
    root_write(run, place.root, value);
}

void place_add(struct taint_run *run, struct taint_place place, const struct value *value)
{
    if (!place.root || !value)
        return;

    const struct value *added = value_nested(run->pool, place.path, value);
    spread_mutation(run, place.root, added, place.path.links);
    root_write(run, place.root, value_join(run->pool, root_read(run, place.root), added));
}

void place_reorder(struct taint_run *run, struct actual object)
{
    bool tells_items_apart = false;

    FOR_PARTS(part, object.value)
    tells_items_apart |= *part->key == *ITEM_NUMBER;
    if (tells_items_apart)
        place_add(run, object.place, value_mixed(run->pool, object.value));
}

void place_clean(struct taint_run *run, struct taint_place place)
{
    if (place.root && !place.path.is_open)
        root_write(run, place.root,
                   value_put(run->pool, root_read(run, place.root), &place.path, 0,
                             value_code(run->pool, place_read(run, place))));
}
