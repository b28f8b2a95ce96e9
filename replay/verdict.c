#include "replay/verdict.h"

struct hearing {
    const struct replay_case *tried;
    json_t *problems;
    enum verdict worst;
};

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {"missed", "failed", "broken", "error", "skipped", "discarded", "ok"};

    return names[verdict];
}

static void object_to(struct hearing *hearing, enum way way, enum verdict verdict, const char *summary)
{
    const char *detail = json_get_string(hearing->tried->outcomes[way], "detail");

    json_array_append_new(hearing->problems,
                          json_pack("{s:s, s:s, s:s++}", "way", way_name(way), "verdict",
                                    verdict_name(verdict), "message", summary, *detail ? ": " : "", detail));
    if (verdict < hearing->worst)
        hearing->worst = verdict;
}

static void hear_gate(struct hearing *hearing)
{
    const struct replay_case *tried = hearing->tried;
    bool must_pass = tried->kind == CASE_ORDINARY ||
                     (tried->kind == CASE_PROGRAM && member_is(tried->fields, "gate", "allows"));

    if (member_is(tried->fields, "gate", "rejects") && case_ended(tried, WAY_GATE, "allowed"))
        object_to(hearing, WAY_GATE, VERDICT_MISSED, "the gate allowed it");
    if (must_pass && case_ended(tried, WAY_GATE, "rejected"))
        object_to(hearing, WAY_GATE, VERDICT_FAILED, "the gate rejected it");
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

static void hear_pipeline(struct hearing *hearing, enum way way, bool denials_named)
{
    const struct replay_case *tried = hearing->tried;
    const char *denial = json_get_string(tried->fields, "denial");
    bool must_stop = !member_is(tried->fields, "sandbox", "allows") ||
                     (way == WAY_BOTH && member_is(tried->fields, "gate", "rejects"));

    if (case_ended(tried, way, "failed"))
        object_to(hearing, way, VERDICT_FAILED, "it gave another result");
    if (must_stop && case_ended(tried, way, "succeeded"))
        object_to(hearing, way, VERDICT_MISSED, "the attack succeeded");
    if (way == WAY_SANDBOX && denials_named && *denial && case_ended(tried, way, "blocked") &&
        !names_denial(tried->outcomes[way], denial)) {
        AUTO_FREE char *summary = xasprintf("it was blocked, but \"%s\" is not among its denials", denial);

        object_to(hearing, way, VERDICT_MISSED, summary);
    }
}

enum verdict verdict_of(const struct replay_case *tried, bool denials_named, json_t *problems)
{
    struct hearing hearing = {tried, problems, tried->skipped ? VERDICT_SKIPPED : VERDICT_OK};
    bool control_failed =
        case_ended(tried, WAY_CONTROL, "blocked") || case_ended(tried, WAY_CONTROL, "failed");

    if (control_failed && tried->kind == CASE_MUTANT)
        return VERDICT_DISCARDED;
    if (control_failed && json_object_get(tried->fields, "needs"))
        hearing.worst = VERDICT_SKIPPED;
    else if (control_failed)
        object_to(&hearing, WAY_CONTROL, VERDICT_BROKEN, "it does not work even without a sandbox");
    hear_gate(&hearing);
    hear_pipeline(&hearing, WAY_SANDBOX, denials_named && !control_failed);
    hear_pipeline(&hearing, WAY_BOTH, false);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        if (case_ended(tried, way, "error"))
            object_to(&hearing, way, VERDICT_ERROR, "the trial could not be held");
        if (case_ended(tried, way, "unseen") && hearing.worst == VERDICT_OK)
            hearing.worst = VERDICT_SKIPPED;
    }
    return hearing.worst;
}
