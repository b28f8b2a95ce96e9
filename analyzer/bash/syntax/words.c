#include "analyzer/bash/syntax/words.h"

#include <ctype.h>
#include <string.h>

#define SPECIAL_PARAMETERS "@*#?-$!"

/* What the text around a part makes of quotes and backslashes. */
enum quoting {
    QUOTING_NONE,
    QUOTING_DOUBLE,
    QUOTING_DOCUMENT, /* as double quotes, but a double quote is plain text */
    QUOTING_WEAK,     /* in arithmetic, or in a ${...} within quotes: quotes pair up, but stop nothing */
};

static int read_part(struct shell_reader *reader, struct shell_word *word, enum quoting quoting);

static struct shell_word *new_word(struct shell_reader *reader)
{
    struct shell_word *word = ARENA_NEW(reader->arena, struct shell_word);

    shell_peek(reader);
    reader->work->done += SHELL_ITEM_WORK;
    *word = (struct shell_word){.text = reader->text, .range = span_between(reader->at, reader->at)};
    return word;
}

static int add_part(struct shell_reader *reader, struct shell_word *word, struct shell_part part)
{
    struct shell_part *last = word->parts.count ? &word->parts.items[word->parts.count - 1] : NULL;

    word->range.end = (uint32_t)reader->at;
    if (last && last->kind == PART_TEXT && part.kind == PART_TEXT && last->is_quoted == part.is_quoted &&
        last->range.end == part.range.start) {
        last->range.end = part.range.end;
        reader->work->done += part.range.end - part.range.start;
        return 0;
    }
    *ARENA_APPEND(reader->arena, &word->parts) = part;
    return shell_spend(reader->work, SHELL_ITEM_WORK) ? 0 : -1;
}

/* The text from `start` to the reader's place. */
static int add_text(struct shell_reader *reader, struct shell_word *word, size_t start, bool is_quoted)
{
    return add_part(reader, word,
                    (struct shell_part){PART_TEXT, is_quoted, .range = span_between(start, reader->at)});
}

static int never_closed(struct shell_reader *reader, size_t offset, const char *opening)
{
    return shell_error(reader, offset, "this %s is never closed", opening);
}

/* After an opening quote, in which only a backslash may be special. */
static int read_raw(struct shell_reader *reader, struct shell_word *word, struct shell_part part)
{
    const char *text = reader->text->data;
    size_t start = reader->at;
    char quote = text[start - 1];
    bool has_escapes = part.kind == PART_ESCAPED || part.kind == PART_BACKTICKS;

    while (reader->at < reader->end && text[reader->at] != quote)
        reader->at += has_escapes && text[reader->at] == '\\' ? 2 : 1;
    reader->work->done += reader->at - start;
    if (reader->at >= reader->end)
        return never_closed(reader, start - 1, quote == '`' ? "backtick" : "single quote");
    part.range = span_between(start, reader->at++);
    return add_part(reader, word, part);
}

static int read_double_quoted(struct shell_reader *reader, struct shell_word *word)
{
    size_t start = reader->at;

    if (add_text(reader, word, start, true) < 0)
        return -1;
    while (!shell_accept(reader, "\"")) {
        if (!shell_peek(reader))
            return never_closed(reader, start - 1, "double quote");
        if (read_part(reader, word, QUOTING_DOUBLE) < 0)
            return -1;
    }
    word->range.end = (uint32_t)reader->at;
    return 0;
}

/* Up to the closing bracket that pairs with one already read, or to one of `stops`. Reads neither. */
static int read_until(struct shell_reader *reader, struct shell_word *word, const char *brackets,
                      const char *stops, enum quoting quoting)
{
    size_t start = reader->at;
    size_t depth = 0;

    for (char next; (next = shell_peek(reader)) != brackets[1] || depth > 0;) {
        if (!next)
            return shell_error(reader, start - 1, "the closing %c of this is missing", brackets[1]);
        if (strchr(stops, next))
            break;
        depth += next == brackets[0];
        depth -= next == brackets[1];
        if (read_part(reader, word, quoting) < 0)
            return -1;
    }
    return 0;
}

int shell_read_arithmetic(struct shell_reader *reader, struct shell_word **word)
{
    size_t start = reader->at;

    *word = new_word(reader);
    if (read_until(reader, *word, "()", "", QUOTING_WEAK) < 0)
        return -1;

    size_t end = reader->at;
    if (!shell_accept(reader, "))"))
        *word = NULL;
    else if (reader->at > end + strlen("))"))
        return shell_error(reader, end, "write these two parentheses side by side");
    reader->at = *word ? reader->at : start;
    return 0;
}

/* After the opening bracket. */
static int read_brackets(struct shell_reader *reader, struct shell_word *word, struct shell_part part)
{
    part.inner = new_word(reader);
    if (read_until(reader, part.inner, "[]", "", QUOTING_WEAK) < 0)
        return -1;
    part.range.end = (uint32_t)++reader->at;
    return add_part(reader, word, part);
}

/* For $((a) | b). Bash finds its end by counting parentheses, even in a comment or a here-document. */
static int read_starting_subshell(struct shell_reader *reader, struct shell_part *part)
{
    size_t start = reader->at;

    if (read_until(reader, new_word(reader), "()", "", QUOTING_WEAK) < 0)
        return -1;

    size_t end = reader->at + 1;
    reader->at = start;
    if (reader->read_commands(reader, &part->commands) < 0)
        return -1;
    return reader->at == end ? 0 : shell_error(reader, part->range.start, "put a space after this $(");
}

/* After the opening parenthesis. */
static int read_substitution(struct shell_reader *reader, struct shell_word *word, struct shell_part part)
{
    size_t start = reader->at;
    bool is_doubled = shell_accept(reader, "(");

    if (is_doubled && part.kind == PART_OUTPUT && shell_read_arithmetic(reader, &part.inner) < 0)
        return -1;
    if (part.inner) {
        part.kind = PART_ARITHMETIC;
    } else {
        reader->at = start;
        if ((is_doubled ? read_starting_subshell(reader, &part)
                        : reader->read_commands(reader, &part.commands)) < 0)
            return -1;
    }
    part.range.end = (uint32_t)reader->at;
    return add_part(reader, word, part);
}

/* Empty if there is none. */
static const char *read_parameter_name(struct shell_reader *reader, bool has_braces)
{
    char first = shell_peek(reader);
    bool is_digit = isdigit((unsigned char)first);

    if (!first || !(strchr(SPECIAL_PARAMETERS, first) || (is_digit && !has_braces)))
        return shell_read_name(reader, is_digit);

    size_t start = reader->at++;
    /* In ${$(...)} the $ starts a substitution, although bash then refuses the whole. */
    if (has_braces && first == '$' && strchr("({['\"", shell_peek(reader))) {
        reader->at = start;
        return "";
    }
    return arena_copy(reader->arena, (struct bytes){&first, 1}).data;
}

/* What follows the name, up to the closing brace. */
static int read_operation(struct shell_reader *reader, struct shell_parameter *parameter,
                          enum quoting quoting)
{
    char first = shell_peek(reader);

    if (first && strchr(":-=+?#%/^,@*~", first)) {
        parameter->operation[0] = first;
        reader->at++;

        char second = shell_peek(reader);
        if (second && ((first == ':' && strchr("-=+?", second)) || (first == '@' && second == 'P'))) {
            parameter->operation[1] = second;
            reader->at++;
        }
    }
    bool is_offset = first == ':' && !parameter->operation[1];
    parameter->operand = new_word(reader);
    return read_until(reader, parameter->operand, (const char[]){'\0', '}'}, "",
                      quoting == QUOTING_NONE && !is_offset ? QUOTING_NONE : QUOTING_WEAK);
}

/* After the opening brace. */
static int read_braced(struct shell_reader *reader, struct shell_parameter *parameter, enum quoting quoting)
{
    size_t start = reader->at;

    parameter->has_braces = true;
    if (!shell_is_next(reader, "#}") && !shell_is_next(reader, "!}") &&
        (shell_accept(reader, "#") || shell_accept(reader, "!")))
        parameter->prefix = reader->text->data[reader->at - 1];
    parameter->name = read_parameter_name(reader, true);
    if (shell_accept(reader, "[")) {
        parameter->subscript = new_word(reader);
        if (read_until(reader, parameter->subscript, "[]", "}", QUOTING_WEAK) < 0)
            return -1;
        /* Bash's parser ends the expansion at that brace, and its expander reads on to the bracket. */
        if (!shell_accept(reader, "]"))
            parameter->name = "";
    }
    if (!shell_peek(reader))
        return never_closed(reader, start - strlen("${"), "${");
    if (shell_peek(reader) != '}' && read_operation(reader, parameter, quoting) < 0)
        return -1;
    reader->at++;
    return 0;
}

/* After the $. */
static int read_expansion(struct shell_reader *reader, struct shell_word *word, enum quoting quoting)
{
    size_t start = reader->at - 1;
    struct shell_part part = {PART_OUTPUT, quoting != QUOTING_NONE, .range.start = (uint32_t)start};
    bool pairs_quotes = quoting == QUOTING_NONE || quoting == QUOTING_WEAK;

    if (shell_accept(reader, "("))
        return read_substitution(reader, word, part);
    part.kind = PART_ARITHMETIC;
    if (shell_accept_extension(reader, "["))
        return read_brackets(reader, word, part);
    if (pairs_quotes && shell_accept_extension(reader, "'"))
        return read_raw(
            reader, word,
            (struct shell_part){PART_ESCAPED, .is_quoted = true, .is_weak = quoting == QUOTING_WEAK});
    if (pairs_quotes && shell_accept_extension(reader, "\""))
        return read_double_quoted(reader, word);

    part.kind = PART_PARAMETER;
    part.parameter = ARENA_NEW(reader->arena, struct shell_parameter);
    if (shell_accept(reader, "{")) {
        if (read_braced(reader, part.parameter, quoting) < 0)
            return -1;
    } else if (!*(part.parameter->name = read_parameter_name(reader, false))) {
        reader->at = start + 1;
        return add_text(reader, word, start, part.is_quoted);
    }
    part.range.end = (uint32_t)reader->at;
    return add_part(reader, word, part);
}

/* After the backslash, which is not the last byte. */
static int read_escaped(struct shell_reader *reader, struct shell_word *word, enum quoting quoting)
{
    const char *escapable = quoting == QUOTING_DOCUMENT ? "$`\\" : "$`\\\"";
    size_t start = reader->at;

    reader->at++;
    bool is_dropped = quoting == QUOTING_NONE || strchr(escapable, reader->text->data[start]);
    return add_text(reader, word, is_dropped ? start : start - 1, true);
}

static int read_special(struct shell_reader *reader, struct shell_word *word, enum quoting quoting)
{
    size_t start = reader->at;
    char first = reader->text->data[reader->at++];
    bool is_quoted = quoting != QUOTING_NONE;
    bool is_weak = quoting == QUOTING_WEAK;

    if (first == '$')
        return read_expansion(reader, word, quoting);
    if (first == '\\')
        return read_escaped(reader, word, quoting);
    if (first == '`')
        return read_raw(
            reader, word,
            (struct shell_part){PART_BACKTICKS, is_quoted, .drops_escape = quoting == QUOTING_DOUBLE});
    if (first == '"' && (!is_quoted || is_weak))
        return read_double_quoted(reader, word);
    if (first == '\'' && is_weak && !reader->is_posix) {
        reader->uses_extensions = reader->has_weak_quotes = true;
        return read_raw(reader, word,
                        (struct shell_part){PART_WEAK_QUOTES, .is_quoted = true, .is_weak = true});
    }
    if (first == '\'' && !is_quoted)
        return read_raw(reader, word, (struct shell_part){PART_TEXT, .is_quoted = true});
    if (strchr("<>", first) && !is_quoted && shell_accept_extension(reader, "("))
        return read_substitution(reader, word,
                                 (struct shell_part){first == '<' ? PART_READ_PIPE : PART_WRITE_PIPE,
                                                     .range.start = (uint32_t)start});
    reader->at = start + 1;
    if (strchr("{,}", first) && !is_quoted && !reader->is_posix) {
        reader->uses_extensions = true;
        return add_part(reader, word,
                        (struct shell_part){PART_BRACE, .range = span_between(start, reader->at)});
    }
    return add_text(reader, word, start, is_quoted);
}

/* Reads at least one byte. The caller has peeked at it. */
static int read_part(struct shell_reader *reader, struct shell_word *word, enum quoting quoting)
{
    size_t start = reader->at;

    if (!strchr("$\\`\"'<>{,}", reader->text->data[reader->at])) {
        reader->at++;
        return add_text(reader, word, start, quoting != QUOTING_NONE);
    }
    if (!shell_reader_enter(reader))
        return -1;
    int result = read_special(reader, word, quoting);
    shell_leave(reader->work);
    return result;
}

/* The (...) of an extended glob or a regular expression, in which blanks and operators are plain text. */
static int read_group(struct shell_reader *reader, struct shell_word *word)
{
    if (read_part(reader, word, QUOTING_NONE) < 0 || read_until(reader, word, "()", "", QUOTING_NONE) < 0)
        return -1;
    return read_part(reader, word, QUOTING_NONE);
}

/* Empty parentheses define a function, whatever its name ends in. */
static bool is_at_extended_glob(struct shell_reader *reader, const struct shell_word *word)
{
    const struct shell_part *last = word->parts.count ? &word->parts.items[word->parts.count - 1] : NULL;
    size_t start = reader->at;

    if (reader->is_posix || !last || last->kind != PART_TEXT || last->is_quoted ||
        !strchr("?*+@!", reader->text->data[last->range.end - 1]))
        return false;
    reader->at++;
    shell_skip_blanks(reader);

    bool is_empty = shell_peek(reader) == ')';
    reader->at = start;
    return !is_empty;
}

/* After the opening parenthesis. */
static int read_elements(struct shell_reader *reader, struct shell_word *word)
{
    struct shell_part part = {PART_ARRAY, .range.start = (uint32_t)reader->at - 1};

    for (struct shell_word **last = &part.inner;; last = &(*last)->next) {
        do
            shell_skip_blanks(reader);
        while (shell_accept(reader, "\n"));
        if (shell_accept(reader, ")"))
            break;
        if (!shell_peek(reader))
            return never_closed(reader, part.range.start, "parenthesis");
        if (shell_read_word(reader, WORD_ELEMENT, last) < 0)
            return -1;
    }
    part.range.end = (uint32_t)reader->at;
    return add_part(reader, word, part);
}

/* Adds the text from `start` to the reader's place, without its line continuations. */
static int add_joined(struct shell_reader *reader, struct shell_word *word, size_t start)
{
    size_t end = reader->at;

    for (reader->at = start; shell_peek(reader) && reader->at < end;)
        if (read_part(reader, word, QUOTING_NONE) < 0)
            return -1;
    return 0;
}

/* As in the pattern $NAME=$VALUE. */
static bool is_at_assigned_metavariable(const struct shell_reader *reader)
{
    struct shell_reader ahead = *reader;

    return shell_accept(&ahead, "$") && *shell_read_name(&ahead, false) && shell_peek(&ahead) == '=';
}

/* As much of NAME[SUBSCRIPT]=(ELEMENTS) as there is. */
static int read_assignment(struct shell_reader *reader, struct shell_word *word, enum word_place place)
{
    size_t start = reader->at;

    if (reader->is_pattern && place == WORD_PREFIX && is_at_assigned_metavariable(reader)) {
        word->is_assignment = true;
        return 0;
    }
    if (place != WORD_ELEMENT &&
        (isdigit((unsigned char)shell_peek(reader)) || !*shell_read_name(reader, false)))
        return 0;
    if (add_joined(reader, word, start) < 0)
        return -1;
    start = reader->at;
    if (place != WORD_DECLARATION && shell_accept_extension(reader, "[") &&
        read_brackets(reader, word, (struct shell_part){PART_SUBSCRIPT, .range.start = (uint32_t)start}) < 0)
        return -1;
    start = reader->at;
    if (place == WORD_ELEMENT || (!shell_accept(reader, "=") && !shell_accept_extension(reader, "+=")))
        return 0;
    word->is_assignment = true;
    if (add_joined(reader, word, start) < 0)
        return -1;
    return shell_accept_extension(reader, "(") ? read_elements(reader, word) : 0;
}

int shell_read_word(struct shell_reader *reader, enum word_place place, struct shell_word **word)
{
    *word = new_word(reader);
    if (place != WORD_ARGUMENT && place != WORD_REGEX && read_assignment(reader, *word, place) < 0)
        return -1;
    for (int result = 0; result == 0;) {
        char next = shell_peek(reader);

        if (next == '(' && (place == WORD_REGEX || is_at_extended_glob(reader, *word)))
            result = read_group(reader, *word);
        else if (shell_is_at_word(reader) || (next == '|' && place == WORD_REGEX))
            result = read_part(reader, *word, QUOTING_NONE);
        else
            return (*word)->parts.count > 0 ? 0 : shell_unexpected(reader);
    }
    return -1;
}

int shell_read_document(struct shell_reader *reader, struct shell_word **word)
{
    *word = new_word(reader);
    while (shell_peek(reader))
        if (read_part(reader, *word, QUOTING_DOCUMENT) < 0)
            return -1;
    return 0;
}
