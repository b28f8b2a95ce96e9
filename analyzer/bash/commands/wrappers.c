#include "analyzer/bash/commands/wrappers.h"

#include "analyzer/bash/commands/code.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/commands/wrapper_table.h"
#include "analyzer/globs.h"

/* One wrapper's arguments, as far as they have been read. */
struct wrapping {
    struct shell_walker *walker;
    const struct shell_call *call;
    const struct wrapper *wrapper;
    struct option_reader options;
    unsigned traits;
    bool has_started;        /* a command, or it is sure to start none */
    const char *placeholder; /* of xargs -I */
};

static void start(struct shell_walker *walker, const struct shell_call *call, struct shell_values argv)
{
    walker->invoke(walker, (struct shell_call){call->setting, call->step, argv, .is_wrapped = true,
                                               .is_alternative = call->is_alternative});
}

static struct shell_value constant(struct shell_walker *walker, const char *text, struct span span)
{
    struct shell_value value = {.span = span};

    placed_text_insert(walker->arena, &value.text, bytes_of(text), span);
    return value;
}

static void start_shell_code(struct wrapping *wrapping, const struct shell_value *code)
{
    struct shell_setting setting = *wrapping->call->setting;

    setting.arguments = (struct shell_values){0};
    setting.overlaps++;
    wrapping->has_started = true;
    shell_run_code(wrapping->walker, &setting, code, wrapping->call->invocation->span, RUN_BY_SH);
}

/* Cuts text at blanks outside quotes, as `env -S` and xargs do. With their escapes it is only a guess. */
static void split_text(struct shell_walker *walker, const struct shell_value *whole, struct shell_values *out)
{
    const char *text = shell_value_text(whole);
    struct shell_value empty = {.span = whole->span, .flow = whole->flow};
    struct shell_value word = {0};
    bool has_word = false;
    char quote = '\0';

    empty.is_uncertain = empty.may_split = empty.may_be_text =
        whole->is_uncertain || strpbrk(text, "\\$#\v\f\r");
    for (size_t at = 0; at <= whole->text.length && shell_spend(walker->work, sizeof(struct text_piece));
         at++) {
        bool is_escaped_blank = !quote && text[at] == '\\' && text[at + 1] == '_';

        if (!text[at] || is_escaped_blank || (!quote && strchr(" \t\n", text[at]))) {
            if (has_word && shell_spend(walker->work, 2 * sizeof(word)))
                *ARENA_APPEND(walker->arena, out) = word;
            at += is_escaped_blank;
            has_word = false;
            continue;
        }
        word = has_word ? word : empty;
        has_word = true;
        if (quote ? text[at] == quote : strchr("'\"", text[at]) != NULL)
            quote = (char)(quote ? '\0' : text[at]);
        else
            placed_text_copy(walker->arena, &word.text, &whole->text, span_between(at, at + 1));
    }
}

static void append_all(struct shell_walker *walker, struct shell_values *out, struct shell_values more)
{
    if (shell_spend(walker->work, 2 * more.count * sizeof(*more.items)))
        FOR_EACH (value, more)
            *ARENA_APPEND(walker->arena, out) = *value;
}

static void apply_option(struct wrapping *wrapping, const struct shell_option *option)
{
    const struct wrapper *wrapper = wrapping->wrapper;
    char letter = option->letter;

    if (letters_have(wrapper->code_letters, letter) && option->has_value)
        start_shell_code(wrapping, &option->value);
    if (letters_have(wrapper->shell_letters, letter))
        wrapping->traits |= WRAPPER_STARTS_SHELL;
    if (letters_have(wrapper->opaque_letters, letter))
        wrapping->traits |= WRAPPER_OPAQUE;
    if (letters_have(wrapper->direct_letters, letter))
        wrapping->traits &= ~(unsigned)(WRAPPER_JOINS | WRAPPER_PERMUTES);
    wrapping->has_started = wrapping->has_started || letters_have(wrapper->inert_letters, letter);
    if ((wrapper->traits & WRAPPER_APPENDS) && letters_have("Ii", letter)) {
        wrapping->placeholder = option->has_value ? shell_value_text(&option->value) : "{}";
        wrapping->traits |= option->value.is_uncertain ? WRAPPER_OPAQUE : 0U;
    }
    if (string_is(wrapper->name, "env") && letter == 'S' && option->has_value) {
        struct shell_values words = {0};

        split_text(wrapping->walker, &option->value, &words);
        append_all(wrapping->walker, &words, wrapping->options.rest);
        wrapping->options.rest = words;
    }
}

static void read_options(struct wrapping *wrapping)
{
    struct option_reader *options = &wrapping->options;
    struct shell_option option;

    for (;;) {
        while (shell_next_option(options, &option))
            apply_option(wrapping, &option);
        if (options->rest.count == 0 || wrapping->walker->unit->fault ||
            !((wrapping->traits & WRAPPER_PERMUTES) ||
              ((wrapping->traits & WRAPPER_ASSIGNS) && shell_value_is(&options->rest.items[0], "-"))))
            return;
        options->rest = shell_values_after(options->rest, 1);
    }
}

static void read_operands(struct wrapping *wrapping)
{
    struct option_reader *options = &wrapping->options;

    for (unsigned i = 0; i < wrapping->wrapper->operands && options->rest.count > 0; i++) {
        options->is_uncertain = options->is_uncertain || options->rest.items[0].may_split;
        options->rest = shell_values_after(options->rest, 1);
    }
    while ((wrapping->traits & WRAPPER_ASSIGNS) && options->rest.count > 0 &&
           strchr(shell_value_text(&options->rest.items[0]), '=')) {
        shell_assign(wrapping->walker, &options->rest.items[0], NULL);
        options->rest = shell_values_after(options->rest, 1);
    }
    /* As in `flock FILE -c CODE`. */
    if (wrapping->wrapper->operands > 0 && options->rest.count > 1 &&
        string_in(shell_value_text(&options->rest.items[0]), WORDS("-c", "--command"))) {
        options->is_uncertain = options->is_uncertain || options->rest.items[0].is_uncertain;
        start_shell_code(wrapping, &options->rest.items[1]);
    }
}

/* The value with `filling` in place of each placeholder. */
static struct shell_value fill(struct shell_walker *walker, const struct shell_value *value,
                               const char *placeholder, const struct shell_value *filling)
{
    const char *text = shell_value_text(value);
    struct shell_value filled = {.may_split = value->may_split};
    size_t at = 0;

    if (!*placeholder || !strstr(text, placeholder))
        return *value;
    for (const char *found; (found = strstr(text + at, placeholder));) {
        struct shell_value before =
            shell_value_slice(walker, value, span_between(at, (size_t)(found - text)));

        shell_value_append(walker, &filled, &before);
        shell_value_append(walker, &filled, filling);
        at = (size_t)(found - text) + strlen(placeholder);
    }

    struct shell_value after = shell_value_slice(walker, value, span_between(at, value->text.length));
    shell_value_append(walker, &filled, &after);
    filled.span = value->span;
    return filled;
}

/* xargs reads the input, and its command gets none. */
static void start_with_input(struct wrapping *wrapping)
{
    struct shell_walker *walker = wrapping->walker;
    struct shell_call call = *wrapping->call;
    struct shell_setting setting = *call.setting;
    struct shell_value input = shell_descriptor(walker, &setting, "0")->content;
    struct shell_value unknown = shell_value_unknown(walker, call.invocation->span, input.flow);
    struct shell_values argv = {0};

    if (input.text.length == 0 || !shell_can_spare(walker->work, input.text.length * SHELL_ITEM_WORK))
        input = unknown;
    shell_value_doubt(&input, 0);
    input.may_be_text = true;
    input.span = call.invocation->span;
    input.substitutions.count = 0;
    if (input.text.data[input.text.length - 1] == '\n')
        input = shell_value_slice(walker, &input, span_between(0, input.text.length - 1));
    FOR_EACH (word, wrapping->options.rest)
        *ARENA_APPEND(walker->arena, &argv) =
            wrapping->placeholder ? fill(walker, word, wrapping->placeholder, &input) : *word;
    if (!wrapping->placeholder)
        split_text(walker, &input, &argv);
    /* A later option may turn the placeholder off again. */
    unknown.may_split = true;
    *ARENA_APPEND(walker->arena, &argv) = unknown;
    unknown.flow = NULL;
    shell_descriptor_set(walker, &setting, "0", shell_stream_of(walker, &setting, &unknown));
    call.setting = &setting;
    start(walker, &call, argv);
}

static void start_command(struct wrapping *wrapping)
{
    struct shell_walker *walker = wrapping->walker;
    struct shell_values rest = wrapping->options.rest;

    if (rest.count == 0 && (wrapping->traits & WRAPPER_STARTS_SHELL)) {
        *ARENA_APPEND(walker->arena, &rest) = constant(walker, "sh", wrapping->call->invocation->span);
        start(walker, wrapping->call, rest);
    } else if (rest.count == 0) {
        shell_stream_write(walker, wrapping->call, NULL);
    } else if (wrapping->traits & WRAPPER_JOINS) {
        struct shell_value code = shell_values_join(walker, rest, " ");

        start_shell_code(wrapping, &code);
    } else if (wrapping->traits & WRAPPER_APPENDS) {
        start_with_input(wrapping);
    } else if ((wrapping->traits & WRAPPER_RUNS_PYTHON) &&
               glob_matches_any(WORDS("-", "*.py"), placed_text_bytes(&rest.items->text))) {
        struct shell_values argv = {0};

        *ARENA_APPEND(walker->arena, &argv) = constant(walker, "python", wrapping->call->invocation->span);
        append_all(walker, &argv, rest);
        start(walker, wrapping->call, argv);
    } else {
        start(walker, wrapping->call, rest);
    }
}

static bool may_end_action(const struct shell_value *word)
{
    return shell_value_is(word, ";") || shell_value_is(word, "+") || !shell_value_starts_surely(word, 1);
}

/* Starts the command of the action that `words` begin with. */
static void start_action(struct shell_walker *walker, const struct shell_call *call,
                         struct shell_values words)
{
    struct shell_values argv = {0};
    struct shell_setting setting = *call->setting;
    struct shell_call repeated = *call;

    FOR_EACH (word, words) {
        struct shell_value path = shell_value_unknown(walker, word->span, NULL);

        if (shell_value_is(word, "+") && word > words.items && shell_value_is(word - 1, "{}")) {
            argv.items[argv.count - 1].may_split = true;
            break;
        }
        if (shell_value_is(word, ";") || !shell_spend(walker->work, 2 * sizeof(*word)))
            break;
        *ARENA_APPEND(walker->arena, &argv) = fill(walker, word, "{}", &path);
    }
    setting.overlaps++;
    repeated.setting = &setting;
    start(walker, &repeated, argv);
}

static void follow_find(struct shell_walker *walker, const struct shell_call *call)
{
    struct shell_values words = shell_values_after(call->argv, 1);
    bool may_be_action = false;
    bool is_unknown = false;

    /* A word that is not known may be -exec, or end one early. Either matters only if an end can follow. */
    FOR_EACH (word, words) {
        is_unknown = is_unknown || word->may_split || (may_be_action && may_end_action(word));
        may_be_action = may_be_action || (word->is_uncertain &&
                                          (word->certain_length == 0 || shell_value_text(word)[0] == '-'));
    }
    if (is_unknown)
        shell_note_unknown(walker, call->invocation->span);
    shell_stream_write(walker, call, NULL);
    /* Even within an action: its -exec may only have been the value of a test. */
    for (size_t i = 0; i < words.count && !walker->unit->fault; i++)
        if (string_in(shell_value_text(&words.items[i]), WORDS("-exec", "-execdir", "-ok", "-okdir")))
            start_action(walker, call, shell_values_after(words, i + 1));
}

bool shell_follow_wrapper(struct shell_walker *walker, const struct shell_call *call)
{
    if (shell_invocation_may_be(call->invocation, "find")) {
        follow_find(walker, call);
        return true;
    }
    const struct wrapper *wrapper = wrapper_find(call->invocation);
    struct shell_values words = shell_values_after(call->argv, 1);
    if (!wrapper)
        return false;
    if (wrapper->subcommand) {
        while (words.count > 0 && !shell_value_is(&words.items[0], wrapper->subcommand))
            words = shell_values_after(words, 1);
        if (words.count == 0)
            return false;
        words = shell_values_after(words, 1);
    }

    struct wrapping wrapping = {
        walker, call, wrapper, {walker, &wrapper->syntax, .rest = words}, .traits = wrapper->traits};
    read_options(&wrapping);
    read_operands(&wrapping);
    if (wrapping.options.is_uncertain || (wrapping.traits & WRAPPER_OPAQUE))
        shell_note_unknown(walker, call->invocation->span);
    if (wrapping.has_started)
        return !wrapper->inert_letters;
    start_command(&wrapping);
    return true;
}
