#include "analyzer/bash/syntax/reader.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_QUOTED = 40
};

void shell_reader_set_error(struct shell_reader *reader, size_t offset, const char *format, ...)
{
    va_list arguments;

    reader->error_offset = offset;
    va_start(arguments, format);
    vsnprintf(reader->error.message, sizeof(reader->error.message), format, arguments);
    va_end(arguments);
}

int shell_unexpected(struct shell_reader *reader)
{
    char next = shell_peek(reader);

    if (!next || next == '\n')
        return shell_error(reader, reader->at, "unexpected end of the %s", next ? "line" : "text");

    const char *rest = reader->text->data + reader->at;
    size_t length = strchr(SHELL_DELIMITERS, next) ? 1 + (rest[1] == next) : strcspn(rest, SHELL_DELIMITERS);
    return shell_error(reader, reader->at, "unexpected \"%.*s\"", (int)MIN(length, MAX_QUOTED), rest);
}

char shell_peek(struct shell_reader *reader)
{
    const char *text = reader->text->data;

    while (reader->at + 1 < reader->end && text[reader->at] == '\\' && text[reader->at + 1] == '\n') {
        reader->at += 2;
        reader->work->done++; /* a look ahead may pass it many times */
    }
    /* Bash adds a line end to a script or a here-string. */
    if (reader->at + 1 == reader->end && text[reader->at] == '\\')
        reader->at++;
    return (char)(reader->at < reader->end ? text[reader->at] : '\0');
}

bool shell_accept(struct shell_reader *reader, const char *text)
{
    if (shell_peek(reader) != *text)
        return false;
    for (size_t start = reader->at; *text; text++, reader->at++) {
        if (shell_peek(reader) != *text) {
            reader->at = start;
            return false;
        }
    }
    return true;
}

bool shell_accept_word(struct shell_reader *reader, const char *word)
{
    size_t start = reader->at;

    if (!shell_accept(reader, word))
        return false;
    if (!shell_is_at_word(reader))
        return true;
    reader->at = start;
    return false;
}

bool shell_accept_extension(struct shell_reader *reader, const char *text)
{
    if (reader->is_posix || !shell_accept(reader, text))
        return false;
    reader->uses_extensions = true;
    return true;
}

bool shell_is_next(struct shell_reader *reader, const char *text)
{
    shell_peek(reader);

    size_t start = reader->at;
    bool is_next = shell_accept(reader, text);
    reader->at = start;
    return is_next;
}

static bool is_in_name(char byte, bool only_digits)
{
    return isdigit((unsigned char)byte) || (!only_digits && (isalpha((unsigned char)byte) || byte == '_'));
}

const char *shell_read_name(struct shell_reader *reader, bool only_digits)
{
    size_t start = reader->at;
    size_t length = 0;

    for (; is_in_name(shell_peek(reader), only_digits); reader->at++)
        length++;
    if (length == 0)
        return "";

    char *name = arena_allocate(reader->arena, length + 1);
    reader->at = start;
    for (size_t i = 0; i < length; i++, reader->at++)
        name[i] = shell_peek(reader);
    return name;
}

void shell_skip_blanks(struct shell_reader *reader)
{
    while (shell_peek(reader) == ' ' || shell_peek(reader) == '\t')
        reader->at++;
    if (shell_peek(reader) == '#')
        for (; reader->at < reader->end && reader->text->data[reader->at] != '\n'; reader->at++)
            reader->work->done++;
}

bool shell_is_at_word(struct shell_reader *reader)
{
    return !strchr(SHELL_DELIMITERS, shell_peek(reader)) ||
           (!reader->is_posix && (shell_is_next(reader, "<(") || shell_is_next(reader, ">(")));
}

bool shell_reader_enter(struct shell_reader *reader)
{
    return shell_enter(reader->work,
                       placed_text_locate(reader->text, span_between(reader->at, reader->at)).start);
}
