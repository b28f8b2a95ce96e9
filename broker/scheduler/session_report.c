#include "broker/scheduler/session_report.h"

#include <string.h>

#include "broker/scheduler/dispatch.h"
#include "common/log.h"

static struct message *make_last_wait(const struct session *session)
{
    const struct bytes parts[PART_FIRST_FILE] = {bytes_of(""), bytes_of(""), bytes_of("")};
    struct message *message = message_of_parts(parts, COUNT_OF(parts));
    char id[TOKEN_SIZE];
    char digest[DIGEST_SIZE];

    token_make(id);
    digest_bytes(bytes_of(id), digest);

    AUTO_JSON json_t *fields = fields_write(
        FIELDS(FIELD(request, op, .names = operation_names), FIELD(request, id), FIELD(request, user),
               FIELD(request, session)),
        &(struct request){.op = OP_WAIT, .id = id, .user = session->user, .session = session->id},
        json_object());
    message->header =
        HEADER(request_message, .tenant = session->tenant->name, .digest = digest, .fields = fields);
    message->type = request_message.name;
    return message;
}

static void record(struct session *session, struct account *account, struct message *report,
                   const json_t *written)
{
    struct result *result = result_read(written, IGNORE_ERROR);

    if (!result || (result->status != STATUS_OK && result->status != STATUS_KILLED) ||
        result->files.count > 0) {
        log_error("the executor on %s sent a malformed report of a session", session->worker->name);
        result_delete(result);
        return;
    }

    struct message *message = make_last_wait(session);
    struct job_plan plan = {session->tenant, account, .profile = session->opened.profile};
    struct job *job = job_new(message, request_message_read(message), &plan, clock_monotonic_us());

    memcpy(job->session_id, session->id, sizeof(job->session_id));
    result->stdout = message_part(report, STREAM_STDOUT);
    result->stderr = message_part(report, STREAM_STDERR);
    job->report = message_lend(report);
    job->ending = result;
    dispatch_start(job, NULL);
}

void session_report_take(struct scheduler *scheduler, struct worker *worker, struct message *message)
{
    const struct session_report_message *report = MESSAGE_AS(message, session_report_message);
    struct session *session =
        report ? session_on_worker(&scheduler->core.sessions, worker, report->session) : NULL;
    int64_t now_us = clock_monotonic_us();

    if (!session || !session->owes_report)
        return;

    struct tenant *tenant = session->tenant;
    struct account *account = tenant_account(tenant, session->user, now_us);
    if (report->cpu_us > 0)
        tenant_charge(tenant, account, (struct charge){.cpu_seconds = (double)report->cpu_us / US_PER_SECOND},
                      now_us);
    if (report->last) {
        if (report->result)
            record(session, account, message, report->result);
        session_stop_awaiting_report(session);
        return;
    }

    AUTO_RESULT struct result *refusal = tenant_check_budgets(tenant, account, BUDGET_CPU, now_us);
    if (refusal)
        scheduler_send_to_worker(
            tenant, worker, HEADER(suspend_message, session->number, refusal->retry_after), NULL, 0, NULL);
}
