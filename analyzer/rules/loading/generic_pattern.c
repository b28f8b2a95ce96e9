#include "analyzer/rules/loading/generic_pattern.h"

#include <ctype.h>

#include "analyzer/compare.h"
#include "common/json.h"

#define BLANKS " \t\r\n"
#define WORD_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DOTS "..."

/* As little as will do, over at most ten line ends. */
#define SKIPPED "[^\\n]*?(?:\\n[^\\n]*?){0,10}?"
#define REST_OF_LINE "[^\\n]*"

struct piece {
    enum {
        PIECE_WORD,
        PIECE_OTHER, /* punctuation, or a run of bytes that are not ASCII */
        PIECE_METAVARIABLE,
        PIECE_ELLIPSIS,
    } kind;
    struct bytes text;
    struct bytes name; /* of a metavariable, or of an ellipsis written $...NAME */
};

static struct piece read_piece(const char *at)
{
    bool is_named_ellipsis = starts_with(bytes_of(at), "$" DOTS);
    const char *name = at + (is_named_ellipsis ? strlen("$" DOTS) : 1);
    size_t length = strspn(at, WORD_BYTES);

    if (length > 0)
        return (struct piece){PIECE_WORD, .text = {at, length}};
    if (*at == '$' && isupper((unsigned char)*name)) {
        length = strspn(name, WORD_BYTES);
        return (struct piece){is_named_ellipsis ? PIECE_ELLIPSIS : PIECE_METAVARIABLE,
                              {at, (size_t)(name - at) + length},
                              {name, length}};
    }
    length = strspn(at, ".");
    if (length == strlen(DOTS))
        return (struct piece){PIECE_ELLIPSIS, .text = {at, length}};
    while (!isascii((unsigned char)*at) && !isascii((unsigned char)at[length]))
        length++;
    return (struct piece){PIECE_OTHER, .text = {at, length > 0 ? length : 1}};
}

/* The second use of a name must repeat the first. */
static void append_group(struct buffer *out, struct bytes name, const char *expression, json_t *bound)
{
    if (name.length == 0) {
        buffer_append_string(out, expression);
    } else if (json_object_getn(bound, name.data, name.length)) {
        buffer_printf(out, "\\k<%.*s>", (int)name.length, name.data);
    } else {
        buffer_printf(out, "(?<%.*s>%s)", (int)name.length, name.data, expression);
        json_object_setn_new(bound, name.data, name.length, json_null());
    }
}

static void append_piece(struct buffer *out, struct piece piece, bool is_last, json_t *bound)
{
    switch (piece.kind) {
    case PIECE_WORD:
        buffer_printf(out, "\\b%.*s\\b", (int)piece.text.length, piece.text.data);
        break;
    case PIECE_OTHER:
        buffer_printf(out, "\\Q%.*s\\E", (int)piece.text.length, piece.text.data);
        break;
    case PIECE_METAVARIABLE:
        buffer_append_string(out, "\\b");
        append_group(out, piece.name, "\\w++", bound);
        buffer_append_string(out, "\\b");
        break;
    case PIECE_ELLIPSIS:
        append_group(out, piece.name, is_last ? REST_OF_LINE : SKIPPED, bound);
        break;
    }
}

static bool has_indented_line(const char *pattern)
{
    for (const char *at = pattern; (at = strchr(at, '\n')); at++)
        if (strspn(at + 1, " \t") > 0 && !strchr("\r\n", at[1 + strspn(at + 1, " \t")]))
            return true;
    return false;
}

int generic_pattern_translate(const char *pattern, enum generic_use use, struct buffer *out,
                              struct error *err)
{
    AUTO_JSON json_t *bound = json_object();
    const char *gap = "";

    if (has_indented_line(pattern))
        return error_set(err, "an indented line");
    for (const char *at = pattern + strspn(pattern, BLANKS); *at;) {
        struct piece piece = read_piece(at);
        bool is_ellipsis = piece.kind == PIECE_ELLIPSIS;

        at += piece.text.length;
        at += strspn(at, BLANKS);
        if (is_ellipsis && use == GENERIC_EXCUSES)
            return error_set(err, "an ellipsis under a negation");
        if (is_ellipsis && out->length == 0 && (use == GENERIC_BOUNDS || piece.name.length > 0))
            return error_set(err, "a leading ellipsis");
        if (is_ellipsis && !*at && use == GENERIC_BOUNDS)
            return error_set(err, "a trailing ellipsis");
        if (is_ellipsis && out->length == 0)
            continue;
        /* The lines that an ellipsis skips are counted. */
        buffer_append_string(out, is_ellipsis ? "[ \\t]*+" : gap);
        append_piece(out, piece, !*at, bound);
        gap = is_ellipsis ? "[ \\t]*+" : "\\s*+";
    }
    return out->length > 0 ? 0 : error_set(err, "nothing to match");
}
