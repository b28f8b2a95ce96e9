#include "analyzer/bash/commands/builtins.h"

#include <strings.h>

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
    shell_share_script_input(builtin->walker, &later, builtin->span);
    shell_run_code(builtin->walker, &later, code, builtin->span, RUN_HERE);
}

static void run_trap(struct builtin_call *builtin)
{
    struct shell_values operands = builtin->operands;
    bool is_unknown = builtin->is_uncertain;

    /* One for DEBUG runs within other commands' pipes. */
    FOR_EACH (operand, operands)
        is_unknown =
            is_unknown || operand->is_uncertain || strcasecmp(shell_value_text(operand), "DEBUG") == 0;
    if (is_unknown)
        shell_note_unknown_here(builtin->walker, builtin->span);
    if (!find_option(builtin, "lp") && operands.count > 1 && !shell_value_is(operands.items, "-"))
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

/* Whether the call is the builtin for certain, and does nothing but assign. */
static bool surely_assigns(const struct builtin_call *builtin, bool only_marks)
{
    const struct shell_call *call = builtin->call;
    const char *name = call->invocation->name;

    return !call->is_wrapped && !call->is_alternative && shell_value_is(call->argv.items, name) &&
           call->step->redirections.count + builtin->options.count == 0 &&
           (!string_is(name, "local") || call->setting->function) &&
           (only_marks || !call->setting->is_posix) && !shell_may_be_function(builtin->walker, name);
}

/* A value in parentheses is parsed once more if the variable is an array. */
static void check_quoted_array(struct builtin_call *builtin, struct shell_variable *variable,
                               const struct shell_value *operand, size_t value_start)
{
    struct shell_site site = site_of(builtin);
    bool may_be_list = shell_value_text(operand)[value_start] == '(' ||
                       (operand->may_be_text && operand->certain_length <= value_start);

    if (!may_be_list || shell_word_is_array(operand->word) ||
        shell_variable_lacks(builtin->walker, variable, FACT_ARRAY))
        return;
    shell_note_unknown_here(builtin->walker, operand->span);
    shell_walk_reexpanded(&site, operand);
}

static void run_declare(struct builtin_call *builtin)
{
    struct shell_walker *walker = builtin->walker;
    const char *name = builtin->call->invocation->name;
    bool only_marks = string_in(name, WORDS("export", "readonly"));
    const struct shell_region *region =
        surely_assigns(builtin, only_marks) ? builtin->call->setting->region : NULL;
    bool names_functions = find_option(builtin, "fF");
    unsigned facts = (find_option(builtin, "aAlucIr") ? FACT_CHANGES : 0U) |
                     (find_option(builtin, "aA") ? FACT_ARRAY : 0U);

    /* With -n a name leads to another variable, and with -i each value is arithmetic. */
    if (!only_marks && find_option(builtin, "ni"))
        shell_note_unknown_here(walker, builtin->span);
    FOR_EACH (operand, builtin->operands) {
        const char *equals = strchr(shell_value_text(operand), '=');
        struct shell_variable *variable = names_functions && !equals && !operand->is_uncertain
                                              ? NULL
                                              : shell_assign(walker, operand, region);

        if (!variable)
            continue;
        shell_variable_add_facts(walker, variable, facts);
        if (equals)
            check_quoted_array(builtin, variable, operand, (size_t)(equals + 1 - shell_value_text(operand)));
        else if (!string_is(name, "export"))
            shell_variable_set(walker, variable,
                               (struct shell_value){.is_uncertain = true, .span = operand->span}, NULL);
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
    const struct shell_option *delimiter = find_option(builtin, "d");
    /* After -d '' it reads all of the input. */
    const char ends[] = {(char)(delimiter ? shell_value_text(&delimiter->value)[0] : '\n'), '\0'};
    struct shell_value line =
        shell_value_slice(walker, input, span_between(0, strcspn(shell_value_text(input), ends)));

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

/* For the value of printf's -v, or of wait's -p. */
static void set_result(struct builtin_call *builtin, struct shell_value result)
{
    result.may_be_text = true;
    FOR_EACH (option, builtin->options)
        if (option->has_value)
            set_named(builtin, &option->value, result, 0);
}

/* Whether it has %n, which sets the variable that an argument names. */
static bool counts_into_variable(const char *format)
{
    for (const char *at = format; (at = strchr(at, '%')); at += *at != '\0') {
        at += 1 + strspn(at + 1, "-+ #'.*0123456789hjlLtz");
        if (*at == 'n')
            return true;
    }
    return false;
}

static void run_printf(struct builtin_call *builtin)
{
    const struct shell_value *format = builtin->operands.items;
    bool has_arguments = format && (builtin->operands.count > 1 || format->may_split);

    if ((builtin->is_uncertain && builtin->options.count > 0) ||
        (has_arguments && (format->may_be_text || counts_into_variable(shell_value_text(format)))))
        shell_note_unknown_here(builtin->walker, builtin->span);
    if (builtin->options.count > 0)
        set_result(builtin, shell_format(builtin->walker, builtin->operands));
}

static void run_wait(struct builtin_call *builtin)
{
    if (builtin->is_uncertain &&
        (builtin->options.count > 0 || (builtin->operands.count > 0 && builtin->operands.items->may_be_text)))
        shell_note_unknown_here(builtin->walker, builtin->span);
    set_result(builtin, shell_value_unknown(builtin->walker, builtin->span, NULL));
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

/* Some options change how bash reads a command. */
static void run_set(struct builtin_call *builtin)
{
    struct shell_values words = builtin->call->argv;
    bool is_unknown = false;
    size_t first = 1;

    for (; first < words.count; first++) {
        const struct shell_value *word = &words.items[first];
        const char *text = shell_value_text(word);
        bool is_option = text[0] == '-' || text[0] == '+';

        is_unknown = is_unknown || (word->is_uncertain && (is_option || word->certain_length == 0)) ||
                     (is_option && strpbrk(text, "BHk")) ||
                     string_in(text, WORDS("braceexpand", "histexpand", "history", "keyword", "posix"));
        if (string_is(text, "--"))
            break;
    }
    if (is_unknown)
        shell_note_unknown_here(builtin->walker, builtin->span);
    if (first < words.count || builtin->options.count == 0)
        builtin->walker->set_arguments = shell_values_after(words, first < words.count ? first : 0);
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
    {WORDS("printf"), run_printf, .syntax.valued = "v"},
    {WORDS("wait"), run_wait, .syntax.valued = "p"},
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
