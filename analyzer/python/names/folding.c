#include "analyzer/python/names/folding.h"

#include <limits.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "analyzer/python/encoding.h"
#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/arithmetic.h"
#include "analyzer/python/names/reaching.h"
#include "analyzer/python/names/text_folding.h"
#include "common/json.h"

enum {
    MAX_DEPTH = 200,
    /* What each expression still gets once the budget is spent, so that costly code cannot blind the rest. */
    RESERVE_BYTES = 2048,
    MAX_REPEATS = 256
};

static const struct constants unknown = {.is_open = true};

/* Calls that give text whatever their argument, and calls that give back the text they are given. */
static const char *const text_makers[] = {"input", "repr", "format", "read", "read_text", "readline", NULL};
static const char *const text_keepers[] = {"str", "dedent", "cleandoc", "intern", "Path", "fspath", NULL};
static const char *const element_keepers[] = {"list", "tuple",    "set",       "frozenset", "sorted",
                                              "iter", "reversed", "enumerate", NULL};

static struct constants fold(struct folding *folding, struct node *node, bool elements);

/* False unless the node is one known integer. */
static bool fold_integer(struct folding *folding, struct node *node, long *value)
{
    struct constants set = constants_of(folding, node);
    char *end;

    if (set.is_open || set.count != 1 || set.first->kind != CONSTANT_NUMBER)
        return false;
    *value = strtol(set.first->text.data, &end, DECIMAL);
    return !*end && *value > INT_MIN && *value < INT_MAX;
}

static const char *callee_word(const struct node *call)
{
    return call->child->kind == NODE_NAME || call->child->kind == NODE_ATTRIBUTE ? call->child->last->word
                                                                                 : "";
}

/* Functions are known by their last name only, and may be anyone's, so their results are always open. */
static struct constants fold_function(struct folding *folding, struct node *call)
{
    const char *name = callee_word(call);
    struct node *first = argument_find(folding->scopes->unit, call, 0, NULL).node;
    AUTO_BUFFER struct buffer built = {0};
    struct constants set = unknown;
    long character;

    if (string_is(name, "chr") && fold_integer(folding, first, &character) &&
        utf8proc_codepoint_valid((int32_t)character)) {
        encoding_append_character(&built, (int32_t)character);
        constants_add(folding, &set, CONSTANT_TEXT, buffer_bytes(&built));
    } else if (string_in(name, text_keepers) && first) {
        constants_merge(folding, &set, constants_as_texts(folding, constants_of(folding, first)));
    } else if (string_in(name, text_makers) || string_is(name, "chr")) {
        constants_add(folding, &set, CONSTANT_TEXT, bytes_of(CONSTANT_GAP));
    }
    return set;
}

static struct constants fold_call(struct folding *folding, struct node *call)
{
    struct constants receivers =
        call->child->kind == NODE_ATTRIBUTE ? constants_of(folding, call->child->child) : unknown;
    struct constants set = {.is_open = receivers.is_open};

    if (!constants_have_text(receivers))
        return fold_function(folding, call);
    for (const struct constant *receiver = receivers.first; receiver; receiver = receiver->next)
        constants_merge(folding, &set,
                        receiver->kind == CONSTANT_TEXT ? text_fold_method(folding, receiver->text, call)
                                                        : unknown);
    return set;
}

static struct constants fold_binary(struct folding *folding, struct node *node)
{
    struct node *right_node = node->child->next;
    const char *symbol = node->child->last[1].word;
    struct constants left = constants_of(folding, node->child);
    struct constants set = {.is_open = left.is_open};

    if (!strchr("+%*", *symbol) || symbol[1] == '*' || (*symbol == '%' && !constants_have_text(left)))
        return left.first ? arithmetic_fold(folding, symbol, left, constants_of(folding, right_node))
                          : unknown;
    if (*symbol == '%') {
        for (const struct constant *text = left.first; text; text = text->next)
            constants_merge(folding, &set,
                            text->kind == CONSTANT_TEXT ? text_fold_percent(folding, text->text, right_node)
                                                        : unknown);
        return set;
    }
    struct constants right = constants_of(folding, right_node);
    if (!constants_have_text(left) && !constants_have_text(right))
        return arithmetic_fold(folding, symbol, left, right);
    if (*symbol == '+')
        return constants_concatenate(folding, constants_as_texts(folding, left),
                                     constants_as_texts(folding, right));

    long count;
    if (!fold_integer(folding, constants_have_text(left) ? right_node : node->child, &count) ||
        count > MAX_REPEATS)
        return constants_single(folding, CONSTANT_TEXT, bytes_of(CONSTANT_GAP));
    return constants_repeat(folding, constants_have_text(left) ? left : right, count);
}

static bool read_slice(struct folding *folding, struct node *node, struct slice *slice)
{
    const struct token *token = node->first;
    size_t index = 0;

    if (node->kind != NODE_SLICE) {
        *slice = (struct slice){.is_given = {true}};
        if (!fold_integer(folding, node, &slice->parts[0]))
            return false;
        slice->parts[1] = slice->parts[0] + 1;
        slice->is_given[1] = slice->parts[1] != 0;
        return true;
    }
    FOR_CHILDREN (part, node) {
        index += (size_t)(part->first - token);
        token = part->last + 1;
        if (index >= COUNT_OF(slice->parts) || !fold_integer(folding, part, &slice->parts[index]))
            return false;
        slice->is_given[index] = true;
    }
    return !slice->is_given[2] || slice->parts[2] != 0;
}

static struct constants fold_subscript(struct folding *folding, struct node *node)
{
    struct constants texts = constants_of(folding, node->child);
    struct slice slice = {0};

    if (!constants_have_text(texts)) {
        struct constants set = constants_of_elements(folding, node->child);

        set.is_open = true;
        return set;
    }
    bool is_known = read_slice(folding, node->child->next, &slice);
    return constants_slice(folding, texts, is_known ? &slice : NULL);
}

static struct constants fold_operation(struct folding *folding, struct node *node)
{
    AUTO_BUFFER struct buffer number = {0};
    bool is_negative =
        node->kind == NODE_UNARY && token_is(node->first, "-") && node->child->kind == NODE_NUMBER;

    switch (is_negative ? NODE_NUMBER : node->kind) {
    case NODE_NUMBER:
        buffer_append_string(&number, is_negative ? "-" : "");
        literal_append_number(&number, folding->scopes->unit, node->last);
        return constants_single(folding, CONSTANT_NUMBER, buffer_bytes(&number));
    case NODE_SINGLETON:
        return constants_single(folding, CONSTANT_SINGLETON, bytes_of(node->first->word));
    case NODE_STRING:
    case NODE_STRINGS:
        return text_fold_literal(folding, node);
    case NODE_BINARY:
    case NODE_AUGMENTED:
        return fold_binary(folding, node);
    case NODE_CALL:
        return fold_call(folding, node);
    case NODE_SUBSCRIPT:
        return fold_subscript(folding, node);
    default:
        return unknown;
    }
}

static void add_split(struct folding *folding, struct constants *set, const char *text,
                      const char *separators)
{
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, separators);
        constants_add(folding, set, CONSTANT_TEXT, (struct bytes){text, length});
    }
}

static struct constants fold_operation_elements(struct folding *folding, struct node *node)
{
    struct constants set = unknown;

    if (node->kind == NODE_BINARY || node->kind == NODE_AUGMENTED) {
        FOR_CHILDREN (operand, node)
            constants_merge(folding, &set, constants_of_elements(folding, operand));
    } else if (node->kind == NODE_CALL) {
        struct node *first = argument_find(folding->scopes->unit, node, 0, NULL).node;
        bool splits = node->child->kind == NODE_ATTRIBUTE && string_is(callee_word(node), "split");
        const struct constant *text = splits ? text_fold_one(folding, node->child->child) : NULL;
        const struct constant *separator = text ? text_fold_one(folding, first) : NULL;

        if (text)
            add_split(folding, &set, text->text.data, separator ? separator->text.data : " \t\n");
        else if (first && string_in(callee_word(node), element_keepers))
            constants_merge(folding, &set, constants_of_elements(folding, first));
    }
    return set;
}

static bool is_self_update(const struct binding *binding)
{
    return binding->value && (binding->value->kind == NODE_AUGMENTED || binding->value->kind == NODE_BINARY);
}

static void fold_binding(struct folding *folding, struct constants *set, const struct binding *binding,
                         bool elements)
{
    constants_merge(folding, set,
                    fold(folding, binding->value, elements || binding->kind == BINDING_ELEMENT));
}

/*
 * A variable that is read while it is being folded gives what has been found so far. Updates go last and in
 * source order, so `s = "sys"; s += "tem"` folds.
 */
struct constants constants_of_variable(struct folding *folding, struct variable *variable, bool elements)
{
    struct arena *arena = folding->scopes->unit->arena;
    const struct binding *updates[CONSTANTS_MAX_COUNT];
    struct constants set = {.is_open = !variable->bindings || variable->remembered};
    size_t update_count = 0;

    if (variable->constants[elements])
        return *variable->constants[elements];
    struct constants *so_far = variable->constants[elements] = ARENA_NEW(arena, struct constants);
    JSON_FOR_EACH (text, json_object_get(variable->remembered, elements ? "elements" : "texts"))
        constants_add(folding, &set, CONSTANT_TEXT,
                      json_is_string(text) ? (struct bytes){json_string_value(text), json_string_length(text)}
                                           : bytes_of(CONSTANT_GAP));
    JSON_FOR_EACH (number, elements ? NULL : json_object_get(variable->remembered, "numbers"))
        constants_add(folding, &set, CONSTANT_NUMBER, bytes_of(json_string_value(number)));
    JSON_FOR_EACH (singleton, elements ? NULL : json_object_get(variable->remembered, "singletons"))
        constants_add(folding, &set, CONSTANT_SINGLETON, bytes_of(json_string_value(singleton)));
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        *so_far = (struct constants){set.first, set.count, true};
        if (is_self_update(binding) && update_count < COUNT_OF(updates))
            updates[update_count++] = binding;
        else
            fold_binding(folding, &set, binding, elements);
    }
    while (update_count > 0) {
        *so_far = (struct constants){set.first, set.count, true};
        fold_binding(folding, &set, updates[--update_count], elements);
    }
    return *so_far = set;
}

static struct constants fold_all_bindings(struct folding *folding, struct node *name, bool elements)
{
    struct lookup lookup = scopes_look_up(folding->scopes, name);
    const struct reaching_context *order = folding->order;

    folding->order = NULL; /* the variables keep these results for every reader */
    struct constants set = constants_of_variable(folding, lookup.variable, elements);
    if (lookup.fallback)
        constants_merge(folding, &set, constants_of_variable(folding, lookup.fallback, elements));
    folding->order = order;
    return set;
}

/* A read that depends on itself, round a loop, finds itself unknown. */
static struct constants fold_reaching_bindings(struct folding *folding, struct node *name)
{
    struct unit *unit = folding->scopes->unit;
    void **slot = pair_map_slot(&unit->pairs, &unknown, name);

    if (*slot)
        return *(struct constants *)*slot;
    struct constants *kept = *slot = ARENA_NEW(unit->arena, struct constants);
    const struct reaching *reaching = reaching_find(folding->order, name);
    struct constants set = {.is_open = !reaching->is_complete};

    *kept = unknown;
    FOR_EACH (binding, reaching->bindings) {
        fold_binding(folding, &set, *binding, false);
        /* Elements are taken at any depth, so the value may be a list of them. */
        set.is_open = set.is_open || (*binding)->kind == BINDING_ELEMENT;
    }
    if (reaching->is_cut_short || reaching->is_inherited)
        constants_merge(folding, &set, fold_all_bindings(folding, name, false));
    return *kept = set;
}

static struct constants fold_name(struct folding *folding, struct node *name, bool elements)
{
    struct constants set = folding->order && !elements ? fold_reaching_bindings(folding, name)
                                                       : fold_all_bindings(folding, name, elements);

    /* Whoever asked will read them all. */
    for (const struct constant *constant = set.first; constant; constant = constant->next)
        folding->spent_bytes += constant->text.length + 1;
    if (constants_are_spent(folding))
        return unknown;
    /* A list can be changed without any assignment to its name. */
    set.is_open = set.is_open || elements;
    return set;
}

/* Elements at any depth, and a dictionary's keys and values alike. */
static struct constants fold_display(struct folding *folding, struct node *display)
{
    struct constants set = {0};

    FOR_CHILDREN (element, display) {
        if (constants_are_spent(folding))
            return (struct constants){set.first, set.count, true};
        bool is_nested = node_is_starred(element) || element->kind == NODE_PAIR ||
                         (element->kind >= NODE_TUPLE && element->kind <= NODE_DICTIONARY);

        constants_merge(folding, &set, fold(folding, element, is_nested));
    }
    return set;
}

static struct constants fold_by_kind(struct folding *folding, struct node *node, bool elements)
{
    struct constants set;

    switch (node->kind) {
    case NODE_NAME:
        return fold_name(folding, node, elements);
    case NODE_PARENTHESES:
    case NODE_WALRUS:
    case NODE_ASSIGNMENT:
        return fold(folding, node_last_child(node), elements);
    case NODE_CONDITIONAL:
    case NODE_BOOLEAN:
        set = fold(folding, node->child, elements);
        constants_merge(folding, &set, fold(folding, node_last_child(node), elements));
        return set;
    case NODE_TUPLE:
    case NODE_LIST:
    case NODE_SET:
    case NODE_DICTIONARY:
    case NODE_PAIR:
        return elements ? fold_display(folding, node) : unknown;
    default:
        return elements ? fold_operation_elements(folding, node) : fold_operation(folding, node);
    }
}

/*
 * What it takes to read a long literal, name or list of arguments, whatever comes of it. Many expressions may
 * lead to the same one.
 */
static size_t reading_cost(const struct node *node)
{
    size_t cost = 0;

    if (node->kind == NODE_CALL)
        cost = (size_t)(node->last - node->child->last) + node->child->last->end - node->child->last->start;
    else if (node->kind == NODE_NAME || (node->kind >= NODE_STRING && node->kind <= NODE_NUMBER) ||
             (node->kind == NODE_UNARY && node->child->kind == NODE_NUMBER))
        cost = node->last->end - node->first->start;
    return cost > RESERVE_BYTES ? cost : 0;
}

static struct constants fold(struct folding *folding, struct node *node, bool elements)
{
    if (!node)
        return unknown;
    folding->fold_part = constants_of;
    if (folding->depth == 0) {
        bool is_plain = node->kind == NODE_STRING && !node->child;
        size_t reserve = RESERVE_BYTES + (is_plain ? node->last->end - node->first->start : 0);

        if (folding->spent_bytes + reserve > FOLDING_MAX_SPENT_BYTES)
            folding->spent_bytes = FOLDING_MAX_SPENT_BYTES - reserve;
    }
    folding->spent_bytes += FOLDING_STEP_COST + (folding->depth > 0 || elements ? reading_cost(node) : 0);
    if (folding->depth == MAX_DEPTH || constants_are_spent(folding))
        return unknown;
    folding->depth++;
    struct constants set = fold_by_kind(folding, node, elements);
    folding->depth--;
    return set;
}

struct constants constants_of(struct folding *folding, struct node *node)
{
    return fold(folding, node, false);
}

struct constants constants_of_elements(struct folding *folding, struct node *node)
{
    return fold(folding, node, true);
}
