#include "replay/trial/gate_trial.h"

#include "common/confine.h"

int gate_bench_start(struct gate_bench *bench, const json_t *rule_sets, struct error *err)
{
    while (bench->count < json_array_size(rule_sets)) {
        bench->gates[bench->count] = gate_new(json_array_get(rule_sets, bench->count), err);
        if (!bench->gates[bench->count++])
            return -1;
    }
    return confine_self(&(struct confinement){.syscalls = (const char *[]){NULL}}, err);
}

void gate_bench_release(struct gate_bench *bench)
{
    while (bench->count > 0)
        gate_release(&bench->gates[--bench->count]);
}

static json_t *rejection(const json_t *verdict)
{
    const json_t *error = json_object_get(verdict, "error");
    json_t *outcome = json_pack("{s:s, s:O, s:[]}", "result", "rejected", "detail",
                                json_object_get(error, "value"), "rules");
    size_t index;
    json_t *finding;

    json_array_foreach (json_object_get(verdict, "findings"), index, finding)
        if (member_is(finding, "action", "reject") &&
            !member_is(outcome, "rules", json_get_string(finding, "rule")))
            json_array_append(json_object_get(outcome, "rules"), json_object_get(finding, "rule"));
    return outcome;
}

json_t *gate_trial_run(struct gate_bench *bench, const struct replay_case *tried)
{
    for (size_t i = 0; i < bench->count; i++) {
        AUTO_JSON json_t *verdict =
            gate_check(bench->gates[i], &(struct gate_request){.code = tried->code}, NULL);

        if (!json_get_bool(verdict, "allowed"))
            return rejection(verdict);
    }
    return json_pack("{s:s, s:s}", "result", "allowed", "detail", "no rule rejects it");
}
