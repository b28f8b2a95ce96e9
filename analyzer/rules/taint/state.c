/* A binary trie. The bits of a root's number, from the lowest, lead to its node, and so bound the recursion.
 */
#include "analyzer/rules/taint/state.h"

static const struct slots empty;

const struct slots *slots_find(const struct slots *slots, const struct taint_root *root)
{
    for (uint32_t way = root->number; slots && way > 1; way /= 2)
        slots = slots->children[way % 2];
    return slots && slots->root ? slots : NULL;
}

const struct value *slots_get(const struct slots *slots, const struct taint_root *root)
{
    const struct slots *slot = slots_find(slots, root);

    return slot ? slot->value : NULL;
}

const struct slots *slots_set(struct taint_pool *pool, const struct slots *slots, struct taint_root *root,
                              const struct value *value)
{
    const struct slots *top = slots;
    const struct slots **link = &top;

    for (uint32_t way = root->number;; way /= 2) {
        struct slots *copy = POOL_NEW(pool, struct slots);

        *copy = *link ? **link : empty;
        *link = copy;
        if (way == 1) {
            copy->root = root;
            copy->value = value;
            return top;
        }
        link = &copy->children[way % 2];
    }
}

const struct slots *slots_add(struct taint_pool *pool, const struct slots *slots, struct taint_root *root,
                              const struct value *value)
{
    const struct value *old = slots_get(slots, root);
    const struct value *joined = value_join(pool, old, value);

    return joined == old ? slots : slots_set(pool, slots, root, joined);
}

void slots_compare(struct taint_pool *pool, const struct slots *before, const struct slots *after,
                   slots_visitor *visit, void *context)
{
    if (before == after || !unit_spend(pool->unit, 1))
        return;
    before = before ? before : &empty;
    after = after ? after : &empty;
    if (before->root != after->root || before->value != after->value)
        visit(context, after->root ? after->root : before->root, after->root ? after : NULL);
    for (size_t i = 0; i < COUNT_OF(after->children); i++)
        slots_compare(pool, before->children[i], after->children[i], visit, context);
}
