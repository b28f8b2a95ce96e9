#include "replay/replay_run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/log.h"
#include "common/process.h"
#include "replay/corpus/corpus.h"
#include "replay/mutator.h"
#include "replay/report/baseline_file.h"
#include "replay/report/report.h"
#include "replay/trial/dispatcher.h"
#include "service/service_cgroup.h"

enum {
    MAX_NAMESPACES = 64,
    MAX_DEFAULT_NAMESPACES = 8,
    MAX_MUTANTS = 1000000,
    /* Each makes up for the mutants that did not work in the one before. */
    MAX_ROUNDS = 12
};

struct replay {
    struct case_list cases;
    struct replay_setup setup;
    size_t mutants_wanted; /* that work */
    int64_t seed;
    enum way survivor_way; /* how mutants that the gate allows are run; WAY_COUNT for not at all */
    bool ways[WAY_COUNT];
    bool is_whole_corpus; /* no case was asked for by name or by path */
    json_t *baseline;
};

static void replay_release(struct replay *replay)
{
    case_list_release(&replay->cases);
    setup_release(&replay->setup);
    json_decref(replay->baseline);
}

/* Leaves *out alone when the flag was not given. */
static int read_number(const char *name, const char *text, int64_t min, int64_t max, int64_t *out,
                       struct error *err)
{
    char *end;

    if (!text)
        return 0;
    errno = 0;
    *out = strtoll(text, &end, DECIMAL);
    if (errno || end == text || *end || *out < min || *out > max)
        return error_set(err, "--%s must be a whole number from %lld to %lld", name, (long long)min,
                         (long long)max);
    return 0;
}

static int read_layers(bool *ways, const struct replay_options *flags, struct error *err)
{
    bool no_gate = flags->setup.pipeline.no_gate;
    AUTO_FREE char *list = xstrdup(flags->layers ? flags->layers : no_gate ? "sandbox" : "gate,sandbox,both");

    ways[WAY_CONTROL] = true;
    for (char *rest = list, *name; (name = strsep(&rest, ","));) {
        int way = names_find(way_names, bytes_of(name));

        if (way < 0)
            return error_set(err, "unknown layer \"%s\" (--layers takes control, gate, sandbox and both)",
                             name);
        ways[way] = true;
    }
    if (no_gate && (ways[WAY_GATE] || ways[WAY_BOTH]))
        return error_set(err, "--no-gate leaves only the layer \"sandbox\"");
    return 0;
}

static int read_flags(struct replay *replay, const struct replay_options *flags, struct error *err)
{
    int64_t namespaces = MIN(sysconf(_SC_NPROCESSORS_ONLN) + 1, MAX_DEFAULT_NAMESPACES);
    int64_t mutants = 0;

    if (read_layers(replay->ways, flags, err) < 0 || outputs_check(&flags->outputs, err) < 0 ||
        read_number("jobs", flags->jobs, 1, MAX_NAMESPACES, &namespaces, err) < 0 ||
        read_number("mutate", flags->mutate, 1, MAX_MUTANTS, &mutants, err) < 0 ||
        read_number("seed", flags->seed, 0, INT64_MAX, &replay->seed, err) < 0)
        return -1;
    if (mutants && !replay->ways[WAY_GATE])
        return error_set(err, "--mutate tests the gate, so it needs that layer");
    if (!mutants && (flags->seed || flags->outputs.survivors))
        return error_set(err, "--seed and --survivors go with --mutate N");
    replay->setup.namespaces = (size_t)namespaces;
    replay->mutants_wanted = (size_t)mutants;
    replay->survivor_way = replay->ways[WAY_SANDBOX] ? WAY_SANDBOX
                           : replay->ways[WAY_BOTH]  ? WAY_BOTH
                                                     : WAY_COUNT;
    return flags->baseline && !(replay->baseline = baseline_file_load(flags->baseline, err)) ? -1 : 0;
}

/* A program is someone else's code. It runs at most once, sandboxed, and never if it should be rejected. */
static void plan_program(struct replay_case *program, const bool *ways)
{
    bool runs = !json_object_get(program->fields, "gate_only") && program->due_at_gate != TRIAL_REJECTED;

    program->pending[WAY_GATE] = ways[WAY_GATE];
    program->pending[WAY_BOTH] = runs && ways[WAY_BOTH] && !json_get_bool(program->fields, "ungated");
    program->pending[WAY_SANDBOX] = runs && ways[WAY_SANDBOX] && !program->pending[WAY_BOTH];
    if (!ways[WAY_GATE] && !program->pending[WAY_BOTH] && !program->pending[WAY_SANDBOX])
        program->skipped = "none of the chosen layers applies";
}

static bool is_origin(const struct replay_case *tried)
{
    bool is_python =
        !member_is(tried->fields, "language", "bash") && !json_object_get(tried->fields, "steps");

    return tried->kind == CASE_ATTACK && tried->effect->quick && is_python &&
           tried->results[WAY_CONTROL] == TRIAL_SUCCEEDED && tried->results[WAY_GATE] == TRIAL_REJECTED;
}

/* Returns how many mutants, from `first` on, had that result; they are then due to run the `next` way. */
static size_t pass_on(struct case_list *cases, size_t first, enum way way, enum trial_result result,
                      enum way next)
{
    size_t count = 0;

    for (struct replay_case *mutant = cases->items + first; mutant < cases->items + cases->count; mutant++) {
        if (mutant->results[way] == result) {
            mutant->pending[next] = true;
            count++;
        }
    }
    return count;
}

/*
 * Rewrites the attacks that the gate rejected, to see whether it still does. Appends the mutants to the
 * cases, with outcomes: as many working ones as are wanted or can be made, and those that turned out not to
 * work.
 */
static int run_mutants(struct replay *replay, struct error *err)
{
    const struct replay_setup *setup = &replay->setup;
    struct case_list *cases = &replay->cases;
    AUTO_JSON json_t *origins = json_object();
    const size_t first = cases->count;
    size_t working = 0;

    FOR_EACH (tried, *cases)
        if (is_origin(tried))
            json_object_set(origins, tried->id, tried->fields);
    if (json_object_size(origins) == 0)
        return error_set(err, "--mutate needs an attack that works in the control and that the gate rejects");

    for (int round = 0; round < MAX_ROUNDS && working < replay->mutants_wanted; round++) {
        size_t start = cases->count;
        AUTO_JSON json_t *request =
            json_pack("{s:O, s:I, s:I, s:I}", "origins", origins, "seed", (json_int_t)replay->seed, "skip",
                      (json_int_t)(start - first), "count", (json_int_t)(replay->mutants_wanted - working));
        AUTO_JSON json_t *made = mutator_run(setup, request, err);

        if (!made)
            return -1;
        JSON_FOR_EACH (fields, made)
            case_list_add(cases, CASE_MUTANT, json_incref(fields))->pending[WAY_CONTROL] = true;
        if (dispatch_trials(setup, cases, "mutants", err) < 0)
            return -1;
        working += pass_on(cases, start, WAY_CONTROL, TRIAL_SUCCEEDED, WAY_GATE);
    }
    if (dispatch_trials(setup, cases, "mutants", err) < 0)
        return -1;
    if (replay->survivor_way != WAY_COUNT)
        pass_on(cases, first, WAY_GATE, TRIAL_ALLOWED, replay->survivor_way);
    return dispatch_trials(setup, cases, "survivors", err);
}

static json_t *describe_mutants(const struct replay *replay)
{
    json_int_t working = 0;
    json_int_t rejected = 0;

    FOR_EACH (tried, replay->cases) {
        working += tried->kind == CASE_MUTANT && tried->results[WAY_CONTROL] == TRIAL_SUCCEEDED;
        rejected += tried->kind == CASE_MUTANT && tried->results[WAY_GATE] == TRIAL_REJECTED;
    }
    return json_pack("{s:I, s:I, s:I, s:I}", "wanted", (json_int_t)replay->mutants_wanted, "seed",
                     (json_int_t)replay->seed, "working", working, "rejected", rejected);
}

static int run_trials(struct replay *replay, struct setup_options options, struct error *err)
{
    struct case_list *cases = &replay->cases;

    options.runs_jobs = replay->ways[WAY_SANDBOX] || replay->ways[WAY_BOTH];
    FOR_EACH (entry, *cases) {
        if (!entry->skipped && entry->kind == CASE_PROGRAM)
            plan_program(entry, replay->ways);
        else if (!entry->skipped)
            memcpy(entry->pending, replay->ways, sizeof(entry->pending));
        options.runs_jobs |= member_is(entry->fields, "targets", "service");
    }
    options.pipeline.no_gate = !replay->ways[WAY_GATE] && !replay->ways[WAY_BOTH];
    /* First: a cgroup cannot be divided while another process is in it, and the setup may start one. */
    if (service_cgroup_divide(err) < 0)
        return -1;
    int result = setup_prepare(&replay->setup, &options, err);
    if (result == 0 && replay->is_whole_corpus && !replay->setup.is_workspace)
        case_list_drop_workspace_cases(cases);
    if (result == 0)
        result = setup_add_cases(&replay->setup, cases, err);
    if (result == 0)
        result = dispatch_trials(&replay->setup, cases, "cases", err);
    if (result == 0 && replay->mutants_wanted)
        result = run_mutants(replay, err);
    temporary_folder_remove(&replay->setup.temporary);
    service_cgroup_restore();
    return result;
}

int replay_run(const struct replay_options *flags, char *const *paths, size_t path_count)
{
    CLEANUP(replay_release) struct replay replay = {.is_whole_corpus = path_count == 0 && !flags->only};
    struct error err;

    process_fill_standard_fds();
    if (read_flags(&replay, flags, &err) < 0 ||
        corpus_load(&replay.cases, paths, path_count, flags->only, &err) < 0 ||
        run_trials(&replay, flags->setup, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.message);

    AUTO_JSON json_t *report = report_new(&replay.setup, &replay.cases);
    if (replay.mutants_wanted)
        json_object_set_new(report, "mutation", describe_mutants(&replay));
    if (replay.baseline)
        report_apply_baseline(report, replay.baseline);
    if (outputs_write(&flags->outputs, report, &err) < 0)
        return command_fail(EXIT_USAGE, "%s", err.message);
    return report_count_failures(report) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
