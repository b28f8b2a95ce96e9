#include "analyzer/python/names/proofs/proof.h"

enum {
    /* For all the proofs of a unit together. */
    BASE_STEPS = 200000,
    STEPS_PER_NODE = 4,
    MAX_DEPTH = 100
};

/* Keys of the resolver's `facts`. */
static const char reads_key, attributes_key, stored_key, indexed_key;

static struct unit *unit_of(const struct proof *proof)
{
    return proof->resolver->flow.scopes.unit;
}

bool proof_step(struct proof *proof)
{
    struct unit *unit = unit_of(proof);

    return ++proof->resolver->proof_steps <= BASE_STEPS + STEPS_PER_NODE * unit->node_count &&
           unit_step(unit);
}

bool proof_enter(struct proof *proof)
{
    if (proof->depth == MAX_DEPTH || !proof_step(proof))
        return false;
    proof->depth++;
    return true;
}

bool proof_leave(struct proof *proof, bool outcome)
{
    proof->depth--;
    return outcome;
}

bool proof_visit(struct proof *proof, const void *question, const void *subject)
{
    struct pair_map *facts = &proof->resolver->facts;

    if (!proof->identity)
        proof->identity = ARENA_NEW(unit_of(proof)->arena, char);
    return pair_map_add(facts, pair_map_slot(facts, proof->identity, question), subject);
}

bool proof_is_unspoiled(const struct proof *proof)
{
    return !(proof->spoilers & (proof->resolver->tampering | proof->resolver->earlier_tampering));
}

struct variable *proof_variable(struct proof *proof, const struct node *name)
{
    return scopes_look_up(&proof->resolver->flow.scopes, name).variable;
}

static void add_mention(struct proof *proof, const void *key, const void *subject, struct node *node)
{
    void **slot = pair_map_slot(&proof->resolver->facts, key, subject);
    struct mention *mention = ARENA_NEW(unit_of(proof)->arena, struct mention);

    *mention = (struct mention){node, *slot};
    *slot = mention;
}

static void index_name(struct proof *proof, struct node *name)
{
    struct node *parent = name->parent;

    if (!(name->flags & NODE_IS_UNREAD)) {
        struct lookup lookup = scopes_look_up(&proof->resolver->flow.scopes, name);

        add_mention(proof, &reads_key, lookup.variable, name);
        if (lookup.fallback)
            add_mention(proof, &reads_key, lookup.fallback, name);
    } else if (parent->kind == NODE_ATTRIBUTE || (name->flags & NODE_IN_PATTERN)) {
        add_mention(proof, &attributes_key, name->first->word, name);
        if (parent->flags & NODE_IS_TARGET)
            add_mention(proof, &stored_key, name->first->word, name);
    }
}

/* Most units need no proof, so the index is made on first use. */
static const struct mention *find_mentions(struct proof *proof, const void *key, const void *subject)
{
    struct unit *unit = unit_of(proof);

    if (pair_map_add(&proof->resolver->facts, &indexed_key, NULL))
        for (struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++)
            if (node->kind == NODE_NAME)
                index_name(proof, node);
    return pair_map_get(&proof->resolver->facts, key, subject);
}

const struct mention *proof_reads(struct proof *proof, const struct variable *variable)
{
    return find_mentions(proof, &reads_key, variable);
}

const struct mention *proof_attributes(struct proof *proof, const char *word)
{
    return find_mentions(proof, &attributes_key, word);
}

bool proof_is_stored(struct proof *proof, const char *word)
{
    return find_mentions(proof, &stored_key, word);
}

bool proof_sees_reads(struct proof *proof, const struct variable *variable)
{
    proof->spoilers |= TAMPERING_READS_VARIABLES;
    if (variable->scope->kind != SCOPE_MODULE)
        return variable->scope->kind != SCOPE_CLASS;
    return !unit_of(proof)->file && !json_object_get(proof->resolver->remembered_paths, variable->name);
}

bool proof_sees_all_reads(struct proof *proof, const struct variable *variable)
{
    return proof->is_tentative || (proof_sees_reads(proof, variable) &&
                                   !(variable->scope->kind == SCOPE_MODULE && proof->resolver->in_session));
}

bool proof_sees_namespace(struct proof *proof, const struct node *node)
{
    if (node->scope->kind != SCOPE_CLASS)
        return true;
    proof->spoilers |= TAMPERING_READS_VARIABLES | TAMPERING_BUILTINS;
    while (node->kind != NODE_BLOCK || node->parent->kind != NODE_CLASS) {
        if (!node->parent || !proof_step(proof))
            return false;
        node = node->parent;
    }
    return proof->knows_class || node->parent->child->next == node;
}

bool proof_sees_writes(struct proof *proof, const struct node *node)
{
    proof->spoilers |= TAMPERING_WRITES_GLOBALS;
    return !unit_of(proof)->file && !(proof->resolver->in_session && node->scope->is_deferred);
}

/* A * stands within one part, since code can hang anything on a function. sys.displayhook sets builtins._. */
static bool matches_by_parts(const char *const *globs, const char *name)
{
    for (; *globs; globs++)
        if (glob_matches(*globs, bytes_of(name)) && dotted_leaf(name) - name == dotted_leaf(*globs) - *globs)
            return !string_is(name, "builtins._");
    return false;
}

static bool has_only_names(struct proof *proof, const struct cell *cell, const char *const *globs)
{
    bool is_known = false;

    FOR_MEMBERS (member, cell) {
        const char *name = member->name->text;

        if (member->name->certainty != CERTAINTY_SURE)
            continue;
        if (!matches_by_parts(globs, name))
            return false;
        proof->spoilers |=
            starts_with(bytes_of(name), "builtins.") ? TAMPERING_BUILTINS : TAMPERING_LIBRARIES;
        is_known = true;
    }
    return is_known;
}

bool proof_is_library(struct proof *proof, const struct node *node, const char *const *globs)
{
    const struct node *root = node;

    while (root->kind == NODE_ATTRIBUTE && proof_step(proof))
        root = root->child;
    if (root->kind != NODE_NAME)
        return false;
    if (proof->is_tentative)
        return true;

    const struct variable *variable = proof_variable(proof, root);
    return !variable->is_assigned && variable->scope->kind != SCOPE_CLASS &&
           proof_sees_namespace(proof, root) &&
           (variable->scope->kind != SCOPE_MODULE || proof_sees_writes(proof, root)) &&
           has_only_names(proof, node->cell, globs);
}

struct node *proof_call_with(const struct node *argument)
{
    const struct node *list = argument->parent;

    return list->kind == NODE_ARGUMENTS && list->parent->kind == NODE_CALL && !node_is_starred(argument)
               ? list->parent
               : NULL;
}
