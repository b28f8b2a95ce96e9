/* Evaluating a formula: each operator works on sets of spans, with the metavariables that go with each. */
#include <stdio.h>

#include "analyzer/rules/pattern/expression.h"
#include "analyzer/rules/pattern/find.h"
#include "analyzer/rules/pattern/formula_tree.h"
#include "analyzer/rules/shell/shell_find.h"
#include "common/text.h"

enum {
    BYTES_PER_STEP = 64
};

struct formula_search {
    struct search *search;
    enum strictness strictness;
    const struct capture *within; /* under metavariable-pattern; else NULL */
    const struct capture *outer;  /* there, the metavariables of the match that is being tested */
};

/* Sorted matches, ready for finding those around a span. */
struct span_index {
    struct matches matches;
    uint32_t *furthest_end; /* of each match and all before it */
};

static struct matches run(const struct formula_search *context, const struct formula *formula);

bool formula_could_match(const struct formula *formula, const struct search *search)
{
    bool needs_all = formula->kind != FORMULA_EITHER;

    FOR_EACH (word, formula->words)
        if (!search->has_word[*word])
            return false;
    FOR_EACH (part, formula->positives)
        if (formula_could_match(*part, search) != needs_all)
            return !needs_all;
    return needs_all;
}

static bool span_contains(struct span outer, struct span inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static struct span_index index_spans(struct search *search, struct matches matches)
{
    struct span_index index = {matches, search_allocate(search, matches.count * sizeof(uint32_t))};
    uint32_t furthest = 0;

    for (size_t i = 0; i < matches.count; i++)
        index.furthest_end[i] = furthest =
            matches.items[i].span.end > furthest ? matches.items[i].span.end : furthest;
    return index;
}

static size_t count_starting_before(struct matches matches, size_t offset)
{
    size_t low = 0;

    for (size_t high = matches.count; low < high;) {
        size_t middle = (low + high) / 2;

        if (matches.items[middle].span.start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The next match, from the latest back, that holds `inner` and agrees with it. Start `*left` at SIZE_MAX. */
static const struct match *next_around(struct search *search, const struct span_index *index,
                                       const struct match *inner, size_t *left)
{
    if (!index->matches.items)
        return NULL;
    if (*left == SIZE_MAX)
        *left = count_starting_before(index->matches, (size_t)inner->span.start + 1);
    while (*left > 0 && index->furthest_end[*left - 1] >= inner->span.end && unit_spend(search->unit, 1)) {
        const struct match *outer = &index->matches.items[--*left];

        if (span_contains(outer->span, inner->span) &&
            captures_agree(search, inner->captures, outer->captures))
            return outer;
    }
    return NULL;
}

/* Adds each of `inner` that lies in one of `outer`. A pattern-inside is kept only within another. */
static void add_contained(struct search *search, struct matches inner, struct matches outer, bool adds_equal,
                          struct matches *out)
{
    struct span_index index = index_spans(search, outer);

    FOR_EACH (match, inner) {
        bool was_added_as_it_is = false;
        size_t left = SIZE_MAX;

        for (const struct match *around; (around = next_around(search, &index, match, &left));) {
            bool is_equal = span_contains(match->span, around->span);
            bool was_turned_away = around->kind == MATCH_INSIDE && match->kind != MATCH_INSIDE;

            if ((match->kind == MATCH_INSIDE && around->kind != MATCH_INSIDE) ||
                (is_equal && !adds_equal && !was_turned_away))
                continue;
            struct match both = *match;
            both.captures = captures_merge(search, match->captures, around->captures);
            both.node = both.node || !is_equal ? both.node : around->node;
            if (both.captures != match->captures || !was_added_as_it_is)
                *SEARCH_APPEND(search, out) = both;
            was_added_as_it_is = was_added_as_it_is || both.captures == match->captures;
        }
    }
}

static struct matches intersect(struct search *search, struct matches these, struct matches those)
{
    struct matches out = {0};

    add_contained(search, these, those, true, &out);
    add_contained(search, those, these, false, &out);
    matches_sort(out);
    return out;
}

/* pattern-not takes away the same span, pattern-not-inside any within its own, and a regex any that it is in
 * too. */
static bool is_excused(struct search *search, const struct match *match, const struct span_index *negatives)
{
    size_t left = SIZE_MAX;

    for (const struct match *around; (around = next_around(search, negatives, match, &left));)
        if (around->kind != MATCH_PLAIN || span_contains(match->span, around->span))
            return true;
    for (size_t i = count_starting_before(negatives->matches, match->span.start);
         i < negatives->matches.count && negatives->matches.items[i].span.start < match->span.end &&
         unit_spend(search->unit, 1);
         i++) {
        const struct match *inner = &negatives->matches.items[i];

        if (inner->kind == MATCH_REGEX && span_contains(match->span, inner->span) &&
            captures_agree(search, match->captures, inner->captures))
            return true;
    }
    return false;
}

static struct attempt attempt_of(const struct formula_search *context, const struct formula *formula)
{
    return (struct attempt){.search = context->search,
                            .pattern = formula->pattern,
                            .options = formula->options,
                            .strictness = context->strictness};
}

static struct matches subtract(const struct formula_search *context, struct matches matches,
                               const struct formula *negative)
{
    struct formula_search opposite = *context;
    size_t kept = 0;

    opposite.strictness = context->strictness == MAY_MATCH ? MUST_MATCH : MAY_MATCH;
    struct span_index negatives = index_spans(context->search, run(&opposite, negative));
    struct attempt attempt = attempt_of(&opposite, negative);
    FOR_EACH (match, matches)
        if (!is_excused(context->search, match, &negatives) &&
            !(negative->pattern && pattern_fits_same_call(&attempt, match)))
            matches.items[kept++] = *match;
    matches.count = kept;
    return matches;
}

/* Where a part of a metavariable's text, or of the unit's, is. A value that was worked out has no parts
 * there. */
static struct span span_of_part(const struct search *search, const struct capture *whole, struct bytes part)
{
    struct bytes text = whole ? whole->text : buffer_bytes(&search->unit->source.text);
    struct span span = whole ? whole->span : (struct span){0, (uint32_t)text.length};
    uint32_t start = span.start + (uint32_t)(part.data - text.data);

    return text.length == span.end - span.start ? (struct span){start, start + (uint32_t)part.length} : span;
}

/* Each group of the last match is a metavariable: $NAME, and unless `only_named`, $1 and so on. */
static const struct capture *capture_groups(struct search *search, const struct regex *regex,
                                            const struct capture *whole, bool only_named)
{
    const struct capture *captures = NULL;

    for (size_t group = 1; group < regex_group_count(regex); group++) {
        struct bytes text = regex_group(regex, group);
        const char *named = regex_group_name(regex, group);

        for (int is_named = only_named; text.data && is_named <= (named != NULL); is_named++) {
            size_t size = is_named ? strlen(named) + sizeof("$") : sizeof("$65535");
            char *name = search_allocate(search, size);
            struct capture *capture = search_allocate(search, sizeof(*capture));

            if (is_named)
                snprintf(name, size, "$%s", named);
            else
                snprintf(name, size, "$%u", (uint16_t)group);
            *capture = (struct capture){
                .name = name, .span = span_of_part(search, whole, text), .text = text, .next = captures};
            captures = capture;
        }
    }
    return captures;
}

static struct matches run_regex(const struct formula_search *context, struct regex *regex)
{
    struct search *search = context->search;
    struct bytes text = context->within ? context->within->text : buffer_bytes(&search->unit->source.text);
    struct matches found = {0};

    if (context->within)
        text.length = text_valid_length(text);
    unit_spend(search->unit, text.length / BYTES_PER_STEP);
    for (size_t offset = 0; regex_next(regex, search->unit, text, &offset);)
        *SEARCH_APPEND(search, &found) =
            (struct match){.span = span_of_part(search, context->within, regex_group(regex, 0)),
                           .captures = capture_groups(search, regex, context->within, false),
                           .kind = MATCH_REGEX};
    return found;
}

static void add_with(struct search *search, struct match match, const struct capture *more,
                     struct matches *out)
{
    if (!captures_agree(search, match.captures, more))
        return;
    match.captures = captures_merge(search, match.captures, more);
    *SEARCH_APPEND(search, out) = match;
}

static void filter_by_regex(const struct formula_search *context, const struct condition *condition,
                            const struct match *match, struct capture subject, struct matches *out)
{
    struct search *search = context->search;
    bool needs_all = context->strictness == MUST_MATCH;
    struct constants values = condition->uses_constants && subject.first && subject.first == subject.last
                                  ? search_constants(search, subject.first)
                                  : (struct constants){0};
    struct bytes written = subject.text;
    bool is_found = false;

    /* How a variable is spelled says nothing certain of its value. */
    if (needs_all && !constants_are_known(values) && (values.first || values.is_open) &&
        node_is_expression(subject.first))
        return;
    for (const struct constant *value = values.first; value && (needs_all || !is_found);
         value = value->next) {
        subject.text = value->text;
        is_found = (value->kind != CONSTANT_TEXT || constant_is_whole_text(value)) &&
                   regex_find(condition->regex, search->unit, value->text);
        if (needs_all && !is_found)
            return;
    }
    if (!is_found && !constants_are_known(values)) {
        subject.text = written;
        is_found = regex_find(condition->regex, search->unit, written);
    }
    if (is_found)
        add_with(search, *match, capture_groups(search, condition->regex, &subject, true), out);
}

static void filter_by_formula(const struct formula_search *context, const struct formula *formula,
                              const struct match *match, const struct capture *subject, struct matches *out)
{
    struct matches inner = run(
        &(struct formula_search){context->search, context->strictness, subject, match->captures}, formula);

    FOR_EACH (found, inner) {
        size_t count = out->count;

        add_with(context->search, *match, found->captures, out);
        if (out->count > count && out->items[count].captures == match->captures)
            return;
    }
}

static bool reads_a_guess(const struct condition *condition, const struct capture *captures)
{
    for (; captures; captures = captures->next)
        if (captures->is_uncertain && (condition->comparison.expression || !condition->metavariable ||
                                       string_is(captures->name, condition->metavariable)))
            return true;
    return false;
}

static struct matches filter(const struct formula_search *context, struct matches matches,
                             const struct condition *condition)
{
    struct matches out = {0};

    FOR_EACH (match, matches) {
        const struct capture *subject =
            condition->metavariable ? capture_find(match->captures, condition->metavariable) : NULL;

        if (!unit_spend(context->search->unit, 1))
            break;
        if (context->strictness == MUST_MATCH && reads_a_guess(condition, match->captures))
            continue;
        if (condition->regex && subject)
            filter_by_regex(context, condition, match, *subject, &out);
        else if (condition->formula && subject)
            filter_by_formula(context, condition->formula, match, subject, &out);
        else if (condition->comparison.expression && comparison_holds(&condition->comparison, context->search,
                                                                      match->captures, context->strictness))
            *SEARCH_APPEND(context->search, &out) = *match;
    }
    return out;
}

/* Each match shrinks to the part that is one of those metavariables. */
static struct matches focus(struct search *search, struct matches matches, const json_t *metavariables)
{
    struct matches out = {0};

    FOR_EACH (match, matches) {
        JSON_FOR_EACH (name, metavariables) {
            const struct capture *capture = capture_find(match->captures, json_string_value(name));

            if (!capture || capture->span.end == 0)
                continue;
            if (span_contains(match->span, capture->span))
                *SEARCH_APPEND(search, &out) =
                    (struct match){.span = capture->span,
                                   .node = capture->first == capture->last ? capture->first : NULL,
                                   .captures = match->captures,
                                   .kind = match->kind};
            else if (span_contains(capture->span, match->span))
                *SEARCH_APPEND(search, &out) = *match;
        }
    }
    matches_sort(out);
    return out;
}

/* Lets the negatives and the conditions under a metavariable-pattern see the metavariables around it. */
static struct matches add_outer(const struct formula_search *context, struct matches matches)
{
    struct matches out = {0};

    FOR_EACH (match, matches)
        add_with(context->search, *match, context->outer, &out);
    return out;
}

static struct matches run_all(const struct formula_search *context, const struct formula *formula)
{
    struct search *search = context->search;
    struct matches matches = {0};

    if (formula->positives.count > 0)
        matches = run(context, formula->positives.items[0]);
    else if (context->within)
        *SEARCH_APPEND(search, &matches) = (struct match){.span = context->within->span};
    for (size_t i = 1; i < formula->positives.count && matches.count > 0; i++)
        matches = intersect(search, matches, run(context, formula->positives.items[i]));
    if (context->outer)
        matches = add_outer(context, matches);
    for (size_t i = 0; i < formula->negatives.count && matches.count > 0; i++)
        matches = subtract(context, matches, formula->negatives.items[i]);
    FOR_EACH (condition, formula->conditions)
        matches = filter(context, matches, condition);
    FOR_EACH (metavariables, formula->focuses)
        matches = focus(search, matches, *metavariables);
    return matches;
}

static struct matches run_either(const struct formula_search *context, const struct formula *formula)
{
    struct matches all = {0};

    FOR_EACH (part, formula->positives) {
        struct matches some = run(context, *part);

        FOR_EACH (match, some) {
            match->kind = formula->kind == FORMULA_INSIDE ? MATCH_INSIDE : match->kind;
            *SEARCH_APPEND(context->search, &all) = *match;
        }
    }
    return all;
}

/* Recursion is bounded by the loader's limit on nesting. */
static struct matches run(const struct formula_search *context, const struct formula *formula)
{
    struct attempt attempt = attempt_of(context, formula);
    /* A metavariable's text may have words that the code has not. */
    bool is_on_code = !context->within || context->within->first;
    struct matches matches = {0};

    if (!unit_spend(context->search->unit, 1) ||
        (is_on_code && !formula_could_match(formula, context->search)))
        return matches;
    if (formula->kind == FORMULA_ALL)
        return run_all(context, formula);
    if (formula->kind == FORMULA_REGEX)
        return run_regex(context, formula->regex);
    if (formula->kind != FORMULA_PATTERN)
        matches = run_either(context, formula);
    else if (formula->shell_pattern)
        matches = shell_pattern_find(&attempt, formula->shell_pattern, context->within);
    else
        matches = pattern_find(&attempt, context->within);
    matches_sort(matches);
    return matches;
}

struct matches formula_run(const struct formula *formula, struct search *search, enum strictness strictness)
{
    return run(&(struct formula_search){search, strictness, NULL, NULL}, formula);
}
