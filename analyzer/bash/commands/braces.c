#include "analyzer/bash/commands/braces.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    MAX_WORDS = 128,
    MAX_TERMS = 16,
    MAX_GROUPS = 32, /* in one result */
    MAX_SEQUENCE_LENGTH = 48
};

struct brace_run {
    struct shell_walker *walker;
    const struct shell_word *word;
    struct brace_expansion result;
};

/* {first..last..step} */
struct sequence {
    long long first;
    long long last;
    long long step;
    int width;
    bool is_letters;
};

static char brace_at(const struct brace_run *run, struct brace_pieces pieces, size_t index)
{
    const struct shell_part *part = pieces.items[index].part;

    return (char)(part->kind == PART_BRACE ? run->word->text->data[part->range.start] : '\0');
}

static bool read_bound(char **at, bool is_letter, long long *bound, int *width)
{
    char *start = *at;

    if (is_letter) {
        *bound = (unsigned char)*start;
        return isalpha((unsigned char)*start) && ++*at;
    }
    *bound = strtoll(start, at, DECIMAL);
    if (start[*start == '-'] == '0' && *at - start > 1 + (*start == '-') && *at - start > *width)
        *width = (int)(*at - start);
    return *at > start && *bound > INT32_MIN && *bound < INT32_MAX;
}

static bool accept_dots(char **at)
{
    bool has_dots = starts_with(bytes_of(*at), "..");

    *at += has_dots ? strlen("..") : 0;
    return has_dots;
}

static bool read_sequence(struct brace_run *run, struct brace_piece piece, struct sequence *sequence)
{
    struct bytes text = shell_text_in(run->word->text, piece.part->range);
    char copy[MAX_SEQUENCE_LENGTH + 1] = {0};
    char *at = copy;
    int ignored = 0;

    if (piece.term || piece.part->kind != PART_TEXT || piece.part->is_quoted ||
        text.length > MAX_SEQUENCE_LENGTH)
        return false;
    memcpy(copy, text.data, text.length);
    *sequence = (struct sequence){.step = 1, .is_letters = isalpha((unsigned char)*at)};
    return read_bound(&at, sequence->is_letters, &sequence->first, &sequence->width) && accept_dots(&at) &&
           read_bound(&at, sequence->is_letters, &sequence->last, &sequence->width) &&
           (!accept_dots(&at) || read_bound(&at, false, &sequence->step, &ignored)) && !*at;
}

static bool has_dots(const struct brace_run *run, struct brace_piece piece)
{
    struct bytes text = shell_text_in(run->word->text, piece.part->range);

    return !piece.term && piece.part->kind == PART_TEXT && !piece.part->is_quoted &&
           memchr(text.data, '.', text.length);
}

/* The brace that closes the list of choices at `open`, or 0. As in bash, only one after a comma does. */
static size_t find_close(struct brace_run *run, struct brace_pieces pieces, size_t open)
{
    size_t depth = 0;
    bool has_comma = false;
    bool has_dot = false;

    for (size_t i = open + 1; i < pieces.count && shell_spend(run->walker->work, 1); i++) {
        char brace = brace_at(run, pieces, i);

        /* It may be a sequence in a spelling that is not read here, or end the group in another place. */
        if (brace == '}' && depth == 0 && has_dot && !has_comma)
            run->result.is_cut_short = run->result.has_more_text = true;
        if (brace == '}' && depth == 0 && has_comma)
            return i;
        if (brace == '}' && i == 1 && open == 0)
            break;
        has_comma = has_comma || (brace == ',' && depth == 0);
        has_dot = has_dot || (depth == 0 && has_dots(run, pieces.items[i]));
        depth += brace == '{';
        depth -= brace == '}' && depth > 0;
    }
    return 0;
}

static void expand(struct brace_run *run, struct brace_pieces pieces, size_t start, unsigned groups);

/* Expands the word that has `choice` in place of the pieces of `group`. */
static void expand_with(struct brace_run *run, struct brace_pieces pieces, struct span group,
                        struct brace_pieces choice, unsigned groups)
{
    size_t size = sizeof(struct brace_piece);
    struct brace_pieces next = {.count = pieces.count - (group.end - group.start) + choice.count};

    if (run->result.words.count == MAX_WORDS || groups == MAX_GROUPS ||
        !shell_can_spare(run->walker->work, next.count * SHELL_ITEM_WORK)) {
        run->result.is_cut_short = run->result.has_more_text = true;
        return;
    }
    run->walker->work->done += next.count * size;
    next.items = arena_allocate(run->walker->arena, next.count * size);
    memcpy(next.items, pieces.items, group.start * size);
    memcpy(next.items + group.start, choice.items, choice.count * size);
    memcpy(next.items + group.start + choice.count, pieces.items + group.end,
           (pieces.count - group.end) * size);
    expand(run, next, group.start, groups + 1);
}

static void expand_sequence(struct brace_run *run, struct brace_pieces pieces, size_t open,
                            struct sequence sequence, unsigned groups)
{
    long long step = sequence.step == 0 ? 1 : llabs(sequence.step);
    long long count = llabs(sequence.last - sequence.first) / step + 1;

    /* Between Z and a lie the backslash and the backtick. */
    if (sequence.is_letters && !islower((int)sequence.first) != !islower((int)sequence.last))
        run->result.makes_syntax = true;
    for (long long i = 0; i < count; i++) {
        long long term = sequence.first + i * (sequence.last < sequence.first ? -step : step);
        struct brace_piece piece = {pieces.items[open + 1].part, NULL};

        if (i == MAX_TERMS && !sequence.is_letters) {
            run->result.is_cut_short = true;
            return;
        }
        piece.term = sequence.is_letters ? arena_printf(run->walker->arena, "%c", (char)term)
                                         : arena_printf(run->walker->arena, "%0*lld", sequence.width, term);
        expand_with(run, pieces, span_between(open, open + SEQUENCE_PARTS), (struct brace_pieces){&piece, 1},
                    groups);
    }
}

static void expand_choices(struct brace_run *run, struct brace_pieces pieces, struct span group,
                           unsigned groups)
{
    size_t depth = 0;
    size_t start = group.start + 1;

    for (size_t i = start; i < group.end; i++) {
        char brace = brace_at(run, pieces, i);

        if (i == group.end - 1 || (brace == ',' && depth == 0)) {
            expand_with(run, pieces, group, (struct brace_pieces){pieces.items + start, i - start}, groups);
            start = i + 1;
        }
        depth += brace == '{';
        depth -= brace == '}' && depth > 0;
    }
}

/* No group opens before `start`. */
static void expand(struct brace_run *run, struct brace_pieces pieces, size_t start, unsigned groups)
{
    for (size_t open = start; open < pieces.count; open++) {
        struct sequence sequence;
        size_t close;

        if (brace_at(run, pieces, open) != '{')
            continue;
        if (open + 2 < pieces.count && brace_at(run, pieces, open + 2) == '}' &&
            read_sequence(run, pieces.items[open + 1], &sequence)) {
            expand_sequence(run, pieces, open, sequence, groups);
            return;
        }
        if ((close = find_close(run, pieces, open)) > 0) {
            expand_choices(run, pieces, span_between(open, close + 1), groups);
            return;
        }
    }
    *ARENA_APPEND(run->walker->arena, &run->result.words) = pieces;
}

/* In {$,}x and $a{b,c} the braces come first, and make a new expansion. */
static bool may_join_expansion(const struct shell_word *word, const struct shell_part *part)
{
    if (part->is_quoted || part + 1 == word->parts.items + word->parts.count || part[1].kind != PART_BRACE)
        return false;
    if (part->kind == PART_PARAMETER)
        return !part->parameter->has_braces;
    return part->kind == PART_TEXT && word->text->data[part->range.end - 1] == '$';
}

struct brace_expansion shell_expand_braces(struct shell_walker *walker, const struct shell_word *word)
{
    struct brace_run run = {.walker = walker, .word = word};
    struct brace_pieces pieces = {arena_allocate(walker->arena, word->parts.count * sizeof(*pieces.items)),
                                  0};
    bool may_join = false;

    FOR_EACH (part, word->parts) {
        pieces.items[pieces.count++].part = part;
        if (may_join_expansion(word, part)) {
            may_join = true;
            run.result.makes_syntax = run.result.makes_syntax || part->kind == PART_TEXT;
        }
    }
    expand(&run, pieces, 0, 0);
    if (may_join && run.result.words.count > 1)
        run.result.is_cut_short = run.result.has_more_text = true;
    return run.result;
}
