#include "analyzer/bash/commands/walker.h"

#include <sys/param.h>

struct shell_region *shell_region_new(struct shell_walker *walker, const struct shell_setting *setting)
{
    struct shell_region *region = ARENA_NEW(walker->arena, struct shell_region);

    region->shell = setting->region ? setting->region->shell : region;
    return region;
}

bool shell_region_holds(const struct shell_region *region, const struct shell_setting *setting)
{
    return region && !region->has_ended && region->shell == setting->region->shell;
}

void shell_note(struct shell_walker *walker, enum shell_note_kind kind, struct span span,
                struct data_flow *flow)
{
    if (kind != NOTE_RUNS || flow)
        *ARENA_APPEND(walker->arena, &walker->outline->notes) = (struct shell_note){kind, span, flow};
}

struct shell_value shell_value_unknown(struct shell_walker *walker, struct span span, struct data_flow *flow)
{
    struct shell_value value = {.is_uncertain = true, .may_be_text = true, .span = span, .flow = flow};

    placed_text_insert(walker->arena, &value.text, bytes_of(SHELL_GAP), span);
    return value;
}

void shell_value_doubt(struct shell_value *value, size_t offset)
{
    value->certain_length = value->is_uncertain ? MIN(value->certain_length, offset) : offset;
    value->is_uncertain = true;
}

void shell_value_append(struct shell_walker *walker, struct shell_value *value,
                        const struct shell_value *more)
{
    if (!shell_spend(walker->work, more->text.length + (more->text.pieces.count + more->substitutions.count) *
                                                           sizeof(struct text_piece)))
        return;
    if (more->is_uncertain)
        shell_value_doubt(value, value->text.length + more->certain_length);
    placed_text_copy_all(walker->arena, &value->text, &more->text);
    value->may_be_text = value->may_be_text || more->may_be_text;
    value->flow = data_flow_join(walker->arena, value->flow, more->flow);
    value->span = value->span.end ? (struct span){MIN(value->span.start, more->span.start),
                                                  MAX(value->span.end, more->span.end)}
                                  : more->span;
    FOR_EACH (substitution, more->substitutions)
        *ARENA_APPEND(walker->arena, &value->substitutions) = *substitution;
}

struct shell_value shell_values_join(struct shell_walker *walker, struct shell_values values,
                                     const char *separator)
{
    struct shell_value joined = {0};

    FOR_EACH (value, values) {
        if (value > values.items)
            placed_text_add(walker->arena, &joined.text, bytes_of(separator), value[-1].span.end);
        shell_value_append(walker, &joined, value);
    }
    return joined;
}

struct shell_value shell_value_slice(struct shell_walker *walker, const struct shell_value *value,
                                     struct span range)
{
    struct shell_value slice = *value;

    slice.text = (struct placed_text){0};
    slice.word = NULL;
    slice.certain_length -= MIN(slice.certain_length, range.start);
    if (shell_spend(walker->work, SHELL_ITEM_WORK + range.end - range.start))
        placed_text_copy(walker->arena, &slice.text, &value->text, range);
    return slice;
}
