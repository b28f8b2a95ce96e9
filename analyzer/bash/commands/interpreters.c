#include "analyzer/bash/commands/interpreters.h"

#include <ctype.h>
#include <sys/param.h>

#include "analyzer/bash/commands/code.h"
#include "analyzer/bash/commands/options.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/globs.h"

enum {
    MAX_EVALUATED_LENGTH = 48
};

enum interpreter_kind {
    INTERPRETER_BASH,
    INTERPRETER_SH,
    INTERPRETER_OTHER_SHELL, /* its text is read as bash, which is only a guess */
    INTERPRETER_PYTHON,
    INTERPRETER_OTHER,
};

static const struct interpreter {
    const char *const *names; /* without a version */
    enum interpreter_kind kind;
    struct option_syntax syntax;
    const char *code_letters;  /* the value is the program */
    const char *other_letters; /* the program is elsewhere, or there is none */
    const char *subcommand;    /* it may come before the program, as in `deno run` */
} interpreters[] = {
    {WORDS("bash", "rbash"), .kind = INTERPRETER_BASH},
    {WORDS("sh", "dash", "ash", "hush", "posh"), .kind = INTERPRETER_SH},
    {WORDS("zsh", "ksh", "mksh", "yash", "fish", "csh", "tcsh"), .kind = INTERPRETER_OTHER_SHELL},
    {WORDS("python", "pypy", "ipython"),
     INTERPRETER_PYTHON,
     {"cmWX", .long_options = WORDS("-=check-hash-based-pycs", "V:version", "h:help")},
     .code_letters = "c",
     .other_letters = "mVh"},
    {WORDS("perl"),
     INTERPRETER_OTHER,
     {"eEI", "CdDFimMx", .long_options = WORDS("v:version")},
     .code_letters = "eE",
     .other_letters = "cvV"},
    {WORDS("ruby"),
     INTERPRETER_OTHER,
     {"eCEIr", "FiWx", .long_options = WORDS("v:version")},
     .code_letters = "e",
     .other_letters = "cv"},
    {WORDS("node", "nodejs", "tsx", "ts-node"),
     INTERPRETER_OTHER,
     {"er", .long_options = WORDS("e=eval", "r=require", "r=import", "-=input-type", "v:version", "c:check")},
     .code_letters = "e",
     .other_letters = "cv"},
    {WORDS("deno", "bun"),
     INTERPRETER_OTHER,
     {"ce", .long_options = WORDS("e=eval", "c=config", "-=ext", "v:version")},
     "e",
     "vV",
     "run"},
    {WORDS("php"),
     INTERPRETER_OTHER,
     {.valued = "BcdEFrRS"},
     .code_letters = "BErR",
     .other_letters = "FlSv"},
    {WORDS("lua", "luajit", "Rscript"),
     INTERPRETER_OTHER,
     {.valued = "el"},
     .code_letters = "e",
     .other_letters = "v"},
    {WORDS("tclsh", "pwsh", "julia", "irb", "expect"),
     INTERPRETER_OTHER,
     {.valued = "ce"},
     .code_letters = "ce",
     .other_letters = "v"},
};

/* One for all of a shell's options: -o takes the next word even when other letters follow it. */
static const struct option_syntax shell_syntax = {
    .long_options = WORDS("i=rcfile", "i=init-file", "l:login", "l:debugger", "l:posix"), .takes_plus = true};

/* As in python3.13t. */
static bool is_version(const char *text)
{
    size_t length = strspn(text, "0123456789.");

    return !text[length] || (length > 0 && text[0] != '.' && !text[length + 1]);
}

static const struct interpreter *find_interpreter(const struct shell_invocation *invocation)
{
    const char *name = invocation->name;

    for (const struct interpreter *each = interpreters; each < interpreters + COUNT_OF(interpreters);
         each++) {
        for (const char *const *known = each->names; *known; known++) {
            size_t length = strlen(*known);

            if (strncmp(name, *known, length) == 0 && is_version(name + length))
                return each;
            if (invocation->argv.items[0].is_glob && shell_invocation_may_be(invocation, *known))
                return each;
        }
    }
    return NULL;
}

/* The stream that holds the script, whose path is NULL for the input. NULL for a file. */
static struct shell_stream *open_script(struct shell_walker *walker, const struct shell_call *call,
                                        const struct shell_value *path)
{
    if (!path)
        return shell_descriptor(walker, call->setting, "0");
    return shell_stream_at(walker, call->setting, path);
}

/* The commands of a script on the input share that input, and get the rest of the script if they read it. */
static void run_script(struct shell_walker *walker, const struct shell_call *call,
                       struct shell_setting *setting, const struct shell_value *path,
                       enum shell_runner runner)
{
    struct shell_stream *stream = open_script(walker, call, path);
    struct span span = call->invocation->span;

    if (!stream) {
        (runner == RUN_HERE ? shell_note_unknown_here : shell_note_unknown)(walker, span);
        shell_stream_write(walker, call, NULL);
        return;
    }
    struct shell_value code = shell_stream_read(stream, setting);
    if (stream == shell_descriptor(walker, setting, "0"))
        shell_share_script_input(walker, setting, span);
    if (path && path->is_uncertain && path->substitutions.count == 0)
        shell_value_doubt(&code, 0);
    /* Nothing of the block shows what is in it. */
    if (shell_value_is_only_gaps(&code))
        code = shell_value_unknown(walker, span, code.flow);
    shell_run_code(walker, setting, &code, span, runner);
}

void shell_follow_source(struct shell_walker *walker, const struct shell_call *call)
{
    struct shell_setting setting = *call->setting;
    struct shell_values words = shell_values_after(call->argv, 1);

    if (words.count > 0 && shell_value_is(&words.items[0], "--"))
        words = shell_values_after(words, 1);
    if (words.count > 1)
        setting.arguments = words;
    if (words.count > 0)
        run_script(walker, call, &setting, &words.items[0], RUN_HERE);
}

struct shell_options {
    bool has_code;
    bool reads_input;
    bool runs_nothing;
    bool runs_more; /* than its text shows */
    struct shell_values operands;
};

/* Bash takes its long options with one dash too. */
static void skip_long_options(struct option_reader *reader)
{
    while (reader->rest.count > 0 &&
           string_in(shell_value_text(reader->rest.items),
                     WORDS("-norc", "-noprofile", "-verbose", "-posix", "-login", "-debug", "-debugger"))) {
        reader->is_uncertain = true;
        reader->rest = shell_values_after(reader->rest, 1);
    }
}

static struct shell_options read_shell_options(struct shell_walker *walker, const struct shell_call *call)
{
    struct option_reader reader = {walker, &shell_syntax, .rest = shell_values_after(call->argv, 1)};
    struct shell_options found = {.runs_nothing =
                                      reader.rest.count > 0 && string_in(shell_value_text(reader.rest.items),
                                                                         WORDS("-n", "--version", "--help"))};
    struct shell_option option;
    size_t names = 0;

    for (skip_long_options(&reader); shell_next_option(&reader, &option); skip_long_options(&reader)) {
        found.has_code = found.has_code || option.letter == 'c';
        found.reads_input = found.reads_input || option.letter == 's';
        found.runs_nothing = found.runs_nothing && !option.is_plus;
        /* Start-up files, and options that change how a command is read. */
        found.runs_more = found.runs_more || letters_have("ilBHkO", option.letter);
        names += letters_have("oO", option.letter);
        for (; reader.offset == 0 && names > 0 && reader.rest.count > 0; names--) {
            found.runs_more = found.runs_more || reader.rest.items->is_uncertain ||
                              !string_in(shell_value_text(reader.rest.items),
                                         WORDS("pipefail", "errexit", "nounset", "xtrace", "noglob"));
            reader.rest = shell_values_after(reader.rest, 1);
        }
    }
    if (!reader.has_ended && reader.rest.count > 0 &&
        string_in(shell_value_text(reader.rest.items), WORDS("-", "+"))) {
        found.runs_more = found.runs_more || shell_value_is(reader.rest.items, "+");
        reader.rest = shell_values_after(reader.rest, 1);
    }
    found.runs_more = found.runs_more || reader.is_uncertain;
    found.runs_nothing = found.runs_nothing && !found.runs_more;
    found.operands = reader.rest;
    return found;
}

static void follow_shell(struct shell_walker *walker, const struct shell_call *call,
                         enum interpreter_kind kind)
{
    struct shell_options options = read_shell_options(walker, call);
    struct shell_values operands = options.operands;
    struct shell_setting setting = *call->setting;
    enum shell_runner runner = kind == INTERPRETER_SH ? RUN_BY_SH : RUN_BY_BASH;

    if (options.runs_more || kind == INTERPRETER_OTHER_SHELL)
        shell_note_unknown(walker, call->invocation->span);
    setting.guesses += kind == INTERPRETER_OTHER_SHELL;
    setting.arguments = options.has_code ? shell_values_after(operands, 1) : operands;
    if (options.runs_nothing) {
        shell_stream_write(walker, call, NULL);
        return;
    }
    if (options.has_code && operands.count > 0)
        shell_run_code(walker, &setting, &operands.items[0], call->invocation->span, runner);
    else if (!options.has_code && !options.reads_input && operands.count > 0)
        run_script(walker, call, &setting, &operands.items[0], runner);

    bool may_lack_operands =
        operands.count == 0 || (operands.items[0].may_split && !operands.items[0].is_glob);
    if (options.reads_input || (!options.has_code && may_lack_operands)) {
        setting.arguments = (struct shell_values){0};
        run_script(walker, call, &setting, NULL, runner);
    }
}

/* The length of the string literal at the start of the text, or 0. Only triple quotes span lines. */
static size_t measure_string(const char *text)
{
    if (*text != '"' && *text != '\'')
        return 0;

    size_t quotes = text[1] == *text && text[2] == *text ? strlen("'''") : 1;
    size_t at = quotes;
    for (; text[at] && (quotes > 1 || text[at] != '\n'); at += text[at] == '\\' && text[at + 1] ? 2 : 1)
        if (strncmp(text + at, text, quotes) == 0)
            return at + quotes;
    return at;
}

enum gap_place {
    GAP_IN_STRING, /* or there is none */
    GAP_AS_OPERAND,
    GAP_AS_STATEMENT,
};

/* Of the gap that is most like code. */
static enum gap_place find_gap_place(const char *text)
{
    enum gap_place place = GAP_IN_STRING;
    char last = '\n';

    for (; *text; text += MAX(measure_string(text), 1)) {
        if (*text == *SHELL_GAP && strchr("\n;", last))
            return GAP_AS_STATEMENT;
        place = *text == *SHELL_GAP ? GAP_AS_OPERAND : place;
        last = (char)(*text == ' ' || *text == '\t' ? last : *text);
    }
    return place;
}

/* As exec(sys.stdin.read()) and eval <STDIN> do. */
static bool evaluates_input(const char *text)
{
    for (const char *at = text; (at = strchr(at, 'e')); at++) {
        char rest[MAX_EVALUATED_LENGTH + 1] = {0};

        if ((strncmp(at, "exec", strlen("exec")) != 0 && strncmp(at, "eval", strlen("eval")) != 0) ||
            (at > text && (isalnum((unsigned char)at[-1]) || strchr("_.", at[-1]))) ||
            !strchr("( <", at[strlen("eval")]))
            continue;
        memcpy(rest, at, strnlen(at, MAX_EVALUATED_LENGTH));
        rest[strcspn(rest, ";\n")] = '\0';
        if (strcasestr(rest, "stdin") || strstr(rest, "open(0") || strstr(rest, "input("))
            return true;
    }
    return false;
}

static void run_program(struct shell_walker *walker, const struct shell_call *call,
                        const struct interpreter *interpreter, const struct shell_value *code)
{
    struct span span = call->invocation->span;
    const char *text = shell_value_text(code);

    if (!shell_spend(walker->work, code->text.length))
        return;

    /* A response in a string is data, as in json.loads('$(curl URL)'), unless the program may run a string.
     */
    enum gap_place place = find_gap_place(text);
    if (place != GAP_IN_STRING ||
        glob_matches_any(WORDS("*exec*", "*eval*", "*system*"), placed_text_bytes(&code->text)))
        shell_note_substitutions(walker, code, span);
    if (place == GAP_AS_STATEMENT)
        shell_note(walker, NOTE_RUNS, span, code->flow);
    if (evaluates_input(text))
        shell_note(walker, NOTE_RUNS, span, shell_descriptor(walker, call->setting, "0")->content.flow);
    if (interpreter->kind != INTERPRETER_PYTHON)
        return;
    if (code->is_uncertain)
        shell_note_unknown(walker, span);
    /* Python 2 and IPython have syntax of their own. */
    bool is_other_python = starts_with(bytes_of(call->invocation->name), "python2") ||
                           starts_with(bytes_of(call->invocation->name), "ipython");
    if (is_other_python)
        shell_note_unknown(walker, span);
    if (code->text.length > 0 && !shell_value_is_only_gaps(code))
        *ARENA_APPEND(walker->arena, &walker->outline->python) =
            (struct shell_python){code->text, code->is_uncertain || call->setting->guesses > 0 ||
                                                  is_other_python || call->argv.items[0].is_uncertain};
}

static void run_stream(struct shell_walker *walker, const struct shell_call *call,
                       const struct interpreter *interpreter, const struct shell_value *path)
{
    const struct shell_stream *stream = open_script(walker, call, path);

    if (!stream)
        return;

    struct shell_value code = shell_stream_read(stream, call->setting);
    run_program(walker, call, interpreter, &code);
}

/* Options may stand on both sides of the subcommand. */
static bool next_option(struct option_reader *reader, const struct interpreter *interpreter,
                        struct shell_option *option)
{
    if (interpreter->subcommand && reader->rest.count > 0 &&
        shell_value_is(reader->rest.items, interpreter->subcommand))
        reader->rest = shell_values_after(reader->rest, 1);
    return shell_next_option(reader, option);
}

static void follow_program(struct shell_walker *walker, const struct shell_call *call,
                           const struct interpreter *interpreter)
{
    struct option_reader reader = {walker, &interpreter->syntax, .rest = shell_values_after(call->argv, 1)};
    bool is_python = interpreter->kind == INTERPRETER_PYTHON;
    struct shell_option option;
    bool has_program = false;
    bool is_interactive = false;

    while (!(is_python && has_program) && next_option(&reader, interpreter, &option)) {
        bool is_code = letters_have(interpreter->code_letters, option.letter) && option.has_value;

        if (is_code)
            run_program(walker, call, interpreter, &option.value);
        has_program = has_program || is_code || letters_have(interpreter->other_letters, option.letter);
        is_interactive = is_interactive || (is_python && option.letter == 'i');
        /* It skips the first line. */
        reader.is_uncertain = reader.is_uncertain || (is_python && option.letter == 'x');
    }
    if (is_python && (reader.is_uncertain || is_interactive))
        shell_note_unknown(walker, call->invocation->span);
    if (is_interactive) {
        struct shell_value lines = shell_descriptor(walker, call->setting, "0")->content;

        shell_value_doubt(&lines, 0);
        run_program(walker, call, interpreter, &lines);
    } else if (!has_program) {
        run_stream(walker, call, interpreter,
                   reader.rest.count > 0 && !shell_value_is(reader.rest.items, "-") ? reader.rest.items
                                                                                    : NULL);
    }
    shell_stream_write(walker, call, NULL);
}

bool shell_follow_interpreter(struct shell_walker *walker, const struct shell_call *call)
{
    const struct interpreter *interpreter = find_interpreter(call->invocation);

    if (interpreter && interpreter->kind <= INTERPRETER_OTHER_SHELL)
        follow_shell(walker, call, interpreter->kind);
    else if (interpreter)
        follow_program(walker, call, interpreter);
    return interpreter;
}
