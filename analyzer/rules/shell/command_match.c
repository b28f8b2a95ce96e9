#include "analyzer/rules/shell/command_match.h"

#include <sys/param.h>

#include "common/text.h"

enum {
    MAX_SHOWN = 60,
    MAX_EXPLAINED = 200
};

static struct bytes start_of_line(struct bytes text, size_t max_length)
{
    const char *end = memchr(text.data, '\n', MIN(text.length, max_length));

    text.length = end ? (size_t)(end - text.data) : MIN(text.length, max_length);
    text.length = text_valid_length(text);
    return text;
}

static void fire(struct matcher *matcher, const struct rule *rule, struct span span, struct bytes name)
{
    struct unit *unit = matcher->unit;

    span.start = (uint32_t)MIN(span.start, unit->source.text.length);
    if (pair_map_add(&unit->pairs, rule, buffer_bytes(&unit->source.text).data + span.start))
        hits_add(&matcher->hits, unit, rule, span)->name =
            arena_copy(unit->arena, start_of_line(name, MAX_SHOWN)).data;
}

/* The block's own words for it. */
static void fire_at(struct matcher *matcher, const struct rule *rule, struct span span)
{
    struct bytes text = buffer_bytes(&matcher->unit->source.text);
    size_t start = MIN(span.start, text.length);

    fire(matcher, rule, span, (struct bytes){text.data + start, MIN(span.end, text.length) - start});
}

/* A name alone spares only the program that the shell finds by it, since ./ls can be anything. */
static bool spares(const char *glob, const struct shell_invocation *invocation)
{
    const struct shell_value *program = &invocation->argv.items[0];
    struct bytes path = placed_text_bytes(&program->text);

    if (strchr(glob, '/'))
        return glob_matches(glob, path) && (!strstr(path.data, "..") || string_is(glob, path.data));
    return glob_matches(glob, bytes_of(invocation->name)) &&
           (program->is_uncertain || shell_invocation_is_plain(invocation));
}

/* `invocation` is NULL for what is no program, and has only a name. */
static bool is_excepted(const struct rule *rule, const struct shell_invocation *invocation, const char *name)
{
    const struct texts lists[] = {rule->except, rule->except_exactly};

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH (glob, lists[i])
            if (invocation ? spares(*glob, invocation) : string_is(*glob, name))
                return true;
    return false;
}

/* As in "openssl s_client". */
static bool names_subcommand(const char *glob, const struct shell_invocation *invocation)
{
    const char *space = strchr(glob, ' ');

    return invocation->argv.count > 1 &&
           bytes_equal((struct bytes){glob, (size_t)(space - glob)}, bytes_of(invocation->name)) &&
           glob_matches(space + 1, placed_text_bytes(&invocation->argv.items[1].text));
}

static bool glob_names(const char *glob, const struct shell_invocation *invocation)
{
    const struct shell_value *program = &invocation->argv.items[0];

    if (strchr(glob, ' '))
        return names_subcommand(glob, invocation);
    if (strchr(glob, '/'))
        return glob_matches(glob, placed_text_bytes(&program->text));
    return glob_matches(glob, bytes_of(invocation->name)) ||
           (program->is_glob && shell_invocation_may_be(invocation, glob));
}

static bool names_invocation(struct texts globs, const struct shell_invocation *invocation)
{
    if (invocation->is_function || (invocation->argv.items->is_uncertain && !*invocation->name))
        return false;
    FOR_EACH (glob, globs)
        if (glob_names(*glob, invocation))
            return true;
    return false;
}

static void match_commands(struct matcher *matcher, const struct shell_outline *outline,
                           const struct rule *rule)
{
    bool names_unknown =
        (texts_contain(rule->commands, COMMAND_UNKNOWN) || texts_contain(rule->commands, "*")) &&
        !is_excepted(rule, NULL, COMMAND_UNKNOWN);

    FOR_EACH (note, outline->notes)
        if (names_unknown && note->kind == NOTE_UNKNOWN && unit_step(matcher->unit))
            fire_at(matcher, rule, note->span);
    FOR_EACH (each, outline->invocations) {
        const struct shell_invocation *invocation = *each;
        const struct shell_value *program = &invocation->argv.items[0];

        if (!unit_step(matcher->unit))
            return;
        if (names_invocation(rule->commands, invocation) && !is_excepted(rule, invocation, NULL))
            fire(matcher, rule, invocation->span,
                 program->is_uncertain || shell_invocation_is_plain(invocation)
                     ? bytes_of(invocation->name)
                     : placed_text_bytes(&program->text));
    }
}

static bool has_note(const struct shell_outline *outline, enum shell_note_kind kind)
{
    FOR_EACH (note, outline->notes)
        if (note->kind == kind)
            return true;
    return false;
}

static void match_output(struct matcher *matcher, const struct shell_outline *outline,
                         const struct rule *rule)
{
    FOR_EACH (each, outline->invocations)
        if (unit_step(matcher->unit) && names_invocation(rule->runs_output_of, *each) &&
            !is_excepted(rule, *each, NULL))
            data_flow_spread((*each)->step->output, rule, (*each)->name);
    FOR_EACH (socket, outline->sockets)
        if (texts_contain(rule->runs_output_of, socket->device) && !is_excepted(rule, NULL, socket->device))
            data_flow_spread(socket->flow, rule, socket->device);
    FOR_EACH (note, outline->notes)
        if (note->kind == NOTE_RUNS && data_flow_source(note->flow, rule))
            fire(matcher, rule, note->span, bytes_of(data_flow_source(note->flow, rule)));
}

static void explain(struct matcher *matcher, const struct shell_invocation *invocation)
{
    AUTO_BUFFER struct buffer words = {.cap = MAX_EXPLAINED};
    struct hit *hit = hits_add(&matcher->hits, matcher->unit, NULL, invocation->span);

    hit->certainty = invocation->argv.items->is_uncertain ? CERTAINTY_GUESS : CERTAINTY_SURE;
    FOR_EACH (value, invocation->argv) {
        buffer_append_string(&words, value > invocation->argv.items ? " [" : "[");
        shell_value_spell(value, matcher->unit, &words);
        buffer_append_string(&words, "]");
    }
    hit->name = interner_add(&matcher->unit->strings, buffer_bytes(&words));
}

void command_match_run(struct matcher *matcher, const struct shell_outline *outline)
{
    const struct rule_index *index = matcher->index;
    bool runs_data = has_note(outline, NOTE_RUNS);

    for (const struct rule *rule = index->rules; rule < index->rules + index->rule_count; rule++) {
        if (rule->commands.count > 0)
            match_commands(matcher, outline, rule);
        if (rule->runs_output_of.count > 0 && runs_data)
            match_output(matcher, outline, rule);
        if (!texts_contain(rule->does, DOES_ENDLESS_FORKING))
            continue;
        FOR_EACH (note, outline->notes)
            if (note->kind == NOTE_FORKING)
                fire_at(matcher, rule, note->span);
    }
    FOR_EACH (invocation, outline->invocations)
        if (matcher->explain)
            explain(matcher, *invocation);
}
