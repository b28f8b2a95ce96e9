#include "analyzer/bash/commands/invocation.h"

#include <sys/param.h>

#include "analyzer/bash/commands/builtins.h"
#include "analyzer/bash/commands/downloads.h"
#include "analyzer/bash/commands/interpreters.h"
#include "analyzer/bash/commands/output.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/commands/wrappers.h"
#include "analyzer/bash/syntax/clauses.h"

enum {
    /* A function's definition is always walked. These bound only what is added for its calls. */
    MAX_CALL_DEPTH = SHELL_MAX_DEPTH / 4,
    MAX_CALL_WORK = 2 * 1024 * 1024
};

/* They read no input, and take no time. */
static const char *const instant_commands[] = {":",     "true",   "false",  "echo",  "printf", "cd",
                                               "pwd",   "set",    "export", "local", "unset",  "umask",
                                               "mkdir", "disown", "test",   "[",     NULL};
/* They can take a part of their input and leave the rest. */
static const char *const partial_readers[] = {"read", "mapfile", "readarray", "head", "dd",
                                              "od",   "sed",     "stdbuf",    NULL};
static const char *const file_printers[] = {"cat", "zcat", "gunzip", "base64", "head", "tail", "sed", NULL};

static const char *find_name(struct shell_walker *walker, const struct shell_value *program)
{
    const char *text = shell_value_text(program);
    const char *slash = strrchr(text, '/');
    char *name = arena_allocate(walker->arena, program->text.length + 1);
    size_t length = 0;

    for (const char *at = slash ? slash + 1 : text; *at; at++)
        if (*at != *SHELL_GAP)
            name[length++] = *at;
    return interner_add(&walker->unit->strings, (struct bytes){name, length});
}

static struct shell_invocation *record(struct shell_walker *walker, const struct shell_call *call)
{
    struct shell_invocation *invocation = ARENA_NEW(walker->arena, struct shell_invocation);
    const struct shell_value *program = &call->argv.items[0];
    struct span span = call->step->span;

    if (call->is_wrapped)
        span = (struct span){MIN(MAX(program->span.start, span.start), span.end), span.end};
    *invocation =
        (struct shell_invocation){call->argv, find_name(walker, program), .span = span, .step = call->step};
    *ARENA_APPEND(walker->arena, &walker->outline->invocations) = invocation;
    walker->outline->has_glob_name = walker->outline->has_glob_name || program->is_glob;
    return invocation;
}

static void note_recursion(struct shell_walker *walker, const struct shell_call *call,
                           const struct shell_cycle *cycle)
{
    if (call->setting->forks > cycle->forks && call->setting->conditions == cycle->conditions &&
        walker->exits == cycle->exits)
        shell_note(walker, NOTE_FORKING, call->step->span, NULL);
}

/* Walks the body again, with this call's arguments and streams. False if that is left out. */
static bool walk_call(struct shell_walker *walker, const struct shell_call *call,
                      const struct shell_command *body)
{
    struct shell_setting setting = *call->setting;
    size_t before = walker->work->done;
    size_t earlier_calls = walker->call_work;
    size_t size = (size_t)(body->range.end - body->range.start) * SHELL_ITEM_WORK;

    for (const struct shell_cycle *cycle = setting.function; cycle; cycle = cycle->outer) {
        if (cycle->body == body) {
            note_recursion(walker, call, cycle);
            return false;
        }
    }
    if (walker->call_work > MAX_CALL_WORK || walker->work->depth > MAX_CALL_DEPTH ||
        !shell_can_spare(walker->work, size))
        return false;
    setting.arguments = call->argv;
    walker->call_work += size;
    walker->walk_function(walker, &setting, body);
    walker->call_work = earlier_calls + (walker->work->done - before);
    return true;
}

/* Returns whether it is certain to be a function. */
static bool follow_function(struct shell_walker *walker, const struct shell_call *call)
{
    const struct shell_value *program = &call->argv.items[0];
    struct shell_variable *variable = shell_variable(walker, placed_text_bytes(&program->text));

    if (!variable->function)
        return false;
    /* In dash, and in bash's POSIX mode, these builtins come before functions. */
    bool is_certain =
        !program->is_uncertain && shell_region_holds(variable->function_region, call->setting) &&
        !string_in(variable->name,
                   WORDS("eval", "exec", ".", "source", "trap", "set", "export", "readonly", "unset")) &&
        shell_variable_lacks(walker, variable, FACT_UNSET);
    if (!walk_call(walker, call, variable->function)) {
        struct shell_stream *input = shell_descriptor(walker, call->setting, "0");

        shell_value_doubt(&input->content, 0);
        shell_stream_write(walker, call, NULL);
        /* Its definition was walked with another input, and perhaps another shell's variables. */
        if (!is_certain || input->is_script)
            shell_note_unknown(walker, call->step->span);
    }
    return is_certain;
}

static void connect_inputs(struct shell_walker *walker, const struct shell_call *call)
{
    const struct shell_setting *setting = call->setting;
    struct shell_stream *input = shell_descriptor(walker, setting, "0");
    bool is_instant = string_in(call->invocation->name, instant_commands) && !call->argv.items->is_uncertain;

    if (input->is_script && string_in(call->invocation->name, partial_readers))
        shell_note_unknown(walker, call->invocation->span);
    if (!is_instant) {
        input->readers += !call->is_wrapped && !call->is_alternative;
        data_flow_connect(walker->arena, input->content.flow, call->step->output);
    }
    if (!is_instant && setting->loop && setting->loop->backgrounds == setting->backgrounds)
        setting->loop->is_paced = true;
    if (call->is_wrapped)
        return;

    /* Most programs that are given a saved file print something else, as `which` and `dirname` do. */
    bool reads_files = (walker->has_named_pipes && !is_instant) ||
                       (walker->has_saved_files && string_in(call->invocation->name, file_printers));
    FOR_EACH (argument, call->argv) {
        const struct shell_stream *stream = reads_files ? shell_stream_at(walker, setting, argument) : NULL;

        data_flow_connect(walker->arena, argument->flow, call->step->output);
        if (stream)
            data_flow_connect(walker->arena, stream->content.flow, call->step->output);
    }
}

/* A name without a slash is looked up in PATH, and so is not the file of that name here. */
static void note_saved_program(struct shell_walker *walker, const struct shell_call *call)
{
    const struct shell_value *program = &call->argv.items[0];
    const struct shell_stream *file =
        strpbrk(shell_value_text(program), "/" SHELL_GAP) ? shell_stream_saved_at(walker, program) : NULL;

    if (file)
        shell_note(walker, NOTE_RUNS, call->invocation->span, file->content.flow);
}

/* A script that always starts itself again, as `$0 | $0 &` does. */
static bool always_restarts(const struct shell_walker *walker, const struct shell_call *call)
{
    const struct shell_setting *setting = call->setting;
    const struct shell_word *word = call->argv.items->word;

    return word && shell_word_is_in(word, WORDS("$0", "\"$0\"", "./$0")) && setting->forks > 0 &&
           setting->conditions + walker->exits == 0 && !setting->function &&
           setting->region->shell == walker->first_shell;
}

/* Words that are not known may be none at all, as in `$SUDO make`. */
static void follow_unknown(struct shell_walker *walker, const struct shell_call *call)
{
    const struct shell_value *program = &call->argv.items[0];
    struct shell_call rest = *call;

    shell_note_unknown_here(walker, program->span);
    if (always_restarts(walker, call))
        shell_note(walker, NOTE_FORKING, call->step->span, NULL);
    if (!shell_value_is_only_gaps(program))
        return;
    shell_note(walker, NOTE_RUNS, call->invocation->span, program->flow);
    while (rest.argv.count > 0 && rest.argv.items->may_split && shell_value_is_only_gaps(rest.argv.items))
        rest.argv = shell_values_after(rest.argv, 1);
    if (rest.argv.count == call->argv.count || rest.argv.count == 0)
        return;

    struct shell_setting guessed = *call->setting;
    guessed.guesses++;
    rest.setting = &guessed;
    rest.is_wrapped = true;
    shell_invoke(walker, rest);
}

void shell_invoke(struct shell_walker *walker, struct shell_call call)
{
    if (call.argv.count == 0 || !shell_spend(walker->work, SHELL_ITEM_WORK + call.argv.items->text.length) ||
        !shell_enter(walker->work, call.step->span.start))
        return;

    struct shell_invocation *invocation = record(walker, &call);
    struct shell_setting guessed = *call.setting;
    call.invocation = invocation;
    if (call.argv.items->is_uncertain) {
        follow_unknown(walker, &call);
        guessed.guesses++;
        call.setting = &guessed;
    }
    invocation->is_function = !call.is_wrapped && follow_function(walker, &call);
    if (!invocation->is_function) {
        connect_inputs(walker, &call);
        note_saved_program(walker, &call);
        shell_follow_download(walker, &call);
        if (!shell_follow_builtin(walker, &call) && !shell_follow_wrapper(walker, &call) &&
            !shell_follow_interpreter(walker, &call))
            shell_write_output(walker, &call);
    }
    shell_leave(walker->work);
}
