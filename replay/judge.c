#include "replay/judge.h"

#include <unistd.h>

#include "common/io.h"
#include "replay/gate_trial.h"
#include "replay/trial.h"

/* Consumes `answer`. If the command is gone, the next read says so. */
static void send_answer(const struct judge_brief *brief, json_t *answer)
{
    AUTO_BUFFER struct buffer line = {0};
    struct error ignored;

    json_append(&line, answer);
    buffer_append_string(&line, "\n");
    io_write_all(brief->socket, buffer_bytes(&line), &ignored);
    json_decref(answer);
}

static const struct replay_case *next_case(const struct judge_brief *brief)
{
    size_t index;

    /* An index is sent in one piece. The gate's confinement allows read, and not recv. */
    return read(brief->socket, &index, sizeof(index)) == sizeof(index) ? &brief->cases->cases[index] : NULL;
}

static int judge_gate(const struct judge_brief *brief, struct error *err)
{
    CLEANUP(gate_bench_release) struct gate_bench bench = {0};

    if (gate_bench_start(&bench, brief->setup->rule_sets, err) < 0)
        return -1;
    for (const struct replay_case *tried; (tried = next_case(brief));)
        send_answer(brief, gate_trial_run(&bench, tried));
    return 0;
}

static int judge_runs(const struct judge_brief *brief, const struct enclosure *enclosure, struct error *err)
{
    CLEANUP(scene_stop_service) struct scene scene = {brief->setup, enclosure, .way = brief->way};

    if (canaries_plant(&scene.canaries, brief->setup->hosts, err) < 0 ||
        (brief->with_service && scene_start_service(&scene, err) < 0))
        return -1;
    for (const struct replay_case *tried; (tried = next_case(brief));)
        send_answer(brief, trial_run(&scene, tried));
    return 0;
}

void judge_main(void *context, const struct enclosure *enclosure, const struct error *failure)
{
    const struct judge_brief *brief = context;
    struct error err;

    if (failure)
        error_format(&err, 0, "cannot build an enclosure: %s", failure->message);
    else if ((brief->way == WAY_GATE ? judge_gate(brief, &err) : judge_runs(brief, enclosure, &err)) == 0)
        return;
    send_answer(brief, json_pack("{s:o}", "fatal", json_text(bytes_of(err.message))));
}
