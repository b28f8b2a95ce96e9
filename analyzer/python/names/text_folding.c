#include "analyzer/python/names/text_folding.h"

#include <ctype.h>

#include "analyzer/python/names/arguments.h"

enum {
    MAX_PIECES = 256
};

static struct constants append_value(struct folding *folding, struct constants start, struct node *value)
{
    return constants_concatenate(folding, start,
                                 constants_as_texts(folding, folding->fold_part(folding, value)));
}

static struct constants append_text(struct folding *folding, struct constants start, struct bytes text)
{
    return constants_concatenate(folding, start, constants_single(folding, CONSTANT_TEXT, text));
}

const struct constant *text_fold_one(struct folding *folding, struct node *node)
{
    struct constants set = folding->fold_part(folding, node);

    return set.count == 1 && constant_is_whole_text(set.first) ? set.first : NULL;
}

struct constants text_fold_literal(struct folding *folding, struct node *node)
{
    struct constants set = constants_single(folding, CONSTANT_TEXT, bytes_of(""));
    struct node *string = node->kind == NODE_STRINGS ? node->child : node;
    AUTO_BUFFER struct buffer text = {0};
    bool has_fields = false;

    for (; string; string = node->kind == NODE_STRINGS ? string->next : NULL) {
        struct node *field = string->child;

        for (const struct token *token = string->first + 1; token < string->last; token++) {
            if (!field || token < field->first) {
                literal_append_text(&text, folding->scopes->unit, token);
                continue;
            }
            bool is_plain =
                field->last == field->child->last + 1 || field->last[-1].kind == TOKEN_FIELD_CONVERSION;
            set = append_value(folding, append_text(folding, set, buffer_bytes(&text)),
                               is_plain ? field->child : NULL);
            set.is_open =
                set.is_open || (is_plain && field->last != field->child->last + 1); /* it adds quotes */
            buffer_clear(&text);
            has_fields = true;
            token = field->last;
            field = field->next;
        }
    }
    return has_fields ? append_text(folding, set, buffer_bytes(&text))
                      : constants_single(folding, CONSTANT_TEXT, buffer_bytes(&text));
}

/* The list or tuple that the node is, or that is its variable's only value. */
static struct node *find_sequence(struct folding *folding, struct node *node)
{
    node = node_unwrap(node);
    if (node->kind == NODE_NAME) {
        const struct binding *binding = scopes_look_up(folding->scopes, node).variable->bindings;

        node =
            binding && !binding->next && binding->kind == BINDING_VALUE ? node_unwrap(binding->value) : node;
    }
    return node_is_sequence(node) ? node : NULL;
}

/* The string operations stop at one. */
static bool has_nul(struct bytes text)
{
    return strlen(text.data) < text.length;
}

struct constants text_fold_percent(struct folding *folding, struct bytes template, struct node *operand)
{
    struct constants set = constants_single(folding, CONSTANT_TEXT, bytes_of(""));
    struct node *tuple = find_sequence(folding, operand);
    struct node *value = tuple ? tuple->child : operand;
    const char *at = template.data;

    for (const char *mark; (mark = strchr(at, '%')) && mark[1]; at = mark + 2) {
        set = append_text(folding, set, (struct bytes){at, (size_t)(mark - at) + (mark[1] == '%')});
        if (mark[1] == '%')
            continue;
        set = append_value(folding, set, mark[1] == 's' || mark[1] == 'd' ? value : NULL);
        set.is_open = set.is_open || (value && node_is_starred(value));
        value = tuple && value ? value->next : NULL;
    }
    set.is_open = set.is_open || has_nul(template) ||
                  (tuple && (tuple->kind != NODE_TUPLE || tuple != node_unwrap(operand)));
    return append_text(folding, set, bytes_of(at));
}

static struct constants fill_braces(struct folding *folding, struct bytes template, struct node *call)
{
    struct constants set = constants_single(folding, CONSTANT_TEXT, bytes_of(""));
    const char *at = template.data;
    int next_position = 0;
    size_t count = 0;

    for (const char *mark; (mark = strpbrk(at, "{}")) && mark[1];) {
        bool is_doubled = mark[1] == mark[0];
        size_t length = is_doubled ? 0 : strcspn(mark + 1, "}");

        set = append_text(folding, set, (struct bytes){at, (size_t)(mark - at) + is_doubled});
        at = is_doubled ? mark + 2 : mark + 1 + length + (mark[1 + length] == '}');
        if (is_doubled)
            continue;
        if (count++ == MAX_PIECES)
            return append_value(folding, set, NULL);
        AUTO_FREE char *field = xmemdup((struct bytes){mark + 1, length});
        int position = length == 0                      ? next_position++
                       : length == 1 && isdigit(*field) ? *field - '0'
                                                        : ARGUMENT_NO_POSITION;
        set = append_value(folding, set, argument_find(folding->scopes->unit, call, position, field).node);
    }
    return append_text(folding, set, bytes_of(at));
}

static struct constants join(struct folding *folding, struct bytes separator, struct node *items)
{
    struct node *sequence = items ? find_sequence(folding, items) : NULL;
    struct constants set =
        constants_single(folding, CONSTANT_TEXT, sequence ? bytes_of("") : bytes_of(CONSTANT_GAP));
    size_t count = 0;

    for (struct node *item = sequence ? sequence->child : NULL; item; item = item->next) {
        if (count++ == MAX_PIECES)
            return append_value(folding, set, NULL);
        set = append_value(folding, set, node_is_starred(item) ? NULL : item);
        set = item->next ? append_text(folding, set, separator) : set;
    }
    /* A list in a variable may have been changed since. */
    set.is_open = set.is_open || (sequence && sequence != node_unwrap(items));
    return set;
}

/* Letter case and white space are known for these only. */
static bool is_plain_ascii(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isascii((unsigned char)text.data[i]) || !(isprint(text.data[i]) || isspace(text.data[i])))
            return false;
    return true;
}

/* Whether apply_method reads all of the arguments. */
static bool has_plain_arguments(const struct node *call)
{
    bool takes_keywords = string_is(node_attribute(call->child), "format");

    FOR_CHILDREN (argument, call->child->next)
        if (node_is_starred(argument) || argument->kind == NODE_DOUBLE_STAR ||
            (argument->kind == NODE_KEYWORD && !takes_keywords))
            return false;
    return true;
}

static struct constants apply_method(struct folding *folding, struct bytes text, struct node *call)
{
    struct node *first = argument_find(folding->scopes->unit, call, 0, NULL).node;
    struct text_method method = {.name = node_attribute(call->child), .has_arguments = first};

    if (string_is(method.name, "format"))
        return fill_braces(folding, text, call);
    if (string_is(method.name, "join"))
        return join(folding, text, first);
    method.first = text_fold_one(folding, first);
    method.second = method.first ? text_fold_one(folding, first->next) : NULL;
    method.has_third = method.second && first->next->next;
    struct constants set = constants_apply_method(folding, text, &method);
    bool reads_characters = !string_in(method.name, WORDS("replace", "encode", "decode"));
    set.is_open =
        set.is_open || (reads_characters &&
                        !(is_plain_ascii(text) && (!method.first || is_plain_ascii(method.first->text))));
    return set;
}

struct constants text_fold_method(struct folding *folding, struct bytes text, struct node *call)
{
    struct constants set = apply_method(folding, text, call);

    set.is_open = set.is_open || has_nul(text) || !has_plain_arguments(call);
    return set;
}
