#include "analyzer/bash/syntax/clauses.h"

#include <string.h>

#include "analyzer/bash/syntax/words.h"

static const char *const declaring_commands[] = {"declare", "typeset", "local", "export", "readonly",
                                                 "alias",   "eval",    "let",   NULL};
static const char *const binary_tests[] = {"=",   "==",  "!=",  "=~",  "-eq", "-ne", "-lt",
                                           "-le", "-gt", "-ge", "-nt", "-ot", "-ef", NULL};

bool shell_word_is_in(const struct shell_word *word, const char *const *spellings)
{
    for (; *spellings; spellings++)
        if (bytes_equal(shell_word_spelling(word), bytes_of(*spellings)))
            return true;
    return false;
}

static int add_word(struct shell_reader *reader, struct shell_command *command, enum word_place place)
{
    struct shell_word *word;

    shell_skip_blanks(reader);
    if (shell_read_word(reader, place, &word) < 0)
        return -1;
    struct shell_words *list =
        word->is_assignment && place == WORD_PREFIX ? &command->assignments : &command->words;
    *ARENA_APPEND(reader->arena, list) = word;
    command->range.end = word->range.end;
    return 0;
}

static const struct shell_word *last_word(const struct shell_command *command)
{
    return command->words.items[command->words.count - 1];
}

/* A pattern may say { ... } for { ...; }. */
static bool ends_ellipsis(struct shell_reader *reader, const struct shell_command *command)
{
    return reader->is_pattern && command->words.count == 1 &&
           shell_word_is_in(last_word(command), WORDS("...")) &&
           (shell_is_next(reader, "}") || shell_is_next(reader, "done") || shell_is_next(reader, "fi"));
}

int shell_read_simple(struct shell_reader *reader, struct shell_command *command,
                      struct pending_documents *pending)
{
    enum word_place place = WORD_PREFIX;
    bool follows_redirect = false;

    for (;;) {
        shell_skip_blanks(reader);

        int found = shell_read_redirect(reader, command, pending);
        if (found < 0)
            return -1;
        follows_redirect = follows_redirect || (found && command->assignments.count > 0);
        if (found)
            continue;
        if (!shell_is_at_word(reader) || ends_ellipsis(reader, command))
            return 0;
        if (add_word(reader, command, place) < 0)
            return -1;
        if (place != WORD_PREFIX)
            continue;

        const struct shell_word *word = command->words.count > 0
                                            ? last_word(command)
                                            : command->assignments.items[command->assignments.count - 1];
        /* There bash ends a subscript at a blank or an operator, and elsewhere it does not. */
        if (follows_redirect && word->parts.count > 1 && word->parts.items[1].kind == PART_SUBSCRIPT)
            return shell_error(reader, word->range.start, "put the redirection after this word");
        if (command->words.count > 0)
            place = shell_word_is_in(word, declaring_commands) ? WORD_DECLARATION : WORD_ARGUMENT;
    }
}

static bool is_at_test_operand(struct shell_reader *reader)
{
    shell_skip_blanks(reader);

    size_t start = reader->at;
    bool is_end = shell_accept_word(reader, "]]");
    reader->at = start;
    return !is_end && shell_is_at_word(reader);
}

static bool is_unary_test(const struct shell_word *word)
{
    struct bytes spelling = shell_word_spelling(word);

    return spelling.length == 2 && spelling.data[0] == '-' &&
           strchr("abcdefghknoprstuvwxzGLNORS", spelling.data[1]);
}

static int add_test_operand(struct shell_reader *reader, struct shell_command *command)
{
    return is_at_test_operand(reader) ? add_word(reader, command, WORD_ARGUMENT) : shell_unexpected(reader);
}

/* One word, or an operator with its operands. */
static int read_comparison(struct shell_reader *reader, struct shell_command *command)
{
    if (add_test_operand(reader, command) < 0)
        return -1;
    if (is_unary_test(last_word(command)))
        return add_test_operand(reader, command);
    if (!is_at_test_operand(reader))
        return shell_accept(reader, "<") || shell_accept(reader, ">") ? add_test_operand(reader, command) : 0;
    if (add_word(reader, command, WORD_ARGUMENT) < 0)
        return -1;
    if (!shell_word_is_in(last_word(command), binary_tests))
        return shell_error(reader, last_word(command)->range.start,
                           "expected an operator, such as == or -eq");
    if (shell_word_is_in(last_word(command), WORDS("=~")))
        return add_word(reader, command, WORD_REGEX);
    return add_test_operand(reader, command);
}

int shell_read_test(struct shell_reader *reader, struct shell_command *command,
                    struct pending_documents *pending)
{
    size_t depth = 0;
    bool needs_term = true;

    while (shell_skip_lines(reader, pending) == 0) {
        if (needs_term && shell_accept(reader, "(")) {
            depth++;
        } else if (needs_term) {
            needs_term = shell_accept_word(reader, "!");
            if (!needs_term && read_comparison(reader, command) < 0)
                return -1;
        } else if (depth > 0 && shell_accept(reader, ")")) {
            depth--;
        } else if (shell_accept(reader, "&&") || shell_accept(reader, "||")) {
            needs_term = true;
        } else {
            return depth == 0 && shell_accept_word(reader, "]]") ? 0 : shell_unexpected(reader);
        }
    }
    return -1;
}

static int read_counting_head(struct shell_reader *reader, struct shell_command *command)
{
    struct shell_word *word;

    command->kind = SHELL_COUNTING_FOR;
    if (shell_read_arithmetic(reader, &word) < 0)
        return -1;
    if (!word)
        return shell_error(reader, reader->at, "the closing )) of this is missing");
    *ARENA_APPEND(reader->arena, &command->words) = word;
    return 0;
}

int shell_read_for_head(struct shell_reader *reader, struct shell_command *command,
                        struct pending_documents *pending)
{
    shell_skip_blanks(reader);
    if (shell_accept_extension(reader, "((")) {
        if (read_counting_head(reader, command) < 0)
            return -1;
    } else {
        if (add_word(reader, command, WORD_ARGUMENT) < 0 || shell_skip_lines(reader, pending) < 0)
            return -1;
        command->has_values = shell_accept_word(reader, "in");
    }
    for (shell_skip_blanks(reader); command->has_values && shell_is_at_word(reader);
         shell_skip_blanks(reader))
        if (add_word(reader, command, WORD_ARGUMENT) < 0)
            return -1;
    shell_accept(reader, ";");
    return shell_skip_lines(reader, pending);
}

int shell_read_case_head(struct shell_reader *reader, struct shell_command *command,
                         struct pending_documents *pending)
{
    if (add_word(reader, command, WORD_ARGUMENT) < 0 || shell_skip_lines(reader, pending) < 0)
        return -1;
    return shell_accept_word(reader, "in") ? 0 : shell_unexpected(reader);
}

int shell_read_case_patterns(struct shell_reader *reader, struct shell_command *command)
{
    shell_accept(reader, "(");
    do {
        if (add_word(reader, command, WORD_ARGUMENT) < 0)
            return -1;
        shell_skip_blanks(reader);
    } while (shell_accept(reader, "|"));
    return shell_accept(reader, ")") ? 0 : shell_unexpected(reader);
}
