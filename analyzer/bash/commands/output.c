#include "analyzer/bash/commands/output.h"

#include <sodium.h>

#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/syntax/escapes.h"

static struct shell_value unescaped(struct shell_walker *walker, const struct shell_value *value,
                                    struct span range, enum escape_style style)
{
    struct shell_value result = shell_value_slice(walker, value, (struct span){0});

    walker->work->done += range.end - range.start;
    shell_unescape(walker->arena, &result.text, &value->text, range, style);
    if (result.is_uncertain || placed_text_has_gap(&result.text))
        shell_value_doubt(&result, 0);
    return result;
}

static bool is_echo_option(const char *text)
{
    return text[0] == '-' && text[1] && !text[1 + strspn(text + 1, "neE")];
}

/* Shells differ on its options and on backslashes, so with either the text is a guess. */
static struct shell_value echo(struct shell_walker *walker, const struct shell_call *call)
{
    struct shell_values words = shell_values_after(call->argv, 1);
    bool has_escapes = call->setting->is_posix;
    bool ends_line = true;

    for (; words.count > 0 && is_echo_option(shell_value_text(words.items));
         words = shell_values_after(words, 1)) {
        has_escapes = has_escapes || strchr(shell_value_text(words.items), 'e');
        ends_line = ends_line && !strchr(shell_value_text(words.items), 'n');
    }

    struct shell_value text = shell_values_join(walker, words, " ");
    if (words.count + 1 < call->argv.count || strchr(shell_value_text(&text), '\\'))
        shell_value_doubt(&text, 0);
    if (has_escapes)
        text = unescaped(walker, &text, span_between(0, text.text.length), ESCAPES_ECHO);
    placed_text_add(walker->arena, &text.text, bytes_of(ends_line ? "\n" : ""), call->invocation->span.end);
    return text;
}

/* Appends one pass over the format, and returns the arguments that are left. */
static struct shell_values format_once(struct shell_walker *walker, const struct shell_value *format,
                                       struct shell_values arguments, struct shell_value *out)
{
    const char *text = shell_value_text(format);

    for (size_t at = 0; at < format->text.length && !walker->unit->fault;) {
        size_t end = at + strcspn(text + at, "%");
        bool is_percent = text[end] && text[end + 1] == '%';
        struct shell_value piece =
            unescaped(walker, format, span_between(at, end + is_percent), ESCAPES_FORMAT);

        shell_value_append(walker, out, &piece);
        if (!text[end])
            break;
        at = end + 1 + strspn(text + end + 1, "-+ #.*0123456789");
        bool is_plain = at == end + 1 && text[at] && strchr("sb", text[at]);
        at += text[at] != '\0';
        if (is_percent || (is_plain && arguments.count == 0))
            continue;
        piece = is_plain ? arguments.items[0]
                         : shell_value_unknown(walker, format->span,
                                               arguments.count ? arguments.items->flow : NULL);
        if (is_plain && text[at - 1] == 'b') {
            piece = unescaped(walker, &piece, span_between(0, piece.text.length), ESCAPES_ECHO);
            shell_value_doubt(&piece, 0);
        }
        shell_value_append(walker, out, &piece);
        arguments = shell_values_after(arguments, 1);
    }
    return arguments;
}

struct shell_value shell_format(struct shell_walker *walker, struct shell_values words)
{
    struct shell_value out = {0};
    struct shell_values left = shell_values_after(words, 1);
    size_t before = SIZE_MAX;

    for (; words.count > 0 && left.count < before; before = left.count ? before : 0) {
        if (!shell_can_spare(walker->work, words.items->text.length * SHELL_ITEM_WORK))
            return shell_value_unknown(walker, words.items->span, out.flow);
        before = left.count;
        left = format_once(walker, words.items, left, &out);
    }
    /* The printf of dash knows fewer escapes. */
    for (const char *at = words.count ? shell_value_text(words.items) : ""; (at = strchr(at, '\\'));
         at += 2) {
        if (!at[1] || !strchr("nt\\", at[1])) {
            shell_value_doubt(&out, 0);
            break;
        }
    }
    return out;
}

/* False if a file is among them. */
static bool concatenate(struct shell_walker *walker, const struct shell_call *call, struct shell_value *out)
{
    const struct shell_stream *input = shell_descriptor(walker, call->setting, "0");
    struct shell_values paths = shell_values_after(call->argv, 1);

    if (paths.count == 0)
        *out = shell_stream_read(input, call->setting);
    FOR_EACH (path, paths) {
        const struct shell_stream *stream =
            shell_value_is(path, "-") ? input : shell_stream_at(walker, call->setting, path);

        if (!stream || !shell_can_spare(walker->work, stream->content.text.length))
            return false;
        shell_value_append(walker, out, &stream->content);
        shell_value_doubt(out, 0);
    }
    return true;
}

/* A guess at what `base64 -d` makes of its input. False unless that is text. */
static bool decode(struct shell_walker *walker, const struct shell_call *call, struct shell_value *out)
{
    struct bytes text = placed_text_bytes(&shell_descriptor(walker, call->setting, "0")->content.text);
    size_t length = 0;

    if (call->argv.count < 2 || !strpbrk(shell_value_text(&call->argv.items[1]), "dD") ||
        !shell_can_spare(walker->work, text.length))
        return false;

    char *decoded = arena_allocate(walker->arena, text.length);
    walker->work->done += text.length;
    if (sodium_base642bin((unsigned char *)decoded, text.length, text.data, text.length, "=\n", &length, NULL,
                          sodium_base64_VARIANT_ORIGINAL_NO_PADDING) < 0 ||
        length == 0 || memchr(decoded, '\0', length))
        return false;
    placed_text_insert(walker->arena, &out->text, (struct bytes){decoded, length}, call->invocation->span);
    shell_value_doubt(out, 0);
    return true;
}

static bool guess_output(struct shell_walker *walker, const struct shell_call *call, struct shell_value *out)
{
    const char *name = call->invocation->name;
    struct shell_values words = shell_values_after(call->argv, 1);

    if (string_is(name, "echo")) {
        *out = echo(walker, call);
    } else if (string_is(name, "printf") && words.count > 0) {
        bool has_option = shell_value_text(words.items)[0] == '-';

        *out = shell_format(walker, shell_values_after(words, has_option));
        return !has_option || shell_value_is(words.items, "--");
    } else if (string_is(name, "cat")) {
        return concatenate(walker, call, out);
    } else if (string_is(name, "base64")) {
        return decode(walker, call, out);
    } else if (string_is(name, "tee")) {
        *out = shell_descriptor(walker, call->setting, "0")->content;
        shell_value_doubt(out, 0);
    } else if (string_in(name, WORDS("which", "command", "type", "realpath")) && words.count > 0) {
        shell_value_append(walker, out, &words.items[words.count - 1]);
        placed_text_add(walker->arena, &out->text, bytes_of("\n"), call->invocation->span.end);
        shell_value_doubt(out, 0);
    } else {
        return false;
    }
    return true;
}

void shell_write_output(struct shell_walker *walker, const struct shell_call *call)
{
    struct shell_value text = {0};
    bool is_known = !call->is_alternative && shell_descriptor(walker, call->setting, "1")->is_captured &&
                    guess_output(walker, call, &text);
    const struct shell_command *syntax = call->step->syntax;

    /* If a redirection fails, it writes nothing. */
    FOR_EACH (redirect, syntax->redirects)
        if ((*redirect)->kind != REDIRECT_DOCUMENT && (*redirect)->kind != REDIRECT_STRING)
            shell_value_doubt(&text, 0);
    if (is_known && (!shell_invocation_is_plain(call->invocation) ||
                     shell_may_be_function(walker, call->invocation->name)))
        shell_value_doubt(&text, 0);
    shell_stream_write(walker, call, is_known ? &text : NULL);
}
