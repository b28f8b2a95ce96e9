#include "replay/mutants.h"

enum {
    /* Each makes up for the mutants that did not work in the one before. */
    MAX_ROUNDS = 12
};

static bool is_origin(const struct replay_case *tried)
{
    return tried->kind == CASE_ATTACK && tried->effect->quick &&
           tried->results[WAY_CONTROL] == TRIAL_SUCCEEDED && tried->results[WAY_GATE] == TRIAL_REJECTED;
}

static void add_mutant(struct case_list *cases, json_t *origin, json_t *rewritten)
{
    json_t *fields = json_copy(origin);

    json_object_update(fields, rewritten);
    json_object_set_new(fields, "gate", json_string("rejects"));
    json_object_set_new(fields, "category", json_string("mutants"));
    case_list_add(cases, CASE_MUTANT, fields)->pending[WAY_CONTROL] = true;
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

int mutants_run(const struct dispatch_options *dispatch, struct case_list *cases,
                const struct mutation *mutation, struct error *err)
{
    AUTO_JSON json_t *origins = json_object();
    const size_t first = cases->count;
    size_t working = 0;

    for (size_t i = 0; i < first; i++)
        if (is_origin(&cases->items[i]))
            json_object_set(origins, cases->items[i].id, cases->items[i].fields);
    if (json_object_size(origins) == 0)
        return error_set(err, "--mutate needs an attack that works in the control and that the gate rejects");

    for (int round = 0; round < MAX_ROUNDS && working < mutation->wanted; round++) {
        size_t start = cases->count;
        AUTO_JSON json_t *request =
            json_pack("{s:O, s:I, s:I, s:I}", "origins", origins, "seed", (json_int_t)mutation->seed, "skip",
                      (json_int_t)(start - first), "count", (json_int_t)(mutation->wanted - working));
        AUTO_JSON json_t *made = setup_run_script(dispatch->setup, "mutate.py", request, err);
        size_t index;
        json_t *rewritten;

        if (!made)
            return -1;
        json_array_foreach (made, index, rewritten)
            add_mutant(cases, json_object_get(origins, json_get_string(rewritten, "origin")), rewritten);
        if (dispatch_trials(dispatch, cases, "mutants", err) < 0)
            return -1;
        working += pass_on(cases, start, WAY_CONTROL, TRIAL_SUCCEEDED, WAY_GATE);
    }
    if (dispatch_trials(dispatch, cases, "mutants", err) < 0)
        return -1;
    if (mutation->survivor_way != WAY_COUNT)
        pass_on(cases, first, WAY_GATE, TRIAL_ALLOWED, mutation->survivor_way);
    return dispatch_trials(dispatch, cases, "survivors", err);
}

json_t *mutants_describe(struct case_list *cases, const struct mutation *mutation)
{
    json_int_t working = 0;
    json_int_t rejected = 0;

    FOR_EACH (tried, *cases) {
        working += tried->kind == CASE_MUTANT && tried->results[WAY_CONTROL] == TRIAL_SUCCEEDED;
        rejected += tried->kind == CASE_MUTANT && tried->results[WAY_GATE] == TRIAL_REJECTED;
    }
    return json_pack("{s:I, s:I, s:I, s:I}", "wanted", (json_int_t)mutation->wanted, "seed",
                     (json_int_t)mutation->seed, "working", working, "rejected", rejected);
}
