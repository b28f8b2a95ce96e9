#include "replay/trial/judge.h"

#include <unistd.h>

#include "common/io.h"
#include "replay/trial/gate_trial.h"
#include "replay/trial/trial.h"

/* Consumes `answer`. If the command is gone, the next read says so. */
static void send_answer(const struct judge_plan *order, json_t *answer)
{
    AUTO_BUFFER struct buffer line = {0};
    struct error ignored;

    json_append(&line, answer);
    buffer_append_string(&line, "\n");
    io_write_all(order->socket, buffer_bytes(&line), &ignored);
    json_decref(answer);
}

static const struct replay_case *next_case(const struct judge_plan *order)
{
    size_t index;

    /* An index is sent in one piece. The gate's confinement allows read, and not recv. */
    return read(order->socket, &index, sizeof(index)) == sizeof(index) ? &order->cases->cases[index] : NULL;
}

static int judge_gate(const struct judge_plan *order, struct error *err)
{
    CLEANUP(gate_bench_release) struct gate_bench bench = {0};

    if (gate_bench_start(&bench, order->setup->rule_sets, err) < 0)
        return -1;
    for (const struct replay_case *tried; (tried = next_case(order));)
        send_answer(order, gate_trial_run(&bench, tried));
    return 0;
}

static int judge_runs(const struct judge_plan *order, const struct test_namespace *ns, struct error *err)
{
    CLEANUP(fixture_stop_service) struct fixture fixture = {order->setup, ns, .way = order->way};

    if (canaries_plant(&fixture.canaries, order->setup->hosts, err) < 0 ||
        (order->with_service && fixture_start_service(&fixture, err) < 0))
        return -1;
    for (const struct replay_case *tried; (tried = next_case(order));)
        send_answer(order, trial_run(&fixture, tried));
    return 0;
}

void judge_main(void *context, const struct test_namespace *ns, const struct error *failure)
{
    const struct judge_plan *order = context;
    struct error err;

    if (failure)
        error_format(&err, 0, "cannot build an enclosure: %s", failure->message);
    else if ((order->way == WAY_GATE ? judge_gate(order, &err) : judge_runs(order, ns, &err)) == 0)
        return;
    send_answer(order, json_pack("{s:o}", "fatal", json_text(bytes_of(err.message))));
}
