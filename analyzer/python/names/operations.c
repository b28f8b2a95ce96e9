#include "analyzer/python/names/operations.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "analyzer/encoding.h"
#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/literal.h"

enum {
    /* A result that would be longer ends in a gap. */
    MAX_BUILT_BYTES = 4096,
    MAX_PIECES = 256,
    DECIMAL = 10
};

static const struct constants unknown = {.is_open = true};
static const struct constant gap = {CONSTANT_TEXT, {CONSTANT_GAP, 1}, NULL};

/* Calls that give text whatever their argument, and calls that give back the text they are given. */
static const char *const text_makers[] = {"input", "repr", "format", "read", "read_text", "readline", NULL};
static const char *const text_keepers[] = {"str", "dedent", "cleandoc", "intern", "Path", "fspath", NULL};
static const char *const element_keepers[] = {"list", "tuple",    "set",       "frozenset", "sorted",
                                              "iter", "reversed", "enumerate", NULL};

static struct constants single(struct folder *folder, enum constant_kind kind, struct bytes text)
{
    struct constants set = {0};

    constants_add(folder, &set, kind, text);
    return set;
}

static void add_built(struct folder *folder, struct constants *set, struct buffer *built)
{
    if (built->overflowed)
        built->data[built->length - 1] = *CONSTANT_GAP;
    constants_add(folder, set, CONSTANT_TEXT, buffer_bytes(built));
}

/* What the values look like inside a string: what is not known is a gap. */
static struct constants as_texts(struct folder *folder, struct constants values)
{
    struct constants set = {0};

    if (values.is_open)
        constants_add(folder, &set, CONSTANT_TEXT, gap.text);
    for (const struct constant *value = values.first; value; value = value->next)
        constants_add(folder, &set, CONSTANT_TEXT, value->text);
    return set;
}

static bool has_text(struct constants set)
{
    for (const struct constant *constant = set.first; constant; constant = constant->next)
        if (constant->kind == CONSTANT_TEXT)
            return true;
    return false;
}

static struct constants concatenate(struct folder *folder, struct constants left, struct constants right)
{
    struct constants set = {.is_open = left.is_open || right.is_open};
    AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};

    for (const struct constant *head = left.first; head; head = head->next) {
        for (const struct constant *tail = right.first; tail; tail = tail->next) {
            if (constants_are_spent(folder))
                return (struct constants){set.first, set.count, true};
            buffer_clear(&built);
            buffer_append(&built, head->text.data, head->text.length);
            buffer_append(&built, tail->text.data, tail->text.length);
            add_built(folder, &set, &built);
        }
    }
    return set;
}

static struct constants append_value(struct folder *folder, struct constants start, struct node *value)
{
    return concatenate(folder, start, as_texts(folder, value ? constants_of(folder, value) : unknown));
}

static struct constants append_text(struct folder *folder, struct constants start, struct bytes text)
{
    return concatenate(folder, start, single(folder, CONSTANT_TEXT, text));
}

/* False unless the node is one known integer. */
static bool fold_integer(struct folder *folder, struct node *node, long *value)
{
    struct constants set = node ? constants_of(folder, node) : unknown;
    char *end;

    if (set.is_open || set.count != 1 || set.first->kind != CONSTANT_NUMBER)
        return false;
    *value = strtol(set.first->text.data, &end, DECIMAL);
    return !*end && *value > INT_MIN && *value < INT_MAX;
}

static const struct constant *fold_one_text(struct folder *folder, struct node *node)
{
    struct constants set = node ? constants_of(folder, node) : unknown;

    return set.count == 1 && constant_is_whole_text(set.first) ? set.first : NULL;
}

/* One string, or several side by side. Text without fields keeps its full length. */
static struct constants fold_string(struct folder *folder, struct node *node)
{
    struct constants set = single(folder, CONSTANT_TEXT, bytes_of(""));
    struct node *string = node->kind == NODE_STRINGS ? node->child : node;
    AUTO_BUFFER struct buffer text = {0};
    bool has_fields = false;

    for (; string; string = node->kind == NODE_STRINGS ? string->next : NULL) {
        struct node *field = string->child;

        for (const struct token *token = string->first + 1; token < string->last; token++) {
            if (!field || token < field->first) {
                literal_append_text(&text, folder->scopes->unit, token);
                continue;
            }
            bool is_plain =
                field->last == field->child->last + 1 || field->last[-1].kind == TOKEN_FIELD_CONVERSION;
            set = append_value(folder, append_text(folder, set, buffer_bytes(&text)),
                               is_plain ? field->child : NULL);
            buffer_clear(&text);
            has_fields = true;
            token = field->last;
            field = field->next;
        }
    }
    return has_fields ? append_text(folder, set, buffer_bytes(&text))
                      : single(folder, CONSTANT_TEXT, buffer_bytes(&text));
}

/* The list or tuple that the node is, or that is its variable's only value. */
static struct node *find_sequence(struct folder *folder, struct node *node)
{
    node = node_unwrap(node);
    if (node->kind == NODE_NAME) {
        const struct binding *binding = scopes_look_up(folder->scopes, node).variable->bindings;

        node =
            binding && !binding->next && binding->kind == BINDING_VALUE ? node_unwrap(binding->value) : node;
    }
    return node->kind == NODE_TUPLE || node->kind == NODE_LIST ? node : NULL;
}

static struct constants fill_percent(struct folder *folder, struct bytes template, struct node *operand)
{
    struct constants set = single(folder, CONSTANT_TEXT, bytes_of(""));
    struct node *tuple = find_sequence(folder, operand);
    struct node *value = tuple ? tuple->child : operand;
    const char *at = template.data;

    for (const char *mark; (mark = strchr(at, '%')) && mark[1]; at = mark + 2) {
        set = append_text(folder, set, (struct bytes){at, (size_t)(mark - at) + (mark[1] == '%')});
        if (mark[1] == '%')
            continue;
        set = append_value(folder, set, mark[1] == 's' || mark[1] == 'd' ? value : NULL);
        value = tuple && value ? value->next : NULL;
    }
    return append_text(folder, set, bytes_of(at));
}

static struct constants fill_braces(struct folder *folder, struct bytes template, struct node *call)
{
    struct constants set = single(folder, CONSTANT_TEXT, bytes_of(""));
    const char *at = template.data;
    int next_position = 0;
    size_t count = 0;

    for (const char *mark; (mark = strpbrk(at, "{}")) && mark[1];) {
        size_t length = strcspn(mark + 1, "}");
        bool is_doubled = mark[1] == mark[0];

        set = append_text(folder, set, (struct bytes){at, (size_t)(mark - at) + is_doubled});
        at = is_doubled ? mark + 2 : mark + 1 + length + (mark[1 + length] == '}');
        if (is_doubled)
            continue;
        if (count++ == MAX_PIECES)
            return append_value(folder, set, NULL);
        AUTO_FREE char *field = xmemdup((struct bytes){mark + 1, length});
        int position = length == 0                      ? next_position++
                       : length == 1 && isdigit(*field) ? *field - '0'
                                                        : ARGUMENT_NO_POSITION;
        set = append_value(folder, set, argument_find(folder->scopes->unit, call, position, field).node);
    }
    return append_text(folder, set, bytes_of(at));
}

static struct constants join(struct folder *folder, struct bytes separator, struct node *items)
{
    struct node *sequence = items ? find_sequence(folder, items) : NULL;
    struct constants set = single(folder, CONSTANT_TEXT, sequence ? bytes_of("") : gap.text);
    size_t count = 0;

    for (struct node *item = sequence ? sequence->child : NULL; item; item = item->next) {
        if (count++ == MAX_PIECES)
            return append_value(folder, set, NULL);
        set = append_value(folder, set, node_is_starred(item) ? NULL : item);
        set = item->next ? append_text(folder, set, separator) : set;
    }
    /* A list in a variable may have been changed since. */
    set.is_open = set.is_open || (sequence && sequence != node_unwrap(items));
    return set;
}

static void replace(struct buffer *out, struct bytes text, struct bytes old, struct bytes new)
{
    const char *end = text.data + text.length;
    const char *at = text.data;

    for (const char *found;
         !out->overflowed && (found = memmem(at, (size_t)(end - at), old.data, old.length));) {
        buffer_append(out, at, (size_t)(found - at));
        buffer_append(out, new.data, new.length);
        at = found + old.length;
    }
    buffer_append(out, at, (size_t)(end - at));
}

static void strip(struct buffer *out, struct bytes text, const char *method, const char *unwanted)
{
    size_t start = *method == 'r' ? 0 : strspn(text.data, unwanted);
    size_t end = text.length;

    while (*method != 'l' && end > start && strchr(unwanted, text.data[end - 1]))
        end--;
    buffer_append(out, text.data + start, end - start);
}

static struct constants fold_method(struct folder *folder, struct bytes text, struct node *call)
{
    const char *method = node_attribute(call->child);
    struct node *first = argument_find(folder->scopes->unit, call, 0, NULL).node;
    AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};
    struct constants set = {0};

    if (word_is(method, "format"))
        return fill_braces(folder, text, call);
    if (word_is(method, "join"))
        return join(folder, text, first);

    const struct constant *one = fold_one_text(folder, first);
    const struct constant *other = one ? fold_one_text(folder, first->next) : NULL;
    if (word_is(method, "replace") && other && one->text.length > 0 && !first->next->next) {
        replace(&built, text, one->text, other->text);
    } else if (word_matches("*strip", bytes_of(method)) && (one || !first)) {
        strip(&built, text, method, one ? one->text.data : " \t\n\r\f\v");
    } else if (word_is(method, "lower") || word_is(method, "casefold") || word_is(method, "upper")) {
        buffer_append(&built, text.data, text.length);
        for (size_t i = 0; i < built.length; i++)
            built.data[i] = (char)(*method == 'u' ? toupper : tolower)((unsigned char)built.data[i]);
    } else if ((word_is(method, "decode") || word_is(method, "encode")) &&
               (!first || (one && (word_matches("utf*8", one->text) || word_is(one->text.data, "ascii"))))) {
        buffer_append(&built, text.data, text.length);
    } else {
        return unknown;
    }
    add_built(folder, &set, &built);
    return set;
}

static const char *callee_word(const struct node *call)
{
    return call->child->kind == NODE_NAME || call->child->kind == NODE_ATTRIBUTE ? call->child->last->word
                                                                                 : "";
}

/* Functions are known by their last name only, and may be anyone's, so their results are always open. */
static struct constants fold_function(struct folder *folder, struct node *call)
{
    const char *name = callee_word(call);
    struct node *first = argument_find(folder->scopes->unit, call, 0, NULL).node;
    AUTO_BUFFER struct buffer built = {0};
    struct constants set = unknown;
    long character;

    if (word_is(name, "chr") && fold_integer(folder, first, &character) &&
        utf8proc_codepoint_valid((int32_t)character)) {
        encoding_append_character(&built, (int32_t)character);
        add_built(folder, &set, &built);
    } else if (word_in(name, text_keepers) && first) {
        constants_merge(folder, &set, as_texts(folder, constants_of(folder, first)));
    } else if (word_in(name, text_makers) || word_is(name, "chr")) {
        constants_add(folder, &set, CONSTANT_TEXT, gap.text);
    }
    return set;
}

static struct constants fold_call(struct folder *folder, struct node *call)
{
    struct constants receivers =
        call->child->kind == NODE_ATTRIBUTE ? constants_of(folder, call->child->child) : unknown;
    struct constants set = {.is_open = receivers.is_open};

    if (!has_text(receivers))
        return fold_function(folder, call);
    for (const struct constant *receiver = receivers.first; receiver; receiver = receiver->next)
        constants_merge(folder, &set,
                        receiver->kind == CONSTANT_TEXT ? fold_method(folder, receiver->text, call)
                                                        : unknown);
    return set;
}

static struct constants repeat(struct folder *folder, struct constants texts, struct node *times)
{
    struct constants set = {.is_open = texts.is_open};
    long count;

    if (!fold_integer(folder, times, &count) || count > MAX_PIECES)
        return single(folder, CONSTANT_TEXT, gap.text);
    for (const struct constant *text = texts.first; text; text = text->next) {
        AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};

        for (long i = 0; i < count; i++)
            buffer_append(&built, text->text.data, text->text.length);
        add_built(folder, &set, &built);
    }
    return set;
}

static struct constants fold_binary(struct folder *folder, struct node *node)
{
    struct node *right_node = node->child->next;
    const char *symbol = node->child->last[1].word;

    if (!strchr("+%*", *symbol) || symbol[1] == '*')
        return unknown;
    struct constants left = constants_of(folder, node->child);
    struct constants set = {.is_open = left.is_open};
    if (*symbol == '%') {
        for (const struct constant *text = left.first; text; text = text->next)
            constants_merge(folder, &set,
                            text->kind == CONSTANT_TEXT ? fill_percent(folder, text->text, right_node)
                                                        : unknown);
        return set;
    }
    struct constants right = constants_of(folder, right_node);
    if (!has_text(left) && !has_text(right))
        return unknown;
    if (*symbol == '+')
        return concatenate(folder, as_texts(folder, left), as_texts(folder, right));
    return has_text(left) ? repeat(folder, left, right_node) : repeat(folder, right, node->child);
}

struct slice {
    bool is_given[3];
    long parts[3]; /* start, stop, step */
};

static bool read_slice(struct folder *folder, struct node *node, struct slice *slice)
{
    const struct token *token = node->first;
    size_t index = 0;

    if (node->kind != NODE_SLICE) {
        *slice = (struct slice){.is_given = {true}};
        if (!fold_integer(folder, node, &slice->parts[0]))
            return false;
        slice->parts[1] = slice->parts[0] + 1;
        slice->is_given[1] = slice->parts[1] != 0;
        return true;
    }
    FOR_CHILDREN (part, node) {
        index += (size_t)(part->first - token);
        token = part->last + 1;
        if (index >= COUNT_OF(slice->parts) || !fold_integer(folder, part, &slice->parts[index]))
            return false;
        slice->is_given[index] = true;
    }
    return !slice->is_given[2] || slice->parts[2] != 0;
}

/* As PySlice_AdjustIndices does it. */
static long slice_end(const struct slice *slice, size_t index, long length, long step)
{
    long lowest = step < 0 ? -1 : 0;
    long highest = length + lowest;
    long value = slice->parts[index] + (slice->parts[index] < 0 ? length : 0);

    if (!slice->is_given[index])
        return (index == 0) == (step > 0) ? lowest : highest;
    return value < lowest ? lowest : value > highest ? highest : value;
}

static bool is_ascii(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isascii((unsigned char)text.data[i]))
            return false;
    return true;
}

static struct constants fold_subscript(struct folder *folder, struct node *node)
{
    struct constants texts = constants_of(folder, node->child);
    struct constants set = {.is_open = texts.is_open};
    struct slice slice = {0};

    if (!has_text(texts)) {
        set = constants_of_elements(folder, node->child);
        set.is_open = true;
        return set;
    }
    bool is_known = read_slice(folder, node->child->next, &slice);
    long step = slice.is_given[2] ? slice.parts[2] : 1;
    for (const struct constant *text = texts.first; text; text = text->next) {
        AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};
        long length = (long)text->text.length;

        if (!is_known || length > MAX_BUILT_BYTES || !is_ascii(text->text))
            buffer_append_string(&built, CONSTANT_GAP);
        else
            for (long at = slice_end(&slice, 0, length, step), stop = slice_end(&slice, 1, length, step);
                 step > 0 ? at < stop : at > stop; at += step)
                buffer_append(&built, text->text.data + at, 1);
        add_built(folder, &set, &built);
    }
    return set;
}

struct constants operations_fold(struct folder *folder, struct node *node)
{
    AUTO_BUFFER struct buffer number = {0};
    bool is_negative =
        node->kind == NODE_UNARY && token_is(node->first, "-") && node->child->kind == NODE_NUMBER;

    switch (is_negative ? NODE_NUMBER : node->kind) {
    case NODE_NUMBER:
        buffer_append_string(&number, is_negative ? "-" : "");
        literal_append_number(&number, folder->scopes->unit, node->last);
        return single(folder, CONSTANT_NUMBER, buffer_bytes(&number));
    case NODE_SINGLETON:
        return single(folder, CONSTANT_SINGLETON, bytes_of(node->first->word));
    case NODE_STRING:
    case NODE_STRINGS:
        return fold_string(folder, node);
    case NODE_BINARY:
    case NODE_AUGMENTED:
        return fold_binary(folder, node);
    case NODE_CALL:
        return fold_call(folder, node);
    case NODE_SUBSCRIPT:
        return fold_subscript(folder, node);
    default:
        return unknown;
    }
}

static void add_split(struct folder *folder, struct constants *set, const char *text, const char *separators)
{
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, separators);
        constants_add(folder, set, CONSTANT_TEXT, (struct bytes){text, length});
    }
}

struct constants operations_fold_elements(struct folder *folder, struct node *node)
{
    struct constants set = unknown;

    if (node->kind == NODE_BINARY || node->kind == NODE_AUGMENTED) {
        FOR_CHILDREN (operand, node)
            constants_merge(folder, &set, constants_of_elements(folder, operand));
    } else if (node->kind == NODE_CALL) {
        struct node *first = argument_find(folder->scopes->unit, node, 0, NULL).node;
        bool splits = node->child->kind == NODE_ATTRIBUTE && word_is(callee_word(node), "split");
        const struct constant *text = splits ? fold_one_text(folder, node->child->child) : NULL;
        const struct constant *separator = text ? fold_one_text(folder, first) : NULL;

        if (text)
            add_split(folder, &set, text->text.data, separator ? separator->text.data : " \t\n");
        else if (first && word_in(callee_word(node), element_keepers))
            constants_merge(folder, &set, constants_of_elements(folder, first));
    }
    return set;
}
