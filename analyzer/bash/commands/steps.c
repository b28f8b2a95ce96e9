#include "analyzer/bash/commands/steps.h"

#include "analyzer/bash/commands/expansion.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/syntax/clauses.h"
#include "analyzer/globs.h"

static struct shell_value read_document(struct shell_expansion *expansion,
                                        const struct shell_redirect *redirect)
{
    const struct placed_text *body = &redirect->body;
    struct shell_value value = {.text = *body, .span = shell_word_span(redirect->target)};

    if (!redirect->is_literal && strpbrk(placed_text_bytes(body).data, "$`\\")) {
        const struct shell_word *word = shell_walk_document(&expansion->site, body);

        value = shell_expand_whole(expansion, word);
        if (word->range.end < body->length)
            shell_value_doubt(&value, value.text.length);
    } else if (placed_text_has_gap(body)) {
        shell_value_doubt(&value, 0);
        value.flow = expansion->site.setting->gap_flow;
    }
    return value;
}

static struct shell_value read_target(struct shell_expansion *expansion,
                                      const struct shell_redirect *redirect)
{
    struct shell_values fields = {0};

    if (redirect->kind == REDIRECT_DOCUMENT)
        return read_document(expansion, redirect);
    shell_walk_word(&expansion->site, redirect->target);
    if (redirect->kind != REDIRECT_STRING)
        shell_expand(expansion, redirect->target, &fields);
    return fields.count == 1 ? fields.items[0] : shell_expand_whole(expansion, redirect->target);
}

void shell_walk_redirects(struct shell_walker *walker, struct shell_setting *setting, struct shell_step *step)
{
    struct shell_expansion expansion = {.site = {walker, setting, step}};

    FOR_EACH (redirect, step->syntax->redirects) {
        if (!shell_spend(walker->work, sizeof(struct shell_redirection)))
            return;

        struct shell_redirection redirection = {*redirect, read_target(&expansion, *redirect)};

        *ARENA_APPEND(walker->arena, &step->redirections) = redirection;
        shell_redirect(walker, setting, &redirection);
    }
}

static bool has_more_guesses(const struct shell_expansion *expansion)
{
    const struct shell_command *syntax = expansion->site.step->syntax;

    return expansion->choice < expansion->choice_count && !expansion->site.walker->unit->fault &&
           shell_can_spare(expansion->site.walker->work,
                           (size_t)(syntax->range.end - syntax->range.start) * SHELL_ITEM_WORK);
}

/* `region` is NULL unless the values last. */
static void walk_assignments(const struct shell_site *site, const struct shell_region *region)
{
    const struct shell_command *syntax = site->step->syntax;
    bool is_read = syntax->words.count > 0 && shell_word_is_in(syntax->words.items[0], WORDS("read")) &&
                   !shell_may_be_function(site->walker, "read");

    FOR_EACH (word, syntax->assignments) {
        struct shell_expansion expansion = {.site = *site};
        struct shell_values values = {0};

        shell_walk_word(site, *word);
        do {
            struct shell_value value = shell_expand_whole(&expansion, *word);

            *ARENA_APPEND(site->walker->arena, &values) = value;
            expansion.choice++;
        } while (has_more_guesses(&expansion));
        *ARENA_APPEND(site->walker->arena, &site->step->assignments) = values.items[0];
        if (glob_matches_any(WORDS("PS4=*", "BASH_ENV=*"), shell_word_spelling(*word)))
            shell_walk_reexpanded(site, values.items);
        if (is_read && starts_with(shell_word_spelling(*word), "IFS="))
            continue;
        for (size_t i = values.count; i-- > 0;)
            shell_assign(site->walker, &values.items[i], region);
    }
}

/* After eval and let, only an array's NAME=(...) stays whole. */
static void expand_words(struct shell_expansion *expansion, struct shell_values *argv)
{
    const struct shell_command *syntax = expansion->site.step->syntax;

    FOR_EACH (each, syntax->words) {
        struct shell_word *word = *each;

        if (word->is_assignment && !shell_word_is_array(word) &&
            shell_word_is_in(syntax->words.items[0], WORDS("eval", "let"))) {
            word = ARENA_NEW(expansion->site.walker->arena, struct shell_word);
            *word = **each;
            word->is_assignment = false;
        }
        shell_expand(expansion, word, argv);
    }
}

static bool may_be_exec(struct shell_values argv)
{
    FOR_EACH (word, argv)
        if (!string_in(shell_value_text(word), WORDS("command", "builtin")) &&
            shell_value_text(word)[0] != '-')
            return shell_value_is(word, "exec");
    return false;
}

void shell_walk_simple(struct shell_walker *walker, const struct shell_setting *setting,
                       struct shell_step *step)
{
    const struct shell_command *syntax = step->syntax;
    struct shell_expansion expansion = {.site = {walker, setting, step}};
    struct shell_setting redirected = *setting;
    struct LIST_OF(struct shell_values) choices = {0};

    FOR_EACH (word, syntax->words)
        shell_walk_word(&expansion.site, *word);
    do {
        struct shell_values argv = {0};

        expand_words(&expansion, &argv);
        *ARENA_APPEND(walker->arena, &choices) = argv;
        expansion.choice++;
    } while (has_more_guesses(&expansion));
    walk_assignments(&expansion.site,
                     syntax->words.count + syntax->redirects.count == 0 ? setting->region : NULL);
    shell_walk_redirects(walker, &redirected, step);
    FOR_EACH (argv, choices)
        walker->invoke(walker,
                       (struct shell_call){&redirected, step, *argv, .is_alternative = argv > choices.items});

    struct shell_values argv = choices.items[0];
    if (may_be_exec(argv))
        shell_descriptors_keep(walker, setting, &redirected, step->span);
    /* $(< file) */
    if (argv.count == 0 && syntax->redirects.count > 0) {
        data_flow_connect(walker->arena, shell_descriptor(walker, &redirected, "0")->content.flow,
                          step->output);
        shell_stream_write(walker, &(struct shell_call){&redirected, .step = step}, NULL);
    }
}

static void check_test(const struct shell_site *site)
{
    struct shell_values words = site->step->words;

    for (size_t i = 0; i + 1 < words.count; i++) {
        const char *text = shell_value_text(&words.items[i]);
        const struct shell_value *next = &words.items[i + 1];

        if (i > 0 && string_in(text, WORDS("-eq", "-ne", "-lt", "-le", "-gt", "-ge"))) {
            shell_check_arithmetic(site, words.items[i - 1].word);
            shell_check_arithmetic(site, next->word);
        } else if (string_is(text, "-v")) {
            shell_variable_named(site->walker, next);
            shell_walk_reexpanded(site, next);
        }
    }
}

static void set_loop_variable(struct shell_walker *walker, const struct shell_step *step)
{
    struct shell_values values = shell_values_after(step->words, 1);
    struct shell_variable *variable =
        step->words.count > 0 ? shell_variable_named(walker, step->words.items) : NULL;

    if (!variable)
        return;
    shell_variable_add_facts(walker, variable, FACT_CHANGES);
    if (!step->syntax->has_values)
        shell_variable_set(walker, variable, shell_value_unknown(walker, step->words.items->span, NULL),
                           NULL);
    FOR_EACH (value, values)
        if (shell_spend(walker->work, sizeof(*value)))
            shell_variable_set(walker, variable, *value, NULL);
}

void shell_walk_head(struct shell_walker *walker, const struct shell_setting *setting,
                     struct shell_step *step)
{
    const struct shell_command *syntax = step->syntax;
    struct shell_expansion expansion = {.site = {walker, setting, step}};

    FOR_EACH (word, syntax->words) {
        shell_walk_word(&expansion.site, *word);
        if (syntax->kind == SHELL_ARITHMETIC || syntax->kind == SHELL_COUNTING_FOR)
            shell_check_arithmetic(&expansion.site, *word);
        if (syntax->kind == SHELL_FOR && word > syntax->words.items) {
            shell_expand(&expansion, *word, &step->words);
        } else {
            struct shell_value value = shell_expand_whole(&expansion, *word);

            *ARENA_APPEND(walker->arena, &step->words) = value;
        }
    }
    if (syntax->kind == SHELL_TEST)
        check_test(&expansion.site);
    if (syntax->kind == SHELL_FOR)
        set_loop_variable(walker, step);
}
