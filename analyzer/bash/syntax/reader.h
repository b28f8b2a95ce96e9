/* A place in shell text. Bash drops a backslash and a line end almost anywhere, so these functions do too. */
#pragma once

#include "analyzer/bash/syntax/tree.h"
#include "analyzer/bash/syntax/work.h"

#define SHELL_DELIMITERS " \t\n;&|()<>"

struct shell_grammar;

/* The caller sets the first group of members. The text holds no NUL. */
struct shell_reader {
    struct shell_work *work;
    struct arena *arena;
    struct shell_grammar *grammar;
    const struct placed_text *text;
    size_t end;
    bool is_posix; /* read it as dash does, without bash's extensions */
    bool is_pattern;

    size_t at;
    /* Reads the commands of a substitution, and its closing parenthesis. It lets words call back up. */
    int (*read_commands)(struct shell_reader *reader, struct shell_command **first);
    bool uses_extensions;
    bool has_weak_quotes;   /* dash pairs up some of those, and not others */
    size_t complete_length; /* of the lines that a shell would have run by now */
    size_t error_offset;
    struct error error;
};

/* Records a syntax error at that offset of the reader's text. */
void shell_reader_set_error(struct shell_reader *reader, size_t offset, const char *format, ...)
    PRINTF_LIKE(3);
#define shell_error(reader, ...) (shell_reader_set_error(reader, __VA_ARGS__), error_result())
/* The error for whatever comes next. */
int shell_unexpected(struct shell_reader *reader);

/* The next byte, or NUL at the end. */
char shell_peek(struct shell_reader *reader);
/* Each moves past the text if that comes next. */
bool shell_accept(struct shell_reader *reader, const char *text);
/* Only where it is a whole word. */
bool shell_accept_word(struct shell_reader *reader, const char *word);
/* Only where bash's extensions are read. */
bool shell_accept_extension(struct shell_reader *reader, const char *text);
bool shell_is_next(struct shell_reader *reader, const char *text);
/* Letters, digits and _, or only digits. It may be empty. */
const char *shell_read_name(struct shell_reader *reader, bool only_digits);
/* And a comment, but not the end of its line. */
void shell_skip_blanks(struct shell_reader *reader);
bool shell_is_at_word(struct shell_reader *reader);
/* As shell_enter, at the reader's place. */
bool shell_reader_enter(struct shell_reader *reader);
