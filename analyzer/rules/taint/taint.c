#include "analyzer/rules/taint/taint.h"

#include "analyzer/python/names/exports.h"
#include "analyzer/rules/taint/marks.h"
#include "analyzer/rules/taint/reports.h"
#include "analyzer/rules/taint/session/memory.h"
#include "analyzer/rules/taint/session/remember.h"
#include "analyzer/rules/taint/statements.h"

/* The module's own code waits until no function does, since it uses them all. */
static void solve(struct taint_run *run, struct definition *module)
{
    size_t next = 0;

    module->is_queued = true;
    while (!run->unit->fault && (next < run->queue.count || module->is_queued)) {
        struct definition *function = next < run->queue.count ? run->queue.items[next++] : module;

        function->is_queued = false;
        statements_analyse(run, function);
    }
}

/* `found` has a list of matches for each role, or is NULL. */
static void analyse(struct taint_program *program, const struct taint_rule *rule,
                    const struct spec_matches *found)
{
    AUTO_ARENA struct arena arena = {0};
    struct unit *unit = program->unit;
    struct taint_pool pool = {.unit = unit,
                              .arena = &arena,
                              .pairs.arena = &arena,
                              .keeps_all_sources = rule->options.unifies || rule->options.points_at_source};
    struct taint_run run = {
        .pool = &pool, .program = program, .unit = unit, .rule = rule, .analyse = statements_analyse};

    program_index(program);
    FOR_EACH (label, rule->labels)
        *ARENA_APPEND(&arena, &run.labels) = *label;
    if (found)
        marks_place(&run, found);

    struct definition *module = definition_of_node(&run, unit->nodes);
    solve(&run, module);
    reports_add_hits(&run);
    if (program->remembers && !unit->fault)
        remember_run(&run, module);
}

static bool could_match(const struct taint_program *program, const struct taint_rule *rule,
                        enum taint_role role)
{
    FOR_EACH (spec, rule->specs[role])
        if (formula_could_match(spec->formula, program->search))
            return true;
    return false;
}

static struct spec_matches find_matches(struct taint_program *program, const struct taint_rule *rule,
                                        enum taint_role role)
{
    struct search *search = program->search;
    struct spec_matches found = {0};

    FOR_EACH (spec, rule->specs[role]) {
        if (!formula_could_match(spec->formula, search))
            continue;
        struct matches matches =
            formula_run(spec->formula, search, role == TAINT_SANITIZER ? MUST_MATCH : MAY_MATCH);
        FOR_EACH (match, matches)
            *SEARCH_APPEND(search, &found) = (struct spec_match){spec, match};
    }
    return found;
}

void taint_check(struct taint_program *program, const struct taint_rule *rule)
{
    const struct taint_options *options = &rule->options;
    bool has_sources = memory_get(program, rule->key, MEMORY_HAS_SOURCES, "");
    bool has_memory = program_has_memory(program);
    /* Functions that are remembered need summaries, even while nothing is tainted. */
    bool needs_summaries = program->remembers && program->has_functions;
    struct spec_matches found[TAINT_ROLE_COUNT] = {0};

    if ((!has_memory && !could_match(program, rule, TAINT_SINK)) ||
        (!has_sources && !needs_summaries && !could_match(program, rule, TAINT_SOURCE)))
        return;
    search_start_rule(program->search, rule->rule->id);
    found[TAINT_SOURCE] = find_matches(program, rule, TAINT_SOURCE);
    has_sources = has_sources || found[TAINT_SOURCE].count > 0;
    if (!has_sources && !needs_summaries)
        return;
    found[TAINT_SINK] = find_matches(program, rule, TAINT_SINK);
    if (!has_memory && found[TAINT_SINK].count == 0)
        return;
    found[TAINT_SANITIZER] = find_matches(program, rule, TAINT_SANITIZER);
    found[TAINT_PROPAGATOR] = find_matches(program, rule, TAINT_PROPAGATOR);

    bool differs =
        found[TAINT_SINK].count + found[TAINT_SANITIZER].count + found[TAINT_PROPAGATOR].count > 0 ||
        memory_get(program, rule->key, MEMORY_HAS_SUMMARIES, "") || options->safe_functions ||
        options->safe_indexes || options->safe_comparisons || options->safe_booleans ||
        options->safe_numbers || options->only_assignments;
    if ((has_sources || differs) && !program->unit->fault)
        analyse(program, rule, found);
}

void taint_open(struct taint_program *program, struct search *search, struct hits *hits,
                const json_t *context, json_t *change)
{
    static const struct taint_rule any_rule = {.key = MEMORY_ANY_RULE};
    struct unit *unit = search->unit;

    *program = (struct taint_program){
        .search = search,
        .unit = unit,
        .hits = hits,
        .remembers = search->resolver->in_session || unit->file,
        .before = json_object_get(context, "taint"),
        .change = change,
    };
    if (!program->remembers)
        return;
    program->learned = json_object();
    program->module = unit->file ? interner_add(&unit->strings, exports_module_of(unit->file)) : NULL;
    program->digest = taint_digest(
        unit->arena, bytes_of(arena_printf(unit->arena, "%s %s",
                                           taint_digest(unit->arena, buffer_bytes(&unit->source.text)),
                                           unit->file ? unit->file : "")));
    unit_start_rule(unit, "that follows taint through a session");
    analyse(program, &any_rule, NULL);
    remember_names(program);
}

void taint_close(struct taint_program *program)
{
    AUTO_JSON json_t *learned = program->learned;
    json_t *section = json_object_get(program->change, "taint");

    if (json_object_size(learned) == 0 || program->unit->fault)
        return;
    if (section)
        json_object_update(section, learned);
    else
        json_object_set(program->change, "taint", learned);
}
