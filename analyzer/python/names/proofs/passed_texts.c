#include "analyzer/python/names/proofs/passed_texts.h"

#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/origins.h"

struct search {
    struct proof proof; /* first, so that the test can get from it to the rest */
    bool has_text;
};

static bool note_origin(struct proof *proof, struct origin origin);
static const struct question note = {note_origin};

/* The dictionary that the node is, or that its variable was last given; else NULL. */
static struct node *find_dictionary(struct proof *proof, struct node *node)
{
    const struct binding *last = node->kind == NODE_NAME ? proof_variable(proof, node)->bindings : NULL;

    node = last && last->kind == BINDING_VALUE ? last->value : node;
    return node->kind == NODE_DICTIONARY ? node : NULL;
}

/* `position` is the name's place among the loop's targets, or ARGUMENT_NO_POSITION. */
static bool yields_text(struct proof *proof, struct node *call, int position)
{
    struct folding *folding = &proof->resolver->folding;
    const char *function = call->child->last->word;

    if (string_is(function, "zip"))
        return constants_have_text(
            constants_of_elements(folding, argument_find(folding->scopes->unit, call, position, NULL).node));

    bool is_value = string_is(function, "values") || (string_is(function, "items") && position == 1);
    struct node *dictionary =
        is_value && call->child->kind == NODE_ATTRIBUTE ? find_dictionary(proof, call->child->child) : NULL;
    for (struct node *pair = dictionary ? dictionary->child : NULL; pair && proof_step(proof);
         pair = pair->next)
        if (pair->kind == NODE_PAIR && constants_have_text(constants_of(folding, pair->child->next)))
            return true;
    return false;
}

static int position_of(struct proof *proof, const struct node *target)
{
    int position = 0;

    if (!node_is_sequence(target->parent))
        return ARGUMENT_NO_POSITION;
    for (const struct node *other = target->parent->child; other != target && proof_step(proof);
         other = other->next)
        position++;
    return position;
}

/* It always passes, so that the search goes on. */
static bool note_origin(struct proof *proof, struct origin origin)
{
    bool *has_text = &((struct search *)proof)->has_text;

    if (origin.kind == ORIGIN_ELEMENT && origin.node->kind == NODE_CALL)
        *has_text = *has_text || yields_text(proof, origin.node, position_of(proof, origin.target));
    if (origin.kind == ORIGIN_VALUE)
        *has_text = *has_text || constants_have_text(constants_of(&proof->resolver->folding, origin.node));
    if (origin.kind == ORIGIN_VALUE && origin.node->kind == NODE_NAME)
        origins_all(proof, origin.node, &note);
    return true;
}

bool passed_texts_reach(struct resolver *resolver, const struct node *node)
{
    struct search search = {.proof = {.resolver = resolver, .is_tentative = true}};

    if (node->kind == NODE_NAME)
        origins_all(&search.proof, node, &note);
    return search.has_text;
}
