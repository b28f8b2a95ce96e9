#include "analyzer/bash/commands/builtins.h"

#include "analyzer/bash/commands/code.h"
#include "analyzer/bash/commands/effects.h"
#include "analyzer/bash/commands/interpreters.h"
#include "analyzer/bash/commands/options.h"
#include "analyzer/bash/commands/output.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"

/* One builtin's call, with its options read. */
struct builtin_call {
    struct shell_walker *walker;
    const struct shell_call *call;
    struct span span;
    struct LIST_OF(struct shell_option) options;
    struct shell_values operands;
    bool is_uncertain; /* it may have other options */
};

static const struct shell_option *find_option(const struct builtin_call *builtin, const char *letters)
{
    FOR_EACH (option, builtin->options)
        if (letters_have(letters, option->letter))
            return option;
    return NULL;
}

static struct shell_site site_of(const struct builtin_call *builtin)
{
    return (struct shell_site){builtin->walker, builtin->call->setting, builtin->call->step};
}

static struct shell_variable *variable_named(struct builtin_call *builtin, const struct shell_value *name)
{
    struct shell_site site = site_of(builtin);

    shell_walk_reexpanded(&site, name);
    return shell_variable_named(builtin->walker, name);
}

static void set_named(struct builtin_call *builtin, const struct shell_value *name, struct shell_value value,
                      unsigned facts)
{
    struct shell_variable *variable = variable_named(builtin, name);

    if (!variable)
        return;
    value.span = builtin->span;
    shell_value_doubt(&value, 0);
    shell_variable_set(builtin->walker, variable, value, NULL);
    shell_variable_add_facts(builtin->walker, variable, facts);
}

static void run_eval(struct builtin_call *builtin)
{
    struct shell_values words = shell_values_after(builtin->call->argv, 1);
    struct shell_value code = shell_values_join(
        builtin->walker, shell_values_after(words, words.count > 0 && shell_value_is(words.items, "--")),
        " ");

    FOR_EACH (word, words)
        if (word->word && word->word->is_assignment)
            shell_value_doubt(&code, 0);
    shell_run_code(builtin->walker, builtin->call->setting, &code, builtin->span, RUN_HERE);
}

/* For code that may run at any later time, with any input. */
static void run_later(struct builtin_call *builtin, const struct shell_value *code)
{
    struct shell_setting later = *builtin->call->setting;

    later.overlaps++;
    later.conditions++;
    shell_run_code(builtin->walker, &later, code, builtin->span, RUN_HERE);
}

static void run_trap(struct builtin_call *builtin)
{
    struct shell_values operands = builtin->operands;

    if (builtin->is_uncertain)
        shell_note_unknown_here(builtin->walker, builtin->span);
    if (!find_option(builtin, "lp") && operands.count > 0 &&
        (operands.count > 1 || operands.items->may_split) && !shell_value_is(operands.items, "-"))
        run_later(builtin, operands.items);
}

static void run_source(struct builtin_call *builtin)
{
    shell_follow_source(builtin->walker, builtin->call);
}

/* An alias can stand for any part of a command, so its value is only a guess at what runs. */
static void run_alias(struct builtin_call *builtin)
{
    FOR_EACH (operand, builtin->operands) {
        size_t start = strcspn(shell_value_text(operand), "=");

        if (start == operand->text.length && !operand->is_uncertain)
            continue;
        struct shell_value code =
            shell_value_slice(builtin->walker, operand,
                              span_between(start + (start < operand->text.length), operand->text.length));
        shell_value_doubt(&code, 0);
        run_later(builtin, &code);
    }
}

static void run_declare(struct builtin_call *builtin)
{
    struct shell_walker *walker = builtin->walker;
    const struct shell_call *call = builtin->call;
    const char *name = call->invocation->name;
    bool only_marks = string_in(name, WORDS("export", "readonly"));
    bool is_sure = !call->is_wrapped && !call->is_alternative && shell_value_is(call->argv.items, name) &&
                   !shell_variable(walker, bytes_of(name))->function && call->step->redirections.count == 0 &&
                   (string_is(name, "local") ? call->setting->function != NULL : true) &&
                   (only_marks || !call->setting->is_posix) && builtin->options.count == 0;
    struct shell_site site = site_of(builtin);

    /* With -n a name leads to another variable, and with -i each value is arithmetic. */
    if (!only_marks && find_option(builtin, "ni"))
        shell_note_unknown_here(walker, builtin->span);
    FOR_EACH (operand, builtin->operands) {
        if (find_option(builtin, "fF") && !operand->is_uncertain)
            continue;
        struct shell_variable *variable =
            shell_assign(walker, operand, is_sure ? call->setting->region : NULL);
        size_t start = strcspn(shell_value_text(operand), "=");

        if (!variable)
            continue;
        if (start == operand->text.length && !only_marks)
            shell_variable_set(walker, variable,
                               (struct shell_value){.is_uncertain = true, .span = operand->span}, NULL);
        if (find_option(builtin, "aAlucI") || (start == operand->text.length && string_is(name, "readonly")))
            shell_variable_add_facts(walker, variable,
                                     FACT_CHANGES | (find_option(builtin, "aA") ? FACT_ARRAY : 0U));
        /* A value in parentheses is parsed once more if the variable is an array. */
        bool is_list =
            operand->word && operand->word->parts.items[operand->word->parts.count - 1].kind == PART_ARRAY;
        bool may_be_list =
            start < operand->text.length && (shell_value_text(operand)[start + 1] == '(' ||
                                             (operand->may_be_text && operand->certain_length <= start + 1));
        if (!is_list && may_be_list && !shell_variable_lacks(walker, variable, FACT_ARRAY)) {
            shell_note_unknown_here(walker, operand->span);
            shell_walk_reexpanded(&site, operand);
        }
    }
}

static void run_read(struct builtin_call *builtin)
{
    struct shell_walker *walker = builtin->walker;
    bool reads_lines = !string_is(builtin->call->invocation->name, "read");
    const struct shell_option *descriptor = find_option(builtin, "u");
    const struct shell_value *input =
        &shell_descriptor(walker, builtin->call->setting,
                          descriptor ? shell_value_text(&descriptor->value) : "0")
             ->content;
    struct shell_value line =
        shell_value_slice(walker, input, span_between(0, strcspn(shell_value_text(input), "\n")));

    line.may_be_text = true;
    if (builtin->is_uncertain || (reads_lines && find_option(builtin, "C")))
        shell_note_unknown_here(walker, builtin->span);
    FOR_EACH (option, builtin->options) {
        if (option->letter == 'a' && option->has_value)
            set_named(builtin, &option->value, line, FACT_ARRAY);
        if (option->letter == 'C' && option->has_value)
            run_later(builtin, &option->value);
    }
    FOR_EACH (name, builtin->operands)
        set_named(builtin, name, line, reads_lines ? FACT_ARRAY : 0);
    if (builtin->operands.count == 0)
        shell_variable_set(walker, shell_variable(walker, bytes_of(reads_lines ? "MAPFILE" : "REPLY")), line,
                           NULL);
}

/* printf -v and wait -p. */
static void run_with_result(struct builtin_call *builtin)
{
    bool is_printf = string_is(builtin->call->invocation->name, "printf");
    const struct shell_value *first = builtin->operands.items;
    bool is_number = builtin->options.count == 0 && first && !first->may_be_text;

    if (builtin->is_uncertain && !is_number &&
        (!first || builtin->operands.count > 1 || first->may_split || !is_printf))
        shell_note_unknown_here(builtin->walker, builtin->span);
    FOR_EACH (option, builtin->options) {
        if (!option->has_value)
            continue;
        struct shell_value result = shell_format(builtin->walker, builtin->operands);

        result.may_be_text = true;
        set_named(builtin, &option->value, result, 0);
    }
    /* Its %n sets the variable that an argument names. */
    for (const char *at = is_printf && first ? shell_value_text(first) : ""; (at = strchr(at, '%'));
         at += *at != '\0') {
        at += 1 + strspn(at + 1, "-+ #'.*0123456789hjlLtz");
        if (*at == 'n') {
            shell_note_unknown_here(builtin->walker, builtin->span);
            break;
        }
    }
    if (is_printf && first && first->may_be_text && builtin->operands.count > 1)
        shell_note_unknown_here(builtin->walker, builtin->span);
}

static void run_getopts(struct builtin_call *builtin)
{
    if (builtin->operands.count > 0 && builtin->operands.items->may_split)
        shell_note_unknown_here(builtin->walker, builtin->span);
    if (builtin->operands.count > 1)
        set_named(builtin, &builtin->operands.items[1],
                  shell_value_unknown(builtin->walker, builtin->span, NULL), 0);
}

static void run_unset(struct builtin_call *builtin)
{
    FOR_EACH (name, builtin->operands) {
        set_named(builtin, name, (struct shell_value){0}, 0);
        shell_variable_add_facts(builtin->walker,
                                 shell_variable(builtin->walker, placed_text_bytes(&name->text)), FACT_UNSET);
    }
}

static void run_let(struct builtin_call *builtin)
{
    struct shell_site site = site_of(builtin);
    struct shell_values words = shell_values_after(builtin->call->argv, 1);

    FOR_EACH (word, words) {
        if (!word->word || word->is_glob ||
            memchr(shell_word_spelling(word->word).data, '{', shell_word_spelling(word->word).length))
            shell_note_unknown_here(builtin->walker, word->span);
        if (word->word)
            shell_check_arithmetic(&site, word->word);
    }
}

/* Its -v takes a variable's name, whose subscript is arithmetic. */
static void run_test(struct builtin_call *builtin)
{
    struct shell_values words = shell_values_after(builtin->call->argv, 1);
    struct shell_site site = site_of(builtin);
    bool may_follow_option = false;

    FOR_EACH (word, words) {
        if ((word->may_split && word->may_be_text) ||
            (may_follow_option && (word->may_be_text || strchr(shell_value_text(word), '[')))) {
            shell_note_unknown_here(builtin->walker, word->span);
            shell_walk_reexpanded(&site, word);
        }
        may_follow_option = shell_value_is(word, "-v") ||
                            (word->may_be_text && word->certain_length < strlen("-v")) ||
                            (may_follow_option && word->may_split);
    }
}

/* With these, bash takes arguments for assignments, or changes a line before it parses it. */
static void run_set(struct builtin_call *builtin)
{
    struct shell_values words = shell_values_after(builtin->call->argv, 1);
    bool is_unknown = builtin->is_uncertain || find_option(builtin, "kH");

    FOR_EACH (word, words) {
        if (shell_value_is(word, "--") && !word->is_uncertain)
            break;
        is_unknown = is_unknown || word->is_uncertain ||
                     string_in(shell_value_text(word), WORDS("keyword", "histexpand", "history")) ||
                     (shell_value_text(word)[0] == '-' && strpbrk(shell_value_text(word), "kH"));
    }
    if (is_unknown)
        shell_note_unknown_here(builtin->walker, builtin->span);
}

static void run_shopt(struct builtin_call *builtin)
{
    FOR_EACH (name, builtin->operands)
        if (name->is_uncertain ||
            !string_in(shell_value_text(name),
                       WORDS("nullglob", "globstar", "dotglob", "failglob", "nocaseglob", "nocasematch",
                             "inherit_errexit", "pipefail")))
            shell_note_unknown(builtin->walker, name->span);
}

static void run_opaque(struct builtin_call *builtin)
{
    shell_note_unknown_here(builtin->walker, builtin->span);
    FOR_EACH (option, builtin->options)
        if (option->has_value)
            run_later(builtin, &option->value);
}

/* hash -p and jobs -x. */
static void run_opaque_option(struct builtin_call *builtin)
{
    if (builtin->is_uncertain ||
        find_option(builtin, string_is(builtin->call->invocation->name, "hash") ? "p" : "x"))
        run_opaque(builtin);
}

static void run_mkfifo(struct builtin_call *builtin)
{
    FOR_EACH (path, builtin->operands)
        shell_stream_add_named_pipe(builtin->walker, builtin->call->setting, path);
}

static void run_exit(struct builtin_call *builtin)
{
    builtin->walker->exits++;
}

static const struct builtin {
    const char *const *names;
    void (*run)(struct builtin_call *builtin);
    struct option_syntax syntax;
    bool runs_code;
} builtins[] = {
    {WORDS("eval"), run_eval, .runs_code = true},
    {WORDS("source", "."), run_source, .runs_code = true},
    {WORDS("trap"), .run = run_trap},
    {WORDS("alias"), .run = run_alias},
    {WORDS("declare", "typeset", "local", "export", "readonly"), run_declare, .syntax.takes_plus = true},
    {WORDS("read"), run_read, .syntax.valued = "adinNptu"},
    {WORDS("mapfile", "readarray"), run_read, .syntax.valued = "cCdnOsu"},
    {WORDS("printf"), run_with_result, .syntax.valued = "v"},
    {WORDS("wait"), run_with_result, .syntax.valued = "p"},
    {WORDS("getopts"), .run = run_getopts},
    {WORDS("unset"), .run = run_unset},
    {WORDS("let"), .run = run_let},
    {WORDS("test", "["), .run = run_test},
    {WORDS("set"), run_set, .syntax.takes_plus = true},
    {WORDS("shopt"), .run = run_shopt},
    {WORDS("hash", "jobs"), run_opaque_option, .syntax.valued = "p"},
    {WORDS("enable", "fc", "bind", "compgen", "complete"), run_opaque, .syntax.valued = "Cx"},
    {WORDS("mkfifo", "mknod"), run_mkfifo, .syntax.valued = "m"},
    {WORDS("exit", "return", "break"), .run = run_exit},
};

bool shell_follow_builtin(struct shell_walker *walker, const struct shell_call *call)
{
    for (const struct builtin *each = builtins; each < builtins + COUNT_OF(builtins); each++) {
        if (!string_in(call->invocation->name, each->names))
            continue;
        struct option_reader reader = {walker, &each->syntax, .rest = shell_values_after(call->argv, 1)};
        struct builtin_call builtin = {walker, call, .span = call->invocation->span};

        for (struct shell_option option;
             shell_next_option(&reader, &option) && shell_spend(walker->work, sizeof(option));)
            *ARENA_APPEND(walker->arena, &builtin.options) = option;
        builtin.operands = reader.rest;
        builtin.is_uncertain = reader.is_uncertain;
        each->run(&builtin);
        return each->runs_code;
    }
    return false;
}
