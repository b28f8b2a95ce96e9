#include "broker/scheduler/executor_client.h"

#include <sys/param.h>

#include "broker/scheduler/dispatch.h"
#include "broker/scheduler/session_report.h"
#include "broker/scheduler/tool_call.h"
#include "common/log.h"

enum {
    MAX_WORKER_SLOTS = 65536
};

static void dismiss_leavers(struct scheduler *scheduler)
{
    for (struct worker *worker = TAILQ_FIRST(&scheduler->core.workers), *following; worker;
         worker = following) {
        following = TAILQ_NEXT(worker, next);
        if (worker->leaving && worker->running == 0 && worker->sessions == 0) {
            link_send(scheduler->gateway, header_for_worker(message_bare_header("dismiss"), worker->number),
                      NULL, 0);
            worker_delete(&scheduler->core.workers, worker);
            scheduler_wake(scheduler); /* with fewer slots, a tenant may have a backlog */
        }
    }
}

void executor_client_advance(struct scheduler *scheduler)
{
    dismiss_leavers(scheduler);
    for (struct job *job; (job = core_next_for_slot(&scheduler->core));)
        dispatch(job, (struct job_event){.kind = EVENT_SLOT_FREE});
}

static void lose_job(struct job *job, const char *why)
{
    dispatch(job, (struct job_event){EVENT_RESULT, result_failed(STATUS_LOST, 0, "%s", why),
                                     .session_ended = true});
}

static void lose_worker(struct scheduler *scheduler, struct worker *worker)
{
    dispatch_end_sessions(scheduler, worker, "its executor was lost");
    for (struct session *session = TAILQ_FIRST(&scheduler->core.sessions.reporting), *following; session;
         session = following) {
        following = TAILQ_NEXT(session, next);
        if (session->worker == worker)
            session_stop_awaiting_report(session);
    }
    for (struct job *job; (job = table_any(&worker->jobs));)
        lose_job(job,
                 "The executor was lost before this job's result came. The job may have run, and will not "
                 "run again under this id; use a new id to try again.");
    worker_delete(&scheduler->core.workers, worker);
    scheduler_wake(scheduler);
}

static void on_slots(struct scheduler *scheduler, int64_t number, const struct slots_message *offer)
{
    struct worker *worker = workers_find(&scheduler->core.workers, number);
    struct job *job;

    if (!worker)
        worker = worker_new(&scheduler->core.workers, number, number ? offer->name : "local");
    if (offer->leaving && !worker->leaving)
        log_info("worker %s is leaving, and gets no new jobs", worker->name);
    worker->leaving = offer->leaving;
    /* Both came with one release. */
    worker->takes_names_part = number == 0 || offer->max_running > 0;
    worker->is_current = offer->operations >= OP_FETCH;
    worker->revision = offer->revision;
    worker->slots = MIN(MAX(offer->count, 0), MAX_WORKER_SLOTS);
    worker->max_running = offer->max_running > 0 ? MIN(offer->max_running, MAX_WORKER_SLOTS) : worker->slots;
    if (worker->slots == 0)
        worker->max_running = 0;
    arena_release(&worker->memory);
    worker->profiles = texts_copy(&worker->memory, offer->profiles);
    if (!offer->overdue)
        return;
    dispatch_end_sessions(scheduler, worker, "its worker was stopped");
    TAILQ_FOREACH (job, &scheduler->core.jobs, next)
        if (job->worker == worker)
            dispatch_cancel(job, "The job was cancelled because its worker is stopping.");
}

static void on_session_ended(struct scheduler *scheduler, const struct worker *worker,
                             const struct session_ended_message *ended)
{
    struct session *session = session_on_worker(&scheduler->core.sessions, worker, ended->session);

    if (session && session->phase != SESSION_ENDED)
        dispatch_end_session(session, *ended->reason ? ended->reason : "its sandbox died");
}

static void on_output(struct job *job, enum stream stream, struct bytes chunk)
{
    struct pending_reply *reply = TAILQ_FIRST(&job->replies);
    AUTO_BUFFER struct buffer text = {0};

    /* Once a chunk is left out, so are all later ones: a stream has no gap. The result has everything. */
    if (reply && scheduler_count_unsent(job->tenant) > MAX_BROKER_BACKLOG / 2)
        reply->is_submitter = false;
    if (!reply || !reply->is_submitter || !job->request->stream)
        return;

    AUTO_JSON json_t *event = HEADER(output_event, job->request->id, stream, chunk);
    json_append(&text, event);
    throttle_on_work(job->tenant, (struct bulk_work){.moved_bytes = text.length}, clock_monotonic_us());
    pending_reply_send_event(reply, buffer_bytes(&text), true);
}

static void read_report(void *context)
{
    struct job *job = context;

    job->reading.result = result_message_read(job->reading.report);
}

/* It may come from another host, so its form is checked. */
static void on_report_read(void *context)
{
    struct job *job = context;
    struct message *report = job->reading.report;
    struct result *result = job->reading.result;

    background_free(job->reading.background);
    job->reading.background = NULL;
    if (job->state != JOB_RUNNING) /* its worker was lost meanwhile */
        return;
    if (!result || result->status == STATUS_THROTTLED || !result->sandbox.missing.items ||
        result->files.count != MAX(report->part_count, STREAM_COUNT) - STREAM_COUNT) {
        log_error("the executor on %s sent a malformed result", job->worker->name);
        lose_job(job, "The executor's report of this job could not be read.");
        return;
    }
    job->reading.report = NULL;
    job->reading.result = NULL;
    dispatch(job, (struct job_event){EVENT_RESULT, result, report,
                                     .session_ended = MESSAGE_AS(report, result_message)->session_ended});
}

/* Takes over `*report`. */
static void on_result(struct job *job, struct message **report)
{
    const struct result_message *header = MESSAGE_AS(*report, result_message);
    size_t unparsed_size = header && header->apart ? (*report)->body_size : 0;

    if (job->reading.report)
        return;
    job->reading.report = *report;
    *report = NULL;
    scheduler_do(job->tenant, &job->reading.background, unparsed_size, read_report, on_report_read, job);
}

/* A worker can speak only of the jobs and sessions that it was given. */
static void receive_from(struct scheduler *scheduler, struct worker *worker, struct message **message)
{
    const struct output_message *output = MESSAGE_AS(*message, output_message);
    const struct tool_call_message *call = MESSAGE_AS(*message, tool_call_message);
    const struct session_ended_message *ended = MESSAGE_AS(*message, session_ended_message);
    const struct activity_message *activity = MESSAGE_AS(*message, activity_message);
    const struct memory_message *memory = MESSAGE_AS(*message, memory_message);
    int64_t number = message_job(*message);
    struct job *job = table_get(&worker->jobs, TABLE_KEY(number));

    if (job && message_is(*message, "result"))
        on_result(job, message);
    else if (job && output)
        on_output(job, output->stream, message_part(*message, 0));
    else if (job && call)
        tool_call_start(job, call, *message);
    else if (job && activity)
        dispatch(job, (struct job_event){.kind = activity->waiting ? EVENT_WAITING : EVENT_WORKING});
    else if (memory)
        worker->memory_report = (struct memory_message){MAX(memory->total_mib, 0), memory->available_mib};
    else if (ended)
        on_session_ended(scheduler, worker, ended);
    else if (message_is(*message, session_report_message.name))
        session_report_take(scheduler, worker, *message);
    else if (message_is(*message, "gone"))
        lose_worker(scheduler, worker);
}

static void receive(struct scheduler *scheduler, int64_t number, struct message *received)
{
    AUTO_MESSAGE struct message *message = received;
    const struct slots_message *offer = MESSAGE_AS(message, slots_message);
    struct worker *worker = workers_find(&scheduler->core.workers, number);

    scheduler_wake(scheduler);
    if (offer)
        on_slots(scheduler, number, offer);
    else if (worker)
        receive_from(scheduler, worker, &message);
}

static void on_executor_message(void *context, struct message *message)
{
    receive(context, 0, message);
}

static void on_gateway_message(void *context, struct message *message)
{
    if (message_worker(message) > 0)
        receive(context, message_worker(message), message);
    else
        message_delete(message);
}

static void lose_workers(struct scheduler *scheduler, bool remote)
{
    for (struct worker *worker = TAILQ_FIRST(&scheduler->core.workers), *following; worker;
         worker = following) {
        following = TAILQ_NEXT(worker, next);
        if ((worker->number != 0) == remote)
            lose_worker(scheduler, worker);
    }
}

static void on_executor_close(void *context, const struct error *why)
{
    link_drop(&((struct scheduler *)context)->executor, "executor", why);
    lose_workers(context, false);
}

static void on_gateway_close(void *context, const struct error *why)
{
    link_drop(&((struct scheduler *)context)->gateway, "gateway", why);
    lose_workers(context, true);
}

void executor_client_attach(struct scheduler *scheduler, int fd)
{
    on_executor_close(scheduler, NULL);
    scheduler->executor =
        link_to_role(scheduler->loop, fd, on_executor_message, on_executor_close, scheduler);
}

void executor_client_attach_gateway(struct scheduler *scheduler, int fd)
{
    on_gateway_close(scheduler, NULL);
    scheduler->gateway = link_to_role(scheduler->loop, fd, on_gateway_message, on_gateway_close, scheduler);
}
