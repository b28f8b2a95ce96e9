#include "analyzer/bash/syntax/redirects.h"

#include <ctype.h>

#include "analyzer/bash/syntax/escapes.h"
#include "analyzer/bash/syntax/words.h"
#include "analyzer/compare.h"

/* Each before those that it starts with. */
static const struct redirect_operator {
    const char *text;
    const char *descriptor;
    enum shell_redirect_kind kind;
    bool is_extension;
} operators[] = {
    {"<<<", "0", REDIRECT_STRING, true},     {"<<-", "0", REDIRECT_DOCUMENT, false},
    {"<<", "0", REDIRECT_DOCUMENT, false},   {"<&", "0", REDIRECT_COPY_IN, false},
    {"<>", "0", REDIRECT_READ_WRITE, false}, {"<", "0", REDIRECT_READ, false},
    {">>", "1", REDIRECT_WRITE, false},      {">&", "1", REDIRECT_COPY_OUT, false},
    {">|", "1", REDIRECT_WRITE, false},      {">", "1", REDIRECT_WRITE, false},
    {"&>>", "1", REDIRECT_WRITE_ALL, true},  {"&>", "1", REDIRECT_WRITE_ALL, true},
};

/* The 2 of 2>, or the name of {name}>. Empty if there is none; then the reader has not moved. */
static const char *read_descriptor(struct shell_reader *reader)
{
    size_t start = reader->at;
    bool is_named = shell_accept_extension(reader, "{");
    bool starts_with_digit = isdigit((unsigned char)shell_peek(reader));
    const char *name = shell_read_name(reader, !is_named);
    bool is_long = is_named || strlen(name) > 1;

    if (*name && (!is_named || (!starts_with_digit && shell_accept(reader, "}"))) &&
        (shell_peek(reader) == '<' || shell_peek(reader) == '>') && !shell_is_at_word(reader) &&
        !(is_long && reader->is_posix)) {
        reader->uses_extensions = reader->uses_extensions || is_long;
        while (name[0] == '0' && name[1])
            name++;
        return name;
    }
    reader->at = start;
    return "";
}

static const struct redirect_operator *read_operator(struct shell_reader *reader)
{
    if (shell_is_at_word(reader))
        return NULL;
    for (const struct redirect_operator *each = operators; each < operators + COUNT_OF(operators); each++)
        if ((each->is_extension ? shell_accept_extension : shell_accept)(reader, each->text))
            return each;
    return NULL;
}

/* Bash takes the - of >&- for a word of its own, whatever follows it. */
static int read_target(struct shell_reader *reader, struct shell_redirect *redirect)
{
    size_t end = reader->end;

    shell_skip_blanks(reader);
    if ((redirect->kind == REDIRECT_COPY_IN || redirect->kind == REDIRECT_COPY_OUT) &&
        shell_peek(reader) == '-')
        reader->end = reader->at + 1;

    int result = shell_read_word(reader, WORD_ARGUMENT, &redirect->target);
    reader->end = end;
    return result;
}

int shell_read_redirect(struct shell_reader *reader, struct shell_command *command,
                        struct pending_documents *pending)
{
    const char *descriptor = read_descriptor(reader);
    const struct redirect_operator *found = read_operator(reader);

    if (!found)
        return 0;

    struct shell_redirect *redirect = ARENA_NEW(reader->arena, struct shell_redirect);
    *redirect = (struct shell_redirect){found->kind, *descriptor ? descriptor : found->descriptor,
                                        .strips_tabs = string_is(found->text, "<<-")};
    if (read_target(reader, redirect) < 0)
        return -1;
    *ARENA_APPEND(reader->arena, &command->redirects) = redirect;
    command->range.end = redirect->target->range.end;
    if (found->kind == REDIRECT_DOCUMENT)
        *ARENA_APPEND(reader->arena, &pending->list) = redirect;
    return 1;
}

/*
 * Its quotes are removed, and nothing is expanded. Versions of bash rewrite a substitution there in different
 * ways, and so would end the body at different lines.
 */
static int find_delimiter(struct shell_reader *reader, struct shell_redirect *redirect,
                          struct placed_text *out)
{
    FOR_EACH (part, redirect->target->parts) {
        struct bytes spelling = shell_text_in(reader->text, part->range);
        bool is_text = part->kind == PART_TEXT || part->kind == PART_BRACE;
        bool is_variable = part->kind == PART_PARAMETER && !part->parameter->operand &&
                           !part->parameter->subscript && !memchr(spelling.data, '\\', spelling.length);

        redirect->is_literal = redirect->is_literal || part->is_quoted;
        if (part->kind == PART_ESCAPED)
            shell_unescape(reader->arena, out, reader->text, part->range, ESCAPES_QUOTED);
        else if (is_text || is_variable)
            placed_text_copy(reader->arena, out, reader->text, part->range);
        else
            return shell_error(reader, part->range.start, "end this here-document with a plain word");
    }
    if (placed_text_has_gap(out) || strpbrk(placed_text_bytes(out).data, "\n\x7f"))
        return shell_error(reader, redirect->target->range.start, "end this here-document with a plain word");
    return 0;
}

/* Where the line ends. Unless the body is literal, a backslash joins the next line to it. */
static size_t find_line_end(const struct shell_reader *reader, bool is_literal)
{
    const char *text = reader->text->data;
    size_t at = reader->at;

    while (at < reader->end && text[at] != '\n')
        at += !is_literal && text[at] == '\\' && at + 1 < reader->end ? 2 : 1;
    return at;
}

static char peek_in_body(struct shell_reader *reader, bool is_literal)
{
    if (!is_literal)
        return shell_peek(reader);
    return (char)(reader->at < reader->end ? reader->text->data[reader->at] : '\0');
}

/* Moves past the delimiter if it ends the body here. In a substitution, a parenthesis may follow it. */
static bool accept_delimiter(struct shell_reader *reader, const struct pending_documents *pending,
                             bool is_literal, struct bytes delimiter, size_t line_end)
{
    size_t start = reader->at;
    size_t same = 0;

    for (; same < delimiter.length && peek_in_body(reader, is_literal) == delimiter.data[same]; same++)
        reader->at++;
    peek_in_body(reader, is_literal);
    /* Only bash looks for the delimiter in lines that are joined. */
    bool is_joined = reader->at - start > same;
    if (same == delimiter.length && reader->at >= line_end && !(is_joined && reader->is_posix)) {
        reader->uses_extensions = reader->uses_extensions || is_joined;
        reader->at = line_end + (line_end < reader->end);
        return true;
    }
    if (same == delimiter.length && pending->is_in_substitution && !reader->is_posix &&
        memchr(reader->text->data + reader->at, ')', line_end - reader->at)) {
        reader->uses_extensions = true;
        return true;
    }
    reader->at = start;
    return false;
}

/* As in bash, the end of the text ends a body too. */
static int read_body(struct shell_reader *reader, const struct pending_documents *pending,
                     struct shell_redirect *redirect)
{
    struct placed_text delimiter = {0};

    if (find_delimiter(reader, redirect, &delimiter) < 0)
        return -1;
    while (reader->at < reader->end) {
        size_t end = find_line_end(reader, redirect->is_literal);

        if (!shell_spend(reader->work, 1 + end - reader->at))
            return -1;
        /* The delimiter may itself start with a tab. */
        if (accept_delimiter(reader, pending, redirect->is_literal, placed_text_bytes(&delimiter), end))
            break;
        while (redirect->strips_tabs && peek_in_body(reader, redirect->is_literal) == '\t')
            reader->at++;
        if (accept_delimiter(reader, pending, redirect->is_literal, placed_text_bytes(&delimiter), end))
            break;
        end += end < reader->end;
        placed_text_copy(reader->arena, &redirect->body, reader->text, span_between(reader->at, end));
        reader->at = end;
    }
    return 0;
}

int shell_read_line_end(struct shell_reader *reader, struct pending_documents *pending)
{
    if (!shell_accept(reader, "\n"))
        return 0;
    FOR_EACH (redirect, pending->list)
        if (read_body(reader, pending, *redirect) < 0)
            return -1;
    pending->list.count = 0;
    return 1;
}

int shell_skip_lines(struct shell_reader *reader, struct pending_documents *pending)
{
    int result;

    do
        shell_skip_blanks(reader);
    while ((result = shell_read_line_end(reader, pending)) > 0);
    return result;
}
