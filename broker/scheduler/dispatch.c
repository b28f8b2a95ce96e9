#include "broker/scheduler/dispatch.h"

#include <string.h>

#include "broker/scheduler/analyzer_client.h"
#include "broker/scheduler/core/policy.h"
#include "broker/scheduler/result_delivery.h"
#include "broker/scheduler/result_query.h"
#include "broker/scheduler/tool_call.h"
#include "common/log.h"

#define MAX_COPIED_BYTES (4 * MIB)

struct parts LIST_OF(struct bytes);

/* The parts of a message: `first`, then `second` unless its data is NULL, then `rest`. They last as the job
 * does. */
static struct parts list_parts(struct job *job, struct bytes first, struct bytes second,
                               const struct bytes *rest, size_t rest_count)
{
    struct parts parts = {0};

    *ARENA_APPEND(&job->message->memory, &parts) = first;
    if (second.data)
        *ARENA_APPEND(&job->message->memory, &parts) = second;
    for (size_t i = 0; i < rest_count; i++)
        *ARENA_APPEND(&job->message->memory, &parts) = rest[i];
    return parts;
}

static struct parts result_parts(struct job *job)
{
    return list_parts(job, buffer_bytes(&job->result_text), (struct bytes){0},
                      job->report ? job->report->parts + STREAM_COUNT : NULL,
                      job->report ? job->result->files.count : 0);
}

/* Each reply is a copy, so clients beyond the first few of a large result get it from the store, in turns. */
static void send_to_clients(struct job *job, const struct bytes *parts, size_t count)
{
    size_t copied = 0;

    for (struct pending_reply *reply; (reply = TAILQ_FIRST(&job->replies));) {
        if (copied > MAX_COPIED_BYTES) {
            result_query_start(reply, result_unavailable("the job did not run; send it again"));
            continue;
        }
        for (size_t i = 0; i < count; i++)
            copied += parts[i].length;
        pending_reply_send(reply, parts, count);
    }
}

/* The job's id belongs to an earlier one, so that one's clients are now these too. */
static void answer_from_earlier(struct job *job, enum audit_outcome outcome, const struct message *stored)
{
    if (outcome == OUTCOME_DONE)
        send_to_clients(job, stored->parts, stored->part_count);
    for (struct pending_reply *reply; (reply = TAILQ_FIRST(&job->replies));) {
        if (outcome == OUTCOME_CONFLICT && operation_is_job(reply->arrival.request.op))
            pending_reply_answer(reply, result_conflict(job->request->id));
        else
            result_query_start(reply, result_unavailable("another broker had this job, and did not run it"));
    }
}

static void on_admitted(void *context, const struct audit_answer *answer, const struct message *stored)
{
    struct job_event event = {.kind = EVENT_ADMITTED};

    if (answer->outcome == OUTCOME_UNAVAILABLE) {
        event.kind = EVENT_NOT_STORED;
        event.result = result_unavailable("the audit log cannot record jobs, so nothing runs: %s",
                                          answer->message ? answer->message : "");
    } else if (answer->outcome != OUTCOME_NEW) {
        event.kind = EVENT_REPEAT;
        answer_from_earlier(context, answer->outcome, stored);
    }
    dispatch(context, event);
}

static void on_finished(void *context, const struct audit_answer *answer, const struct message *message)
{
    (void)answer;
    (void)message;
    dispatch(context, (struct job_event){.kind = EVENT_RESULT_STORED});
}

/* The outputs of a step */

static void log_other_text(const struct job *job)
{
    log_error("the analyzer allowed a text other than the one submitted, and may be compromised: rejected "
              "job %s of tenant %s",
              job->request->id, job->tenant->name);
}

static enum runnable_place place_of_runnable(const struct job *job)
{
    if (job->request->op != OP_RUN || !job->runnable.data)
        return RUNNABLE_NONE;
    return bytes_equal(job->runnable, job->request->code) ? RUNNABLE_IS_CODE : RUNNABLE_IS_LAST_PART;
}

static void send_admit(struct scheduler *scheduler, struct job *job)
{
    const struct request *request = job->request;
    AUTO_JSON json_t *described = request_describe(request);
    enum gate_verdict unless_rejected = scheduler->core.settings->gate ? GATE_ALLOW : GATE_OFF;
    struct parts parts =
        list_parts(job, request->code, request->meta, job->source_contents.items, job->sources.count);
    struct admit_message admit = {
        .ticket = job->ticket,
        .tenant = job->tenant->name,
        .user = request->user,
        .id = request->id,
        .op = request->op,
        .session = *job->session_id ? job->session_id : NULL,
        .profile = job->profile,
        .pushed = job->arrival->pushed,
        .request_digest = job->arrival->digest,
        .request = described,
        .verdict = job->rejected ? GATE_REJECT : unless_rejected,
        .findings = job->verdict.findings,
        .rules_digest = job->verdict.rules_digest,
        .sources = job->sources,
        .runnable = place_of_runnable(job),
    };

    if (admit.runnable == RUNNABLE_IS_LAST_PART)
        *ARENA_APPEND(&job->message->memory, &parts) = job->runnable;
    audit_client_ask(&scheduler->audit, &job->audit_request,
                     (struct audit_request){message_header(&admit_message, &admit), job->ticket,
                                            .parts = parts.items, .part_count = parts.count,
                                            .on_answer = on_admitted, .context = job});
}

static void send_taken(struct job *job)
{
    struct pending_reply *first = TAILQ_FIRST(&job->replies);

    if (job->arrival->pushed && first && first->arrival.ref == job->submitter_ref)
        pending_reply_send(first, NULL, 0);
}

static void send_run(struct scheduler *scheduler, struct job *job)
{
    const struct request *request = job->request;
    /* Only ever the text that was analysed, checked and recorded. */
    struct bytes code = job->runnable.data ? job->runnable : bytes_of("");
    struct parts parts = list_parts(job, code, request->stdin, request->contents, request->files.count);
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
        .request = *request,
    };

    if (names_part.length > 0)
        *ARENA_APPEND(&job->message->memory, &parts) = names_part;
    timer_stop(job->deadline);
    scheduler_send_to_worker(scheduler, job->worker, job_message_write(&run), parts.items, parts.count);
}

static void send_finish(struct scheduler *scheduler, struct job *job)
{
    struct result *result = job->result;

    timer_stop(job->deadline);
    tool_calls_drop(job);
    result_encode_reply(&job->result_text, result, job->request->id, scheduler->core.settings->gate,
                        job->request->meta);

    struct parts parts = result_parts(job);
    audit_client_ask(&scheduler->audit, &job->audit_request,
                     (struct audit_request){HEADER(finish_message, job->ticket, result->status, result->usage,
                                                   result->denials, job->tenant->name, job->request->user,
                                                   job->request->id),
                                            job->ticket, .parts = parts.items, .part_count = parts.count,
                                            .on_answer = on_finished, .context = job});
}

static void send_result(struct job *job)
{
    struct parts parts = result_parts(job);

    send_to_clients(job, parts.items, parts.count);
    if (job->arrival->pushed) {
        result_delivery_on_result(job->tenant);
        result_queries_on_result(job->tenant);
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
        scheduler_send_to_worker(scheduler, session->worker, HEADER(close_message, session->number), NULL, 0);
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

/* Acts on what a step of one of its jobs did to it. */
static void follow_session(struct session *session, int64_t now_us)
{
    const struct session_place *first = TAILQ_FIRST(&session->places);

    if (session->phase == SESSION_ENDING) {
        retire_session(session);
    } else if (session->phase == SESSION_OPEN) {
        if (!session->timer)
            session->timer = timer_new(scheduler_of(session->tenant)->loop, on_session_deadline, session);
        if (session->timer_at_us != session->deadline_us)
            timer_start(session->timer, session->deadline_us - now_us);
        session->timer_at_us = session->deadline_us;
        if (first && ((struct job *)first->owner)->state == JOB_AWAITING_TURN)
            dispatch(first->owner, (struct job_event){.kind = EVENT_TURN});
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
                   : !policy_profile(session->tenant, session->opened.profile, IGNORE_ERROR))
            dispatch_end_session(session, reason);
    }
}

/* Jobs */

static void forget_job(struct scheduler *scheduler, struct job *job)
{
    tool_calls_drop(job);
    audit_client_forget(&scheduler->audit, &job->audit_request);
    while (!TAILQ_EMPTY(&job->replies))
        pending_reply_delete(TAILQ_FIRST(&job->replies));
    timer_free(job->deadline);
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
        send_admit(scheduler, job);
    if (outputs & SEND_TAKEN)
        send_taken(job);
    if (outputs & SEND_RUN)
        send_run(scheduler, job);
    if (outputs & SEND_CANCEL)
        scheduler_send_to_worker(scheduler, job->worker, HEADER(cancel_message, job->number), NULL, 0);
    if (outputs & SEND_FINISH)
        send_finish(scheduler, job);
    if (outputs & SEND_RESULT)
        send_result(job);
    if (outputs & SEND_REFUSAL)
        send_refusal(job);
    if (job->state == JOB_DONE)
        forget_job(scheduler, job);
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

static void on_deadline(void *context)
{
    struct job *job = context;

    dispatch_stop(job, result_unavailable(
                           "no slot was free for %g seconds, so the job did not run; send it again later",
                           job->tenant->core->settings->queue.wait));
}

void dispatch_start(struct job *job, struct pending_reply *reply)
{
    job->submitter_ref = reply->arrival.ref;
    pending_reply_move(reply, &job->replies);
    job->deadline = timer_new(scheduler_of(job->tenant)->loop, on_deadline, job);
    timer_start(job->deadline, seconds_to_us(job->tenant->core->settings->queue.wait));
    dispatch(job, (struct job_event){.kind = EVENT_ENTERED});
}

void dispatch_join(struct job *job, struct pending_reply *reply)
{
    bool cancels = reply->arrival.request.op == OP_CANCEL;
    bool repeats = operation_is_job(reply->arrival.request.op);

    if (repeats && strcmp(reply->arrival.digest, job->arrival->digest) != 0) {
        /* Until this job is admitted, it may be the one that reuses an id. */
        if (job->state >= JOB_QUEUED)
            pending_reply_answer(reply, result_conflict(job->request->id));
        else
            result_query_start(reply, result_conflict(job->request->id));
        return;
    }
    if (pending_reply_may_wait(reply)) {
        pending_reply_move(reply, &job->replies);
        if (repeats)
            tool_calls_repeat(job);
    }
    if (cancels)
        dispatch_cancel(job, "The job was cancelled at the caller's request.");
}
