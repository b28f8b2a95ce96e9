#include "analyzer/rules/shell/word_match.h"

#include <ctype.h>

#include "analyzer/globs.h"

struct capture shell_capture_of(struct attempt *attempt, struct shell_values values)
{
    struct search *search = attempt->search;
    AUTO_BUFFER struct buffer text = {0};
    struct capture capture = {0};

    if (values.count > 0)
        capture.span = (struct span){values.items[0].span.start, values.items[values.count - 1].span.end};
    if (values.count == 1 && !values.items->is_uncertain) {
        capture.text = placed_text_bytes(&values.items->text);
        return capture;
    }
    FOR_EACH (value, values) {
        buffer_append_string(&text, value > values.items ? " " : "");
        shell_value_spell(value, search->unit, &text);
        capture.is_uncertain = capture.is_uncertain || value->is_uncertain;
    }
    search_charge(search, text.length + values.count * sizeof(capture));
    capture.text = arena_copy(&search->scratch, buffer_bytes(&text));
    return capture;
}

static struct bytes skip(struct bytes text, size_t count)
{
    return (struct bytes){text.data + count, text.length - count};
}

/* How much of the text's start is that piece, or 0. */
static size_t measure_piece(const struct word_piece *piece, struct bytes text)
{
    if (piece->kind == PIECE_TEXT)
        return starts_with(text, piece->text.data) ? piece->text.length : 0;

    bool has_braces = starts_with(text, "${");
    size_t start = has_braces ? strlen("${") : strlen("$");
    size_t end = start + piece->text.length;

    if (!starts_with(text, "$") || !starts_with(skip(text, start), piece->text.data))
        return 0;
    if (has_braces)
        return starts_with(skip(text, end), "}") ? end + 1 : 0;
    return end < text.length && (isalnum((unsigned char)text.data[end]) || text.data[end] == '_') ? 0 : end;
}

/* A metavariable takes as little as it can. Recursion is bounded by the size of a pattern. */
static const struct way *match_pieces(struct attempt *attempt, const struct word_piece *piece, size_t count,
                                      struct capture subject, const struct way *given)
{
    struct bytes text = subject.text;

    if (!given || !attempt_step(attempt))
        return NULL;
    if (count == 0)
        return text.length == 0 ? given : NULL;
    if (piece->kind != PIECE_METAVARIABLE) {
        size_t length = measure_piece(piece, text);

        subject.text = skip(text, length);
        return length > 0 ? match_pieces(attempt, piece + 1, count - 1, subject, given) : NULL;
    }
    for (size_t length = count == 1 ? text.length : 1; length <= text.length && attempt_step(attempt);
         length++) {
        struct capture part = subject;

        subject.text = skip(text, length);
        if (count > 1 && piece[1].kind != PIECE_METAVARIABLE && measure_piece(piece + 1, subject.text) == 0)
            continue;
        part.name = piece->text.data;
        part.text = (struct bytes){text.data, length};

        const struct way *found =
            match_pieces(attempt, piece + 1, count - 1, subject, ways_capture(attempt, part, given));
        if (found)
            return found;
    }
    return NULL;
}

const struct way *shell_match_text(struct attempt *attempt, const struct word_pattern *word,
                                   struct capture subject, const struct way *given)
{
    bool takes_anything = word->kind == WORD_PATTERN_RUN ||
                          (word->pieces.count == 1 && word->pieces.items->kind == PIECE_METAVARIABLE);

    if (!given || (attempt->strictness == MUST_MATCH && subject.is_uncertain && !takes_anything))
        return NULL;
    if (word->kind == WORD_PATTERN_RUN) {
        subject.name = word->name;
        return word->name ? ways_capture(attempt, subject, given) : given;
    }
    if (word->kind == WORD_PATTERN_REGEX)
        return regex_find(word->regex, attempt->search->unit, subject.text) ? given : NULL;
    return word->substitution ? NULL
                              : match_pieces(attempt, word->pieces.items, word->pieces.count, subject, given);
}

const struct way *shell_match_name(struct attempt *attempt, const struct word_pattern *word,
                                   const struct shell_invocation *invocation, const struct way *given)
{
    const struct shell_value *program = &invocation->argv.items[0];
    const char *text = word_pattern_text(word);
    bool wants_path = !*invocation->name;

    if (attempt->strictness == MUST_MATCH && program->may_split)
        return NULL;
    if (attempt->strictness == MAY_MATCH && text && !strchr(text, '/'))
        return shell_invocation_may_be(invocation, text) ? given : NULL;
    FOR_EACH (piece, word->pieces)
        wants_path = wants_path || piece->kind == PIECE_VARIABLE || glob_matches("*/*", piece->text);
    if (wants_path)
        return shell_match_text(attempt, word,
                                shell_capture_of(attempt, (struct shell_values){invocation->argv.items, 1}),
                                given);
    return shell_match_text(attempt, word,
                            (struct capture){.span = program->span,
                                             .text = bytes_of(invocation->name),
                                             .is_uncertain = !shell_invocation_is_plain(invocation)},
                            given);
}
