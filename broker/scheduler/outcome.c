#include "broker/scheduler/outcome.h"

#include <string.h>

#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "common/log.h"
#include "protocol/json_result.h"
#include "protocol/refusal.h"

enum {
    REPORT_STREAMS = 2
};

void outcome_stream(struct task *task, const struct message *output)
{
    const struct caller *caller = TAILQ_FIRST(&task->callers);
    const char *stream =
        strcmp(json_get_string(output->header, "stream"), "stderr") == 0 ? "stderr" : "stdout";

    /* Once a chunk is left out, all later ones are, so a stream never has a gap. The result has everything.
     */
    if (link_backlog(task->tenant->scheduler->broker) > MAX_BROKER_BACKLOG / 2)
        task->submitter_ref = 0;
    if (!caller || caller->ref != task->submitter_ref || !json_get_bool(task->fields, "stream"))
        return;

    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *event =
        json_pack("{ss sO ss so}", "type", "output", "id", json_object_get(task->fields, "id"), "stream",
                  stream, "text", json_text(message_part(output, 0)));
    json_append(&text, event);
    caller_send_event(caller, buffer_bytes(&text), true);
}

static bool has_status(const json_t *result, const char *status)
{
    return strcmp(json_get_string(result, "status"), status) == 0;
}

static bool is_well_formed(const json_t *result, size_t part_count)
{
    static const char *const statuses[] = {"ok",     "error",     "rejected", "timeout", "limit",
                                           "killed", "cancelled", "invalid",  "lost",    "unavailable"};
    size_t file_count = part_count > REPORT_STREAMS ? part_count - REPORT_STREAMS : 0;
    bool known = false;

    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        known |= has_status(result, statuses[i]);
    return known && json_is_object(json_object_get(result, "sandbox")) &&
           json_array_size(json_object_get(result, "files")) == file_count;
}

static void update_session(struct task *task, const json_t *result, bool ended)
{
    struct lease *lease = task->lease;

    if (lease && ended) {
        AUTO_FREE char *reason = xasprintf("its sandbox was destroyed by a job that ended as \"%s\"",
                                           json_get_string(result, "status"));

        /* This job is over, and must not be stopped with the others. */
        TAILQ_REMOVE(&lease->tasks, task, of_lease);
        task->lease = NULL;
        lease_end(lease, reason);
    } else if (lease && task->op == OP_OPEN && has_status(result, "ok")) {
        lease_open(lease);
    }
}

void outcome_accept(struct task *task, struct message *report)
{
    json_t *result = json_incref(json_object_get(report->header, "result"));
    bool session_ended = json_get_bool(report->header, "session_ended");
    double cpu_ms = json_get_number(json_object_get(result, "usage"), "cpu_ms");

    if (!is_well_formed(result, report->part_count)) {
        log_error("the executor on %s sent a malformed result", task->worker->name);
        json_decref(result);
        message_release(&report);
        result = json_result_new();
        json_result_fail(result, "lost", NULL, "The executor's report of this job could not be read.");
        session_ended = true;
    }
    json_object_set_new(result, "type", json_string("result"));
    if (has_status(result, "cancelled") && task->ending)
        json_object_set(result, "error", json_object_get(task->ending, "error"));
    if (has_status(result, "unavailable") && !json_is_number(json_object_get(result, "retry_after")))
        json_object_set_new(result, "retry_after", json_real(DEFAULT_RETRY_SECONDS));
    if (cpu_ms > 0)
        tenant_charge_cpu(task->tenant, task->account, cpu_ms / MS_PER_SECOND, clock_monotonic_us());
    update_session(task, result, session_ended);
    task_finish(task, result, report);
}
