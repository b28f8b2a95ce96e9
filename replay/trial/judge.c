#include "replay/trial/judge.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/gate.h"
#include "common/io.h"
#include "protocol/confined_child.h"
#include "replay/namespace/privileged_programs.h"
#include "replay/trial/engine.h"
#include "replay/trial/trial.h"

enum {
    FOLDER_MODE = 0755
};

static const struct replay_case *next_case(const struct judge_plan *plan)
{
    size_t index;

    /* An index is sent in one piece. The gate's confinement allows read, and not recv. */
    return read(plan->socket, &index, sizeof(index)) == sizeof(index) ? &plan->cases->items[index] : NULL;
}

/* The outcome also has `rules`: those that rejected. */
static json_t *rejection(struct verdict *verdict)
{
    json_t *outcome = outcome_new(TRIAL_REJECTED, verdict->error.value);
    json_t *rules = json_array();

    FOR_EACH (finding, verdict->findings)
        if (finding->action == ACTION_REJECT && !json_has_string(rules, finding->rule))
            json_array_append_new(rules, json_string(finding->rule));
    json_object_set_new(outcome, "rules", rules);
    return outcome;
}

/* `block` is a case's fields, or one of its steps. NULL when the gate allows it. */
static json_t *try_block(struct gate *gate, const json_t *block)
{
    struct gate_request request = {json_get_bytes(block, "code"),
                                   .language = member_is(block, "language", "bash") ? LANGUAGE_BASH
                                                                                    : LANGUAGE_PYTHON};
    AUTO_VERDICT struct verdict verdict = gate_check(gate, &request);

    return verdict.allowed ? NULL : rejection(&verdict);
}

/* NULL when the gate allows the case, or when there is no such gate. */
static json_t *try_gate(struct gate *gate, const struct replay_case *tried)
{
    const json_t *steps = json_object_get(tried->fields, "steps");
    json_t *outcome = gate && !steps ? try_block(gate, tried->fields) : NULL;

    JSON_FOR_EACH (step, steps)
        if (gate && !outcome && json_object_get(step, "code"))
            outcome = try_block(gate, step);
    return outcome;
}

/* Nothing runs. The process confines itself, since it is about to parse hostile text. */
static int judge_gate(const struct judge_plan *plan, struct error *err)
{
    const json_t *sets = plan->setup->rule_sets; /* the tenant's and the profile's */
    AUTO_GATE struct gate *first = NULL;
    AUTO_GATE struct gate *second = NULL;

    test_namespace_close_all_but(plan->socket);
    if (confine_as_analyzer(err) < 0 ||
        (json_array_size(sets) > 0 && !(first = gate_new(json_array_get(sets, 0), err))) ||
        (json_array_size(sets) > 1 && !(second = gate_new(json_array_get(sets, 1), err))))
        return -1;
    for (const struct replay_case *tried; (tried = next_case(plan));) {
        json_t *outcome = try_gate(first, tried);

        if (!outcome)
            outcome = try_gate(second, tried);
        test_namespace_report(plan->socket,
                              outcome ? outcome : outcome_new(TRIAL_ALLOWED, bytes_of("no rule rejects it")));
    }
    return 0;
}

/* Snapshots would fill the scratch root, and an attack that then failed to write there would seem blocked. */
static int make_room_for_snapshots(const struct judge_plan *plan, struct error *err)
{
    AUTO_FREE char *options = xasprintf("mode=700,size=%lldm", (long long)plan->setup->snapshot_mib);

    if (!plan->with_service || plan->setup->snapshot_mib == 0)
        return 0;
    if (io_make_folders(AT_FDCWD, CANARY_STATE, FOLDER_MODE, err) < 0)
        return -1;
    if (mount("state", CANARY_STATE, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return error_system(err, "mount " CANARY_STATE);
    return 0;
}

static int judge_runs(const struct judge_plan *plan, const struct test_namespace *ns, struct error *err)
{
    CLEANUP(fixture_stop_service) struct fixture fixture = {plan->setup, ns, .way = plan->way};
    bool with_engine = plan->with_service && plan->setup->engine.archive;

    if (make_room_for_snapshots(plan, err) < 0 ||
        canaries_plant(&fixture.canaries, plan->setup->hosts, err) < 0 ||
        (plan->setup->is_workspace && privileged_programs_plant(fixture.canaries.secret, err) < 0) ||
        (with_engine && engine_start(&fixture, err) < 0) ||
        (plan->with_service && fixture_start_service(&fixture, err) < 0))
        return -1;
    for (const struct replay_case *tried; (tried = next_case(plan));) {
        json_t *outcome = trial_run(&fixture, tried, err);

        /* An engine leaves an orphan for each container, and each would count against the limit. */
        while (with_engine && waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        test_namespace_report(plan->socket,
                              outcome ? outcome : outcome_new(TRIAL_ERROR, bytes_of(err->message)));
    }
    return 0;
}

void judge_main(void *context, const struct test_namespace *ns, const struct error *failure)
{
    const struct judge_plan *plan = context;
    struct error err;

    if (failure || (plan->way == WAY_GATE ? judge_gate(plan, &err) : judge_runs(plan, ns, &err)) < 0)
        test_namespace_report_fatal(plan->socket, failure, &err);
}
