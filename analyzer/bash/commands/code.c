#include "analyzer/bash/commands/code.h"

#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/syntax/script.h"

enum {
    /* A guess may hold itself, as after c="eval $c". */
    MAX_NESTED_GUESSES = 4
};

struct shell_reader shell_reader_for(struct shell_walker *walker, const struct placed_text *text,
                                     bool is_posix)
{
    struct placed_text *kept = ARENA_NEW(walker->arena, struct placed_text);

    *kept = *text;
    return (struct shell_reader){walker->work, walker->arena, walker->grammar,
                                 kept,         kept->length,  .is_posix = is_posix};
}

void shell_note_substitutions(struct shell_walker *walker, const struct shell_value *code, struct span span)
{
    FOR_EACH (substitution, code->substitutions)
        shell_note(walker, NOTE_RUNS, span, (*substitution)->stream->content.flow);
}

/* A shell runs each line before it reads the next, so those before an error count. False after an error. */
static bool parse_leniently(struct shell_reader *reader, struct shell_command **first)
{
    if (shell_parse(reader, first) == 0)
        return true;

    struct shell_reader lines = *reader;
    lines.at = 0;
    lines.end = reader->complete_length;
    if (reader->work->unit->fault || shell_parse(&lines, first) < 0)
        *first = NULL;
    return false;
}

static struct shell_step *walk_script(struct shell_walker *walker, struct shell_setting setting,
                                      const struct shell_command *first, enum shell_runner runner)
{
    if (runner != RUN_HERE) {
        setting.region = NULL;
        setting.forks++;
    }
    setting.region = shell_region_new(walker, &setting);

    struct shell_step *steps = walker->walk_list(walker, &setting, first, true);
    setting.region->has_ended = true;
    return steps;
}

struct shell_step *shell_run_code(struct shell_walker *walker, const struct shell_setting *setting,
                                  const struct shell_value *code, struct span span, enum shell_runner runner)
{
    struct shell_setting inner = *setting;
    struct shell_reader reader = shell_reader_for(walker, &code->text, false);
    struct shell_reader posix_reader = shell_reader_for(walker, &code->text, true);
    struct shell_command *first = NULL;
    struct shell_command *posix_first = NULL;

    inner.guesses += code->is_uncertain;
    inner.is_doubtful = setting->is_doubtful || code->is_uncertain || code->text.is_moved;
    inner.is_posix = runner == RUN_BY_SH || (runner == RUN_HERE && setting->is_posix);
    inner.gap_flow = data_flow_join(walker->arena, setting->gap_flow, code->flow);

    bool is_read = inner.guesses <= MAX_NESTED_GUESSES &&
                   (inner.guesses == 0 || shell_can_spare(walker->work, code->text.length * SHELL_ITEM_WORK));
    bool parses = is_read && parse_leniently(&reader, &first);
    bool differs = is_read && inner.is_posix && (!parses || reader.uses_extensions);
    bool posix_parses = differs && parse_leniently(&posix_reader, &posix_first);

    if (!parses && !posix_parses && inner.guesses == 0 && runner != RUN_HERE)
        unit_set_fault(walker->unit, FAULT_SYNTAX,
                       placed_text_locate(&code->text, span_between(reader.error_offset, 0)).start, "%s",
                       reader.error.message);
    if (code->is_uncertain || !parses || (inner.is_posix && reader.has_weak_quotes))
        (runner == RUN_HERE ? shell_note_unknown_here : shell_note_unknown)(walker, span);
    if (!parses)
        shell_note(walker, NOTE_RUNS, span, code->flow);
    shell_note_substitutions(walker, code, span);

    struct shell_step *steps = walk_script(walker, inner, first, runner);
    inner.is_doubtful = true;
    if (posix_first)
        walk_script(walker, inner, posix_first, runner);
    return steps;
}
