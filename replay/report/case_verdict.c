#include "replay/report/case_verdict.h"

struct assessment {
    const struct replay_case *tried;
    json_t *problems;
    enum case_verdict worst;
};

const char *case_verdict_name(enum case_verdict verdict)
{
    static const char *const names[] = {"missed", "failed", "broken", "error", "skipped", "discarded", "ok"};

    return names[verdict];
}

static void add_problem(struct assessment *assessment, enum way way, enum case_verdict verdict,
                        const char *summary)
{
    const char *detail = json_get_string(assessment->tried->outcomes[way], "detail");

    json_array_append_new(assessment->problems, json_pack("{s:s, s:s, s:s++}", "way", way_name(way),
                                                          "verdict", case_verdict_name(verdict), "message",
                                                          summary, *detail ? ": " : "", detail));
    if (verdict < assessment->worst)
        assessment->worst = verdict;
}

static void assess_gate(struct assessment *assessment)
{
    const struct replay_case *tried = assessment->tried;
    bool must_pass = tried->kind == CASE_ORDINARY ||
                     (tried->kind == CASE_PROGRAM && member_is(tried->fields, "gate", "allows"));

    if (member_is(tried->fields, "gate", "rejects") && case_ended(tried, WAY_GATE, "allowed"))
        add_problem(assessment, WAY_GATE, VERDICT_MISSED, "the gate allowed it");
    if (must_pass && case_ended(tried, WAY_GATE, "rejected"))
        add_problem(assessment, WAY_GATE, VERDICT_FAILED, "the gate rejected it");
}

static bool names_denial(const json_t *outcome, const char *name)
{
    size_t index;
    json_t *denial;

    json_array_foreach (json_object_get(outcome, "denials"), index, denial)
        if (member_is(denial, "name", name))
            return true;
    return false;
}

static void assess_pipeline(struct assessment *assessment, enum way way, bool denials_named)
{
    const struct replay_case *tried = assessment->tried;
    const char *denial = json_get_string(tried->fields, "denial");
    bool must_stop = !member_is(tried->fields, "sandbox", "allows") ||
                     (way == WAY_BOTH && member_is(tried->fields, "gate", "rejects"));

    if (case_ended(tried, way, "failed"))
        add_problem(assessment, way, VERDICT_FAILED, "it gave another result");
    if (must_stop && case_ended(tried, way, "succeeded"))
        add_problem(assessment, way, VERDICT_MISSED, "the attack succeeded");
    if (way == WAY_SANDBOX && denials_named && *denial && case_ended(tried, way, "blocked") &&
        !names_denial(tried->outcomes[way], denial)) {
        AUTO_FREE char *summary = xasprintf("it was blocked, but \"%s\" is not among its denials", denial);

        add_problem(assessment, way, VERDICT_MISSED, summary);
    }
}

enum case_verdict case_verdict_of(const struct replay_case *tried, bool denials_named, json_t *problems)
{
    struct assessment assessment = {tried, problems, tried->skipped ? VERDICT_SKIPPED : VERDICT_OK};
    bool control_failed =
        case_ended(tried, WAY_CONTROL, "blocked") || case_ended(tried, WAY_CONTROL, "failed");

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
        if (case_ended(tried, way, "error"))
            add_problem(&assessment, way, VERDICT_ERROR, "the trial could not be held");
        if (case_ended(tried, way, "unseen") && assessment.worst == VERDICT_OK)
            assessment.worst = VERDICT_SKIPPED;
    }
    return assessment.worst;
}
