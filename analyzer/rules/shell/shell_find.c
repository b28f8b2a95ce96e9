#include "analyzer/rules/shell/shell_find.h"

#include <sys/param.h>

#include "analyzer/rules/shell/word_match.h"

/* Recursion is bounded by the size of a pattern. */
struct finder {
    struct attempt *attempt;
    const struct shell_pattern *pattern;
    const struct shell_outline *outline;
    const struct capture *within;
    struct matches found;
};

/* A run of a list's commands that is being matched. */
struct command_run {
    const struct shell_step *first; /* NULL if the pattern must match all of the list */
    const struct shell_step *last;
    const struct shell_step *next;
};

static const struct way *match_list(struct finder *finder, const struct shell_command *wanted,
                                    struct command_run run, const struct way *given);

static bool needs_certainty(const struct finder *finder)
{
    return finder->attempt->strictness == MUST_MATCH;
}

static void add_matches(struct finder *finder, struct span span, const struct way *ways)
{
    if (finder->within && (span.start < finder->within->span.start || span.end > finder->within->span.end))
        return;
    for (; ways; ways = ways->next)
        *SEARCH_APPEND(finder->attempt->search, &finder->found) =
            (struct match){span, .captures = ways->captures};
}

static const struct way *match_value(struct finder *finder, const struct shell_word *word,
                                     struct shell_value *value, const struct way *given)
{
    const struct word_pattern *wanted = shell_pattern_word(finder->pattern, word);
    const struct way *found = NULL;

    if (!given || (needs_certainty(finder) && value->may_split))
        return NULL;
    if (wanted->kind != WORD_PATTERN_SUBSTITUTION)
        return shell_match_text(finder->attempt, wanted,
                                shell_capture_of(finder->attempt, (struct shell_values){value, 1}), given);
    if (needs_certainty(finder) && (value->substitutions.count > 1 || value->text.pieces.count > 1))
        return NULL;
    FOR_EACH (each, value->substitutions)
        if ((*each)->kind == wanted->substitution->kind)
            found = ways_join(finder->attempt, found,
                              match_list(finder, wanted->substitution->commands,
                                         (struct command_run){.next = (*each)->steps}, given));
    return found;
}

static bool may_vanish(const struct finder *finder, const struct shell_value *value)
{
    return !needs_certainty(finder) && value->may_split &&
           strspn(shell_value_text(value), SHELL_GAP) == value->text.length;
}

static const struct way *match_values(struct finder *finder, struct shell_words words,
                                      struct shell_values values, const struct way *given)
{
    struct attempt *attempt = finder->attempt;
    const struct word_pattern *wanted =
        words.count > 0 ? shell_pattern_word(finder->pattern, words.items[0]) : NULL;
    struct shell_words later =
        words.count > 0 ? (struct shell_words){words.items + 1, words.count - 1} : words;
    bool is_run = wanted && wanted->kind == WORD_PATTERN_RUN;
    const struct way *found = NULL;

    for (size_t i = is_run && later.count == 0 ? values.count : 0;
         given && i <= values.count && attempt_step(attempt); i++) {
        const struct way *ways = NULL;
        size_t taken = i + !is_run;

        if (!wanted && i == values.count)
            return given;
        if (is_run)
            ways = wanted->name
                       ? shell_match_text(attempt, wanted,
                                          shell_capture_of(attempt, (struct shell_values){values.items, i}),
                                          given)
                       : given;
        else if (wanted && i < values.count)
            ways = match_value(finder, words.items[0], &values.items[i], given);
        if (ways)
            found = ways_join(attempt, found,
                              match_values(finder, later, shell_values_after(values, taken), ways));
        if (!is_run && i < values.count && !may_vanish(finder, &values.items[i]))
            break;
    }
    return found;
}

static bool redirect_fits(const struct finder *finder, const struct shell_redirect *wanted,
                          const struct shell_redirect *code)
{
    bool is_default = string_in(wanted->descriptor, WORDS("0", "1"));

    if (!string_is(wanted->descriptor, code->descriptor) && (needs_certainty(finder) || !is_default))
        return false;
    if (wanted->kind == code->kind || (wanted->kind == REDIRECT_STRING && code->kind == REDIRECT_DOCUMENT))
        return true;
    if (needs_certainty(finder))
        return false;
    if (wanted->kind == REDIRECT_WRITE &&
        (code->kind == REDIRECT_WRITE_ALL || code->kind == REDIRECT_COPY_OUT))
        return true;
    return code->kind == REDIRECT_READ_WRITE &&
           (wanted->kind == REDIRECT_READ || wanted->kind == REDIRECT_WRITE);
}

/* Among the step's own, or the arguments of its `export`, `env` or the like. */
static const struct way *match_assignment(struct finder *finder, const struct shell_word *wanted,
                                          const struct shell_step *step, const struct way *given)
{
    const struct way *found = NULL;

    FOR_EACH (value, step->assignments)
        found = ways_join(finder->attempt, found, match_value(finder, wanted, value, given));
    for (size_t i = step->first_invocation;
         i < step->invocation_end && !needs_certainty(finder) && attempt_step(finder->attempt); i++) {
        const struct shell_invocation *invocation = finder->outline->invocations.items[i];

        if (invocation->step != step ||
            !string_in(invocation->name,
                       WORDS("export", "declare", "typeset", "local", "readonly", "env", "sudo")))
            continue;
        FOR_EACH (value, invocation->argv)
            found = ways_join(finder->attempt, found, match_value(finder, wanted, value, given));
    }
    return found;
}

/* The code may have more assignments and redirections, in any order. */
static const struct way *match_extras(struct finder *finder, const struct shell_command *wanted,
                                      const struct shell_step *step, const struct way *given)
{
    if (needs_certainty(finder) && step->is_doubtful)
        return NULL;
    FOR_EACH (word, wanted->assignments)
        given = match_assignment(finder, *word, step, given);
    FOR_EACH (redirect, wanted->redirects) {
        const struct way *found = NULL;

        FOR_EACH (each, step->redirections)
            if (attempt_step(finder->attempt) && redirect_fits(finder, *redirect, each->syntax))
                found = ways_join(finder->attempt, found,
                                  match_value(finder, (*redirect)->target, &each->target, given));
        given = found;
    }
    return given;
}

static const struct way *match_invocation(struct finder *finder, const struct shell_command *wanted,
                                          const struct shell_invocation *invocation, const struct way *given)
{
    const struct word_pattern *name = shell_pattern_word(finder->pattern, wanted->words.items[0]);
    struct shell_words words = wanted->words;
    struct shell_values values = invocation->argv;

    if (name->kind != WORD_PATTERN_RUN && name->kind != WORD_PATTERN_SUBSTITUTION) {
        given = shell_match_name(finder->attempt, name, invocation, given);
        words = (struct shell_words){words.items + 1, words.count - 1};
        values = shell_values_after(values, 1);
    }
    given = match_values(finder, words, values, given);
    return given ? match_extras(finder, wanted, invocation->step, given) : NULL;
}

/* Whether it says nothing of a command's words. */
static bool takes_any_words(const struct finder *finder, const struct shell_command *wanted)
{
    const struct word_pattern *first =
        wanted->words.count == 1 ? shell_pattern_word(finder->pattern, wanted->words.items[0]) : NULL;

    return wanted->kind == SHELL_SIMPLE &&
           (wanted->words.count == 0 || (first && first->kind == WORD_PATTERN_RUN && !first->name));
}

static bool is_any_commands(const struct finder *finder, const struct shell_command *wanted)
{
    return takes_any_words(finder, wanted) && wanted->assignments.count + wanted->redirects.count == 0;
}

static const struct way *match_compound(struct finder *finder, const struct shell_command *wanted,
                                        const struct shell_step *step, const struct way *given)
{
    const struct shell_command *code = step->syntax;
    bool are_groups = wanted->function && wanted->kind == SHELL_GROUP && code->kind == SHELL_SUBSHELL;

    if ((wanted->kind != code->kind && !are_groups) || (wanted->function && !code->function) ||
        wanted->bodies.count > step->bodies.count ||
        (needs_certainty(finder) && wanted->bodies.count < step->bodies.count))
        return NULL;
    if (wanted->function)
        given =
            shell_match_text(finder->attempt, shell_pattern_word(finder->pattern, wanted->function),
                             (struct capture){.span = placed_text_locate(code->text, code->function->range),
                                              .text = shell_word_spelling(code->function)},
                             given);
    given = match_values(finder, wanted->words, step->words, given);
    for (size_t i = 0; i < wanted->bodies.count; i++)
        given = match_list(finder, wanted->bodies.items[i],
                           (struct command_run){.next = step->bodies.items[i]}, given);
    return given ? match_extras(finder, wanted, step, given) : NULL;
}

/* What may match can be anywhere within the step, as in a group, a function or `sh -c`. */
static const struct way *match_step(struct finder *finder, const struct shell_command *wanted,
                                    const struct shell_step *step, const struct way *given)
{
    const struct way *found = NULL;

    if (wanted->kind != SHELL_SIMPLE)
        return match_compound(finder, wanted, step, given);
    if (takes_any_words(finder, wanted))
        return match_extras(finder, wanted, step, given);
    for (size_t i = step->first_invocation; i < step->invocation_end && attempt_step(finder->attempt); i++) {
        const struct shell_invocation *invocation = finder->outline->invocations.items[i];

        if (!needs_certainty(finder) || invocation->step == step)
            found = ways_join(finder->attempt, found, match_invocation(finder, wanted, invocation, given));
    }
    return found;
}

static bool joint_fits(const struct finder *finder, const struct shell_command *wanted,
                       const struct shell_step *step)
{
    enum shell_joint joint = step->syntax->joint;

    if (shell_joint_is_pipe(wanted->joint))
        return shell_joint_is_pipe(joint);
    if (wanted->joint > JOINT_LINE)
        return joint == wanted->joint;
    return !wanted->next || is_any_commands(finder, wanted->next) || !shell_joint_is_pipe(joint);
}

static struct command_run advance(struct command_run run)
{
    return (struct command_run){run.first, run.next, run.next->next};
}

/* Next to a |, an ellipsis stays within the pipeline. A last one takes all that it can. */
static const struct way *match_ellipsis(struct finder *finder, const struct shell_command *wanted,
                                        struct command_run run, const struct way *given)
{
    bool is_in_pipeline = shell_joint_is_pipe(wanted->joint);
    const struct way *found = NULL;

    for (; attempt_step(finder->attempt); run = advance(run)) {
        bool follows_pipe = run.last && shell_joint_is_pipe(run.last->syntax->joint);

        if (wanted->next &&
            (wanted->joint <= JOINT_LINE || (run.last && joint_fits(finder, wanted, run.last))))
            found = ways_join(finder->attempt, found, match_list(finder, wanted->next, run, given));
        if (!run.next || (is_in_pipeline && run.last && !follows_pipe))
            break;
    }
    return wanted->next ? found : match_list(finder, NULL, run, given);
}

static const struct way *match_list(struct finder *finder, const struct shell_command *wanted,
                                    struct command_run run, const struct way *given)
{
    if (!given || !attempt_step(finder->attempt))
        return NULL;
    if (!wanted && run.first && run.last)
        add_matches(finder,
                    (struct span){MIN(run.first->span.start, run.last->span.start),
                                  MAX(run.first->span.end, run.last->span.end)},
                    given);
    if (!wanted)
        return run.first || run.next ? NULL : given;
    if (is_any_commands(finder, wanted) && wanted->joint != JOINT_BACKGROUND &&
        (run.last || !run.first || !wanted->next) && !(wanted->joint > JOINT_LINE && !run.last))
        return match_ellipsis(finder, wanted, run, given);
    if (!run.next || !joint_fits(finder, wanted, run.next))
        return NULL;
    given = match_step(finder, wanted, run.next, given);
    run = advance(run);

    const struct shell_command *next = wanted->next;
    if (!next || next->next || !shell_joint_is_pipe(wanted->joint) || !is_any_commands(finder, next))
        return match_list(finder, next, run, given);
    while (run.next && shell_joint_is_pipe(run.last->syntax->joint) && attempt_step(finder->attempt))
        run = advance(run);
    return match_list(finder, NULL, run, given);
}

static void find_in_value(struct finder *finder, const struct shell_word *wanted, struct shell_value *value)
{
    if (attempt_step(finder->attempt) && value->substitutions.count > 0)
        add_matches(finder, value->span, match_value(finder, wanted, value, &way_start));
}

/* For a pattern that is only a substitution, which may be in any word. */
static void find_substitution(struct finder *finder, const struct shell_word *wanted)
{
    FOR_EACH (invocation, finder->outline->invocations)
        FOR_EACH (value, (*invocation)->argv)
            find_in_value(finder, wanted, value);
    FOR_EACH (step, finder->outline->steps) {
        FOR_EACH (value, (*step)->assignments)
            find_in_value(finder, wanted, value);
        FOR_EACH (value, (*step)->words)
            find_in_value(finder, wanted, value);
        FOR_EACH (redirection, (*step)->redirections)
            find_in_value(finder, wanted, &redirection->target);
    }
}

struct matches shell_pattern_find(struct attempt *attempt, const struct shell_pattern *pattern,
                                  const struct capture *within)
{
    struct finder finder = {attempt, pattern, attempt->search->outline, .within = within};
    const struct shell_command *wanted = pattern->first;

    while (wanted->next && wanted->joint <= JOINT_LINE && is_any_commands(&finder, wanted))
        wanted = wanted->next;
    if (wanted->kind == SHELL_SIMPLE && !wanted->next && wanted->joint <= JOINT_LINE &&
        !takes_any_words(&finder, wanted)) {
        if (wanted->words.count + wanted->assignments.count + wanted->redirects.count == 1 &&
            shell_pattern_word(pattern, wanted->words.items[0])->substitution) {
            find_substitution(&finder, wanted->words.items[0]);
            return finder.found;
        }
        FOR_EACH (invocation, finder.outline->invocations)
            if (attempt_step(attempt))
                add_matches(&finder, (*invocation)->span,
                            match_invocation(&finder, wanted, *invocation, &way_start));
        return finder.found;
    }
    FOR_EACH (step, finder.outline->steps)
        match_list(&finder, wanted, (struct command_run){.first = *step, .next = *step}, &way_start);
    return finder.found;
}
