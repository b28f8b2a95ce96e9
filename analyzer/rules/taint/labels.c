#include "analyzer/rules/taint/labels.h"

#include <ctype.h>
#include <string.h>

enum {
    /* This also bounds the recursion. */
    MAX_WORDS = 256
};

enum connective {
    CONNECTIVE_OR,
    CONNECTIVE_AND,
    CONNECTIVE_NOT,
    CONNECTIVE_LABEL,
    CONNECTIVE_CONSTANT,
};

struct label_condition {
    enum connective connective;
    const struct label_condition *left;
    const struct label_condition *right;
    int label;
    bool constant;
};

struct condition_reader {
    struct texts *names;
    struct arena *arena;
    struct error *err;
    struct bytes word; /* empty at the end */
    size_t word_count;
};

int labels_add(struct texts *names, struct arena *arena, struct bytes name, struct error *err)
{
    for (size_t i = 0; i < names->count; i++)
        if (bytes_equal(bytes_of(names->items[i]), name))
            return (int)i;
    if (names->count == LABELS_MAX_COUNT)
        return error_set(err, "a rule may have at most %d labels", LABELS_MAX_COUNT);
    *ARENA_APPEND(arena, names) = arena_copy(arena, name).data;
    return (int)names->count - 1;
}

static bool is_in_label(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || !isascii((unsigned char)byte);
}

static void advance(struct condition_reader *reader)
{
    const char *start = reader->word.data + reader->word.length;
    size_t length = 0;

    start += strspn(start, " \t\r\n");
    while (is_in_label(start[length]))
        length++;
    reader->word = (struct bytes){start, length == 0 && *start ? 1 : length};
    reader->word_count++;
}

static bool is_at(const struct condition_reader *reader, const char *word)
{
    return bytes_equal(reader->word, bytes_of(word));
}

static bool take_word(struct condition_reader *reader, const char *word)
{
    bool found = is_at(reader, word);

    if (found)
        advance(reader);
    return found;
}

static const struct label_condition *keep(struct condition_reader *reader, struct label_condition condition)
{
    return memcpy(ARENA_NEW(reader->arena, struct label_condition), &condition, sizeof(condition));
}

static const struct label_condition *refuse(struct condition_reader *reader, const char *expected)
{
    if (reader->word.length == 0)
        error_format(reader->err, 0, "expected %s at the end", expected);
    else
        error_format(reader->err, 0, "expected %s at \"%.*s\"", expected, (int)reader->word.length,
                     reader->word.data);
    return NULL;
}

static const struct label_condition *read_joined(struct condition_reader *reader, enum connective connective);

static const struct label_condition *read_operand(struct condition_reader *reader)
{
    struct label_condition condition = {.connective = CONNECTIVE_CONSTANT, .constant = is_at(reader, "True")};

    if (reader->word_count > MAX_WORDS) {
        error_format(reader->err, 0, "it has more than %d words", MAX_WORDS);
        return NULL;
    }
    if (take_word(reader, "not")) {
        condition = (struct label_condition){.connective = CONNECTIVE_NOT, .left = read_operand(reader)};
        return condition.left ? keep(reader, condition) : NULL;
    }
    if (take_word(reader, "(")) {
        const struct label_condition *inside = read_joined(reader, CONNECTIVE_OR);

        return !inside || take_word(reader, ")") ? inside : refuse(reader, "\")\"");
    }
    if (take_word(reader, "True") || take_word(reader, "False"))
        return keep(reader, condition);
    if (!is_in_label(*reader->word.data) || is_at(reader, "and") || is_at(reader, "or"))
        return refuse(reader, "a label");
    condition.connective = CONNECTIVE_LABEL;
    condition.label = labels_add(reader->names, reader->arena, reader->word, reader->err);
    advance(reader);
    return condition.label < 0 ? NULL : keep(reader, condition);
}

static const struct label_condition *read_joined(struct condition_reader *reader, enum connective connective)
{
    bool is_or = connective == CONNECTIVE_OR;
    struct label_condition joined = {
        .connective = connective, .left = is_or ? read_joined(reader, CONNECTIVE_AND) : read_operand(reader)};

    if (!joined.left || !take_word(reader, is_or ? "or" : "and"))
        return joined.left;
    joined.right = read_joined(reader, connective);
    return joined.right ? keep(reader, joined) : NULL;
}

const struct label_condition *label_condition_parse(struct texts *names, struct arena *arena,
                                                    const char *text, struct error *err)
{
    struct condition_reader reader = {.names = names, .arena = arena, .err = err, .word = {text, 0}};

    advance(&reader);
    const struct label_condition *condition = read_joined(&reader, CONNECTIVE_OR);
    if (condition && reader.word.length > 0)
        condition = refuse(&reader, "\"and\" or \"or\"");
    if (!condition)
        error_format_prefix(err, "\"requires\" takes labels joined by and, or and not");
    return condition;
}

bool label_condition_holds(const struct label_condition *condition, label_set labels)
{
    if (!condition)
        return true;
    switch (condition->connective) {
    case CONNECTIVE_OR:
        return label_condition_holds(condition->left, labels) ||
               label_condition_holds(condition->right, labels);
    case CONNECTIVE_AND:
        return label_condition_holds(condition->left, labels) &&
               label_condition_holds(condition->right, labels);
    case CONNECTIVE_NOT:
        return !label_condition_holds(condition->left, labels);
    case CONNECTIVE_LABEL:
        return labels & label_bit(condition->label);
    default:
        return condition->constant;
    }
}

static label_set collect_wanted(const struct label_condition *condition, bool is_negated)
{
    if (!condition)
        return 0;
    if (condition->connective == CONNECTIVE_LABEL)
        return is_negated ? 0 : label_bit(condition->label);
    return collect_wanted(condition->left, is_negated != (condition->connective == CONNECTIVE_NOT)) |
           collect_wanted(condition->right, is_negated);
}

label_set label_condition_wants(const struct label_condition *condition)
{
    return collect_wanted(condition, false);
}
