#include "analyzer/rules/query_regex.h"

#include "analyzer/compare.h"

/* tree-sitter's own escapes, and characters that a backslash would turn into anchors. */
#define LEFT_TO_TREE_SITTER "nrt0\"\\<>`'"

static const struct {
    const char *posix;
    const char *pcre;
} spellings[] = {
    {"\\<", "\\b(?=\\w)"},
    {"\\>", "\\b(?<=\\w)"},
    {"{,", "{0,"},
};

void query_regex_keep_backslashes(struct buffer *out, struct bytes query)
{
    bool is_quoted = false;
    bool is_comment = false;
    bool in_match = false;

    for (size_t i = 0; i < query.length; i++) {
        struct bytes rest = {query.data + i, query.length - i};
        char byte = query.data[i];
        bool is_escape = is_quoted && byte == '\\' && rest.length > 1;

        if (is_escape && in_match && !strchr(LEFT_TO_TREE_SITTER, rest.data[1]))
            buffer_append_string(out, "\\");
        buffer_append(out, rest.data, is_escape ? 2 : 1);
        i += is_escape;
        is_comment = is_comment ? byte != '\n' : !is_quoted && byte == ';';
        is_quoted = is_quoted != (byte == '"' && !is_comment);
        if (!is_quoted && !is_comment)
            in_match = starts_with(rest, "match?") || (in_match && byte != ')');
    }
}

/* How many bytes at the start of `rest` go together: a quotation, an escape, a class of characters, or one
 * byte. */
static size_t item_length(const char *rest, bool *in_brackets)
{
    const char *end;

    if (starts_with(bytes_of(rest), "\\Q"))
        return (end = strstr(rest, "\\E")) ? (size_t)(end - rest) : strlen(rest);
    if (*rest == '\\' && rest[1])
        return 2;
    if (*in_brackets && starts_with(bytes_of(rest), "[:") && (end = strstr(rest, ":]")))
        return (size_t)(end - rest) + strlen(":]");
    if (*in_brackets || *rest != '[') {
        *in_brackets = *in_brackets && *rest != ']';
        return 1;
    }
    *in_brackets = true;
    size_t length = rest[1] == '^' ? 2 : 1;
    return rest[length] == ']' ? length + 1 : length;
}

/* What PCRE2 calls the two bytes at `at`, outside brackets; NULL if the same. */
static const char *respell(const char *source, const char *at)
{
    if (at == source && starts_with(bytes_of(at), "\\`"))
        return "\\A";
    if (string_is(at, "\\'"))
        return "\\z";
    if (*at == '{' && at[strspn(at, "{,0123456789")] != '}')
        return NULL;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (starts_with(bytes_of(at), spellings[i].posix))
            return spellings[i].pcre;
    return NULL;
}

/* In POSIX a dot matches a line end, and a backslash between brackets is only itself. */
static struct regex *compile(const char *source, bool has_posix_brackets, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    bool in_brackets = false;

    buffer_append_string(&text, "(?s)");
    for (const char *at = source; *at;) {
        const char *spelling = in_brackets ? NULL : respell(source, at);

        if (spelling) {
            buffer_append_string(&text, spelling);
            at += 2;
        } else if (in_brackets && has_posix_brackets && *at == '\\') {
            buffer_append_string(&text, "\\\\");
            at++;
        } else {
            size_t length = item_length(at, &in_brackets);

            buffer_append(&text, at, length);
            at += length;
        }
    }
    return regex_new(buffer_bytes(&text), 0, err);
}

struct regex *query_regex_new(struct bytes source, struct error *err)
{
    AUTO_FREE char *text = xmemdup(source);
    struct regex *regex = compile(text, false, err);

    regex = regex ? regex : compile(text, true, err);
    /* As it is written, so that the error gives a true offset. */
    return regex ? regex : regex_new(source, 0, err);
}
