#include "broker/scheduler/dispatch.h"

#include <string.h>

#include "broker/scheduler/analyzer_client.h"
#include "broker/scheduler/core/policy.h"
#include "broker/scheduler/job_record.h"
#include "broker/scheduler/result_delivery.h"
#include "broker/scheduler/result_query.h"
#include "broker/scheduler/tool_call.h"
#include "common/log.h"

#define MAX_COPIED_BYTES (4 * MIB)

enum {
    READMIT_RETRY_US = 200 * US_PER_MS,
    REPEAT_RETRY_US = 20 * US_PER_MS
};

/* The broker gets a copy for each, so clients beyond the first few of a large result fetch it, in turns. */
static void send_to_clients(struct job *job, struct message *result)
{
    size_t copied = 0;

    for (struct pending_reply *reply; (reply = TAILQ_FIRST(&job->replies));) {
        if (copied > MAX_COPIED_BYTES) {
            result_query_start(reply, result_unavailable("the job did not run; send it again"));
            continue;
        }
        copied += result->body_size;
        pending_reply_send(reply, result->parts, result->part_count, result);
    }
}

/* The job's id belongs to an earlier one. Its result is fetched like any other, within the same bounds. */
static void answer_from_earlier(struct job *job, enum audit_outcome outcome)
{
    for (struct pending_reply *reply; (reply = TAILQ_FIRST(&job->replies));) {
        if (outcome == OUTCOME_CONFLICT && operation_is_job(reply->arrival.request.op))
            pending_reply_answer(reply, result_conflict(reply));
        else
            result_query_start(reply, result_unavailable("another broker had this job, and did not run it"));
    }
}

static void on_admitted(void *context, const struct audit_answer *answer, struct message *message)
{
    struct job_event event = {.kind = EVENT_ADMITTED};

    (void)message;
    if (answer->outcome == OUTCOME_UNAVAILABLE) {
        event.kind = EVENT_NOT_STORED;
        event.result = result_unavailable("the audit log cannot record jobs, so nothing runs: %s",
                                          answer->message ? answer->message : "");
    } else if (answer->outcome != OUTCOME_NEW) {
        event.kind = EVENT_REPEAT;
        answer_from_earlier(context, answer->outcome);
    }
    dispatch(context, event);
}

static void on_finished(void *context, const struct audit_answer *answer, struct message *stored)
{
    struct job *job = context;

    if (answer->outcome == OUTCOME_UNKNOWN) {
        log_warning("the audit log has lost the admission of job %s of tenant %s, which is recorded again",
                    job->request->id, job->tenant->name);
        dispatch(job, (struct job_event){.kind = EVENT_RECORD_LOST});
        return;
    }
    /* Clients get what the log holds. */
    if (answer->outcome == OUTCOME_CONFLICT) {
        message_delete(job->reply);
        job->reply = message_lend(stored);
    }
    dispatch(job, (struct job_event){.kind = EVENT_RESULT_STORED});
}

static void on_deferred(void *context, const struct audit_answer *answer, struct message *message)
{
    (void)answer;
    (void)message;
    dispatch(context, (struct job_event){.kind = EVENT_DEFERRED});
}

/* The outputs of a step */

static void log_other_text(const struct job *job)
{
    log_error("the analyzer allowed a text other than the one submitted, and may be compromised: rejected "
              "job %s of tenant %s",
              job->request->id, job->tenant->name);
}

static void send_taken(struct job *job)
{
    struct pending_reply *first = TAILQ_FIRST(&job->replies);

    if (job->arrival->pushed && first && first->is_submitter)
        pending_reply_send(first, NULL, 0, NULL);
}

static void send_run(struct job *job)
{
    const struct request *request = job->request;
    /* Only ever the text that was analysed, checked and recorded. */
    struct bytes code = job->runnable.data ? job->runnable : bytes_of("");
    struct parts parts = job_list_parts(job, code, request->stdin, request->contents, request->files.count);
    struct bytes names_part = {0};
    AUTO_JSON json_t *names = analyzer_client_pass_names(job, &names_part);
    struct job_message run = {
        .job = job->number,
        .op = request->op,
        .tenant = job->tenant->name,
        .profile = job->profile,
        .session = job->session_place.session ? job->session_place.session->number : 0,
        .limits = job->limits,
        .imports = job->verdict.imports,
        .names = names,
        .step_back = throttle_steps_back(job->tenant),
        .workspace = job->in_workspace,
        .result_apart = true,
        .request = *request,
    };

    if (names_part.length > 0)
        *ARENA_APPEND(&job->message->memory, &parts) = names_part;
    timer_stop(job->timer);
    scheduler_send_to_worker(job->tenant, job->worker, job_message_write(&run), parts.items, parts.count,
                             job->message);
}

static void send_finish(struct job *job)
{
    timer_stop(job->timer);
    tool_calls_drop(job);
    job_record_finish(job, on_finished);
}

static void send_result(struct job *job)
{
    send_to_clients(job, job->reply);
    if (job->arrival->pushed)
        result_delivery_on_result(job->tenant);
}

static void send_deferred(struct job *job)
{
    job->tenant->resumed_all = false;
    for (struct pending_reply *reply; (reply = TAILQ_FIRST(&job->replies));) {
        if (reply->arrival.pushed)
            pending_reply_send(reply, NULL, 0, NULL);
        else
            pending_reply_answer(
                reply, result_unavailable(
                           "this pushed job is deferred until the service can run it; ask again later"));
    }
}

static void send_refusal(struct job *job)
{
    for (struct pending_reply *reply; (reply = TAILQ_FIRST(&job->replies));) {
        pending_reply_prepare(reply, job->result);
        /* The store may know an earlier job under this id, and then its answer is the right one. */
        if (!operation_is_job(reply->arrival.request.op) || job->result->status == STATUS_INVALID)
            result_query_start(reply, NULL);
        else
            pending_reply_answer(reply, NULL);
    }
}

/* Sessions */

static void stop_orphan(struct job *job, const char *reason)
{
    AUTO_FREE char *why = xasprintf("The job was stopped because its session has ended: %s.", reason);

    if (job->state == JOB_RUNNING)
        dispatch_cancel(job, why);
    else if (job->request->op == OP_OPEN)
        dispatch_stop(job, result_unavailable("the session could not be opened: %s", reason));
    else
        dispatch_stop(job, session_refuse(job->session_id, reason));
}

static void retire_session(struct session *session)
{
    struct scheduler *scheduler = scheduler_of(session->tenant);
    struct session_places orphans = TAILQ_HEAD_INITIALIZER(orphans);
    AUTO_FREE char *reason = xstrdup(session->end_reason);

    if (session->worker)
        scheduler_send_to_worker(session->tenant, session->worker, HEADER(close_message, session->number),
                                 NULL, 0, NULL);
    analyzer_client_forget(scheduler, session);
    timer_free(session->timer);
    session->timer = NULL;
    session_retire(session, &orphans);
    for (struct session_place *place; (place = TAILQ_FIRST(&orphans));) {
        TAILQ_REMOVE(&orphans, place, next);
        stop_orphan(place->owner, reason);
    }
    scheduler_wake(scheduler);
}

static void on_session_deadline(void *context)
{
    session_expire(context);
    retire_session(context);
}

/* One is enough, since that job's step comes back here. */
static void give_turn(const struct session *session)
{
    const struct session_place *next = session_order_find_next(&session->order);

    if (next)
        dispatch(next->owner, (struct job_event){.kind = EVENT_TURN});
}

/* Acts on what a step of one of its jobs did to it. */
static void follow_session(struct session *session, int64_t now_us)
{
    if (session->phase == SESSION_ENDING) {
        retire_session(session);
    } else if (session->phase == SESSION_OPEN) {
        if (!session->timer)
            session->timer = timer_new(scheduler_of(session->tenant)->loop, on_session_deadline, session);
        if (session->timer_at_us != session->deadline_us)
            timer_start(session->timer, session->deadline_us - now_us);
        session->timer_at_us = session->deadline_us;
        give_turn(session);
    }
}

void dispatch_end_session(struct session *session, const char *reason)
{
    session_end(session, reason);
    retire_session(session);
}

void dispatch_end_sessions(struct scheduler *scheduler, const struct worker *worker, const char *reason)
{
    for (struct session *session = TAILQ_FIRST(&scheduler->core.sessions.live), *following; session;
         session = following) {
        following = TAILQ_NEXT(session, next);
        if (worker ? session->worker == worker
                   : !policy_keeps_profile(session->tenant, session->opened.profile, session->is_workspace))
            dispatch_end_session(session, reason);
    }
}

/* Jobs */

static void forget_job(struct job *job)
{
    tool_calls_drop(job);
    job_record_forget(job);
    background_free(job->reading.background);
    result_delete(job->reading.result);
    message_delete(job->reading.report);
    while (!TAILQ_EMPTY(&job->replies))
        pending_reply_delete(TAILQ_FIRST(&job->replies));
    timer_free(job->timer);
    job_delete(job);
}

void dispatch(struct job *job, struct job_event event)
{
    struct scheduler *scheduler = scheduler_of(job->tenant);
    int64_t now_us = clock_monotonic_us();
    unsigned outputs = job_step(job, event, now_us);
    struct session *session = job_session(job);

    /* First, so that the jobs which a `close` stops are in the log before it. */
    if (session && event.kind != EVENT_SHUTDOWN)
        follow_session(session, now_us);
    if (event.kind == EVENT_VERDICT && job->analysed_other_text)
        log_other_text(job);
    if (outputs & SEND_ANALYZE)
        analyzer_client_send(scheduler, job);
    if (outputs & SEND_ADMIT)
        job_record_admit(job, on_admitted);
    if (outputs & SEND_TAKEN)
        send_taken(job);
    if (outputs & SEND_RUN)
        send_run(job);
    if (outputs & SEND_CANCEL)
        scheduler_send_to_worker(job->tenant, job->worker, HEADER(cancel_message, job->number), NULL, 0,
                                 NULL);
    if (outputs & SEND_FINISH)
        send_finish(job);
    if (outputs & SEND_RESULT)
        send_result(job);
    if (outputs & SEND_REFUSAL)
        send_refusal(job);
    if (outputs & SEND_DEFER)
        job_record_defer(job, on_deferred);
    if (outputs & SEND_DEFERRED)
        send_deferred(job);
    if (outputs & RETRY_LATER)
        timer_start(job->timer, READMIT_RETRY_US);
    if (job->state == JOB_DONE)
        forget_job(job);
    scheduler_wake(scheduler);
}

void dispatch_stop(struct job *job, struct result *result)
{
    dispatch(job, (struct job_event){EVENT_STOP, .result = result});
}

void dispatch_cancel(struct job *job, const char *why)
{
    struct result *result = result_new();

    result_fail(result, STATUS_CANCELLED, NULL, "%s", why);
    dispatch_stop(job, result);
}

/* Each time is a copy, and only the latest to ask gets it. So a burst of repeats is answered once, later. */
static void repeat_tool_calls(struct job *job)
{
    if (job->state != JOB_RUNNING)
        return;
    if (scheduler_count_unsent(job->tenant) > MAX_COPIED_BYTES || job->tenant->unread ||
        throttle_paces(job->tenant))
        timer_start(job->timer, REPEAT_RETRY_US);
    else
        tool_calls_repeat(job);
}

/* One timer serves each stage of a job in turn. */
static void on_timer(void *context)
{
    struct job *job = context;

    if (job->state == JOB_RUNNING) {
        repeat_tool_calls(job);
        return;
    }
    if (job->state == JOB_FINISHING) {
        dispatch(job, (struct job_event){.kind = EVENT_RECORD_LOST});
        return;
    }
    dispatch_stop(job, result_unavailable(
                           "no slot was free for %g seconds, so the job did not run; send it again later",
                           job->tenant->core->settings->queue.wait));
}

void dispatch_start(struct job *job, struct pending_reply *reply)
{
    if (reply) {
        reply->is_submitter = true;
        pending_reply_move(reply, &job->replies);
    }
    job->defers = scheduler_of(job->tenant)->drain != DRAIN_NONE && job_can_be_deferred(job);
    job->timer = timer_new(scheduler_of(job->tenant)->loop, on_timer, job);
    timer_start_deadline(job->timer, seconds_to_us(job->tenant->core->settings->queue.wait));
    dispatch(job, (struct job_event){.kind = EVENT_ENTERED});
}

void dispatch_join(struct job *job, struct pending_reply *reply)
{
    bool cancels = reply->arrival.request.op == OP_CANCEL;
    bool repeats = operation_is_job(reply->arrival.request.op);

    if (repeats && strcmp(reply->arrival.digest, job->arrival->digest) != 0) {
        /* Until this job is admitted, it may be the one that reuses an id. */
        if (job->state >= JOB_QUEUED)
            pending_reply_answer(reply, result_conflict(reply));
        else
            result_query_start(reply, result_conflict(reply));
        return;
    }
    if (pending_reply_may_wait(reply)) {
        pending_reply_move(reply, &job->replies);
        if (repeats)
            repeat_tool_calls(job);
    }
    if (cancels)
        dispatch_cancel(job, "The job was cancelled at the caller's request.");
}
