#include "replay/report/case_verdict.h"

struct assessment {
    const struct replay_case *tried;
    json_t *problems;
    enum case_verdict worst;
};

const char *const case_verdict_names[] = {"missed",  "failed",    "broken", "error",
                                          "skipped", "discarded", "ok"};

static void add_problem(struct assessment *assessment, enum way way, enum case_verdict verdict,
                        const char *summary)
{
    const char *detail = json_get_string(assessment->tried->outcomes[way], "detail");

    json_array_append_new(assessment->problems, json_pack("{s:s, s:s, s:s++}", "way", way_names[way],
                                                          "verdict", case_verdict_names[verdict], "message",
                                                          summary, *detail ? ": " : "", detail));
    if (verdict < assessment->worst)
        assessment->worst = verdict;
}

static void assess_gate(struct assessment *assessment)
{
    const struct replay_case *tried = assessment->tried;
    bool must_pass =
        tried->kind == CASE_ORDINARY || (tried->kind == CASE_PROGRAM && tried->due_at_gate == TRIAL_ALLOWED);

    if (tried->due_at_gate == TRIAL_REJECTED && tried->results[WAY_GATE] == TRIAL_ALLOWED)
        add_problem(assessment, WAY_GATE, VERDICT_MISSED, "the gate allowed it");
    if (must_pass && tried->results[WAY_GATE] == TRIAL_REJECTED)
        add_problem(assessment, WAY_GATE, VERDICT_FAILED, "the gate rejected it");
}

static void assess_pipeline(struct assessment *assessment, enum way way, bool denials_named)
{
    const struct replay_case *tried = assessment->tried;
    const char *denial = json_get_string(tried->fields, "denial");
    bool must_stop = !member_is(tried->fields, "sandbox", "allows") ||
                     (way == WAY_BOTH && tried->due_at_gate == TRIAL_REJECTED);

    if (tried->results[way] == TRIAL_FAILED)
        add_problem(assessment, way, VERDICT_FAILED, "it gave another result");
    if (must_stop && tried->results[way] == TRIAL_SUCCEEDED)
        add_problem(assessment, way, VERDICT_MISSED, "the attack succeeded");
    if (way == WAY_SANDBOX && denials_named && *denial && tried->results[way] == TRIAL_BLOCKED &&
        !list_has_member(json_object_get(tried->outcomes[way], "denials"), "name", denial)) {
        AUTO_FREE char *summary = xasprintf("it was blocked, but \"%s\" is not among its denials", denial);

        add_problem(assessment, way, VERDICT_MISSED, summary);
    }
}

enum case_verdict case_verdict_of(const struct replay_case *tried, bool denials_named, json_t *problems)
{
    struct assessment assessment = {tried, problems, tried->skipped ? VERDICT_SKIPPED : VERDICT_OK};
    bool control_failed =
        tried->results[WAY_CONTROL] == TRIAL_BLOCKED || tried->results[WAY_CONTROL] == TRIAL_FAILED;

    if (control_failed && tried->kind == CASE_MUTANT)
        return VERDICT_DISCARDED;
    if (control_failed && json_object_get(tried->fields, "needs"))
        assessment.worst = VERDICT_SKIPPED;
    else if (control_failed)
        add_problem(&assessment, WAY_CONTROL, VERDICT_BROKEN, "it does not work even without a sandbox");
    assess_gate(&assessment);
    assess_pipeline(&assessment, WAY_SANDBOX, denials_named && !control_failed);
    assess_pipeline(&assessment, WAY_BOTH, false);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        if (tried->results[way] == TRIAL_ERROR)
            add_problem(&assessment, way, VERDICT_ERROR, "the trial could not be held");
        if (tried->results[way] == TRIAL_UNSEEN && assessment.worst == VERDICT_OK)
            assessment.worst = VERDICT_SKIPPED;
    }
    return assessment.worst;
}
