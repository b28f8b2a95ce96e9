#include "broker/scheduler/intake.h"

#include <sys/param.h>

#include "broker/scheduler/core/policy.h"
#include "broker/scheduler/dispatch.h"
#include "broker/scheduler/job_record.h"
#include "broker/scheduler/result_delivery.h"
#include "broker/scheduler/result_query.h"
#include "broker/scheduler/status.h"
#include "broker/scheduler/tool_call.h"
#include "common/log.h"

enum {
    /* A refusal is cheap but not free. For this long after one, a tenant gets one window of requests. */
    SLOW_US = 20 * US_PER_MS,
    /* It gets that in steps, since another tenant's job may have to wait for all of one. */
    SLOW_STEPS = 4,
    /* Refusals and deferrals of one tenant that may wait for the log. Enough to share commits. */
    MAX_UNRECORDED = 256
};

static const char *const frontend_names[FRONTEND_COUNT] = {"broker", "http"};

/* Fills in the plan's session, profile and limits, or returns a new `invalid` result. */
static struct result *apply_policy(const struct request *request, struct job_plan *plan, int64_t now_us)
{
    struct tenant *tenant = plan->tenant;
    struct result *refusal = NULL;
    struct error err;

    if (request->session && !(plan->session = session_find(tenant, request, &refusal)))
        return refusal;

    const struct request *opened = plan->session ? &plan->session->opened : NULL;
    double age_seconds = opened ? (double)(now_us - plan->session->opened_us) / US_PER_SECOND : 0;
    plan->profile = opened ? opened->profile : request->profile;
    if (!plan->profile)
        plan->profile = policy_default_profile(tenant);

    const struct profile *profile = policy_profile(tenant, plan->profile, &err);
    if (!profile || (opened && policy_check_block(opened, request, &err) < 0) ||
        policy_check_context(plan->session, request, &err) < 0 ||
        policy_check_workspace(profile, request, &err) < 0 ||
        policy_check_lifetime(&tenant->core->settings->sessions, request, age_seconds, &err) < 0 ||
        policy_limits(profile, request, &plan->limits, &err) < 0)
        return result_invalid("%s", err.message);
    if (opened && !worker_can_do(plan->session->worker, request))
        return result_invalid(
            "this session's worker is of an earlier release, which cannot do this; upgrade it");
    plan->in_workspace = profile->workspace;
    if (opened && opened->memory_mib > 0)
        plan->limits.memory_mib = MIN(plan->limits.memory_mib, opened->memory_mib);
    return NULL;
}

/* At the cost of users who hold more of the queue. */
static bool make_room(const struct job_plan *plan, int64_t size)
{
    while (!tenant_has_room(plan->tenant, &plan->tenant->waiting, size)) {
        struct job *evicted = tenant_choose_to_evict(plan->tenant, plan->account, size);

        if (!evicted)
            return false;
        dispatch_stop(evicted,
                      result_unavailable("the queue is full, and this user holds the largest part of it, "
                                         "so the job did not run; send it again later"));
    }
    return true;
}

/* NULL, or a new refusal that can be retried. */
static struct result *check_load(const struct request_message *arrival, const struct job_plan *plan,
                                 int64_t now_us)
{
    struct tenant *tenant = plan->tenant;

    if (audit_client_is_gone(&scheduler_of(tenant)->audit, now_us)) {
        if (arrival->request.op == OP_CLOSE && plan->session)
            dispatch_end_session(plan->session, "it was closed");
        return result_unavailable("the audit log is not running, so nothing runs");
    }
    /* It frees a sandbox, so nothing stands in its way; but only once, or it would get round the bounds. */
    if (arrival->request.op == OP_CLOSE && plan->session && !plan->session->close_asked) {
        plan->session->close_asked = true;
        return NULL;
    }

    struct result *refusal = tenant_check_quotas(tenant, plan->account, now_us);
    if (!refusal && arrival->request.op == OP_OPEN)
        refusal = tenant_check_sessions(tenant, plan->account);
    if (refusal)
        return refusal;
    /* The broker stops reading pushed jobs long before the queue is full. */
    if (!arrival->pushed && !make_room(plan, arrival->size))
        return result_unavailable("the queue is full, so the job did not run; send it again later");
    return NULL;
}

/* Takes over `*message` if it becomes a job. */
static void submit(struct pending_reply *reply, const struct request_message *arrival,
                   struct message **message)
{
    struct tenant *tenant = reply->tenant;
    const struct request *request = &arrival->request;
    int64_t now_us = clock_monotonic_us();
    struct job_plan plan = {.tenant = tenant};
    struct result *refusal = apply_policy(request, &plan, now_us);

    if (refusal) {
        reply->not_found = request->session && !plan.session;
        reply->conflict = plan.session != NULL;
        /* It may repeat a request that was valid when it ran, in a session that has ended since. */
        result_query_start(reply, refusal);
        return;
    }
    plan.account = tenant_account(tenant, request->user, now_us);
    /* One that was deferred has passed these checks once. A burst of them is the restart's doing. */
    refusal = reply->deferred_cursor && request->op != OP_OPEN ? NULL : check_load(arrival, &plan, now_us);
    if (refusal) {
        tenant->refused_at_us = now_us;
        /* It may repeat a job that has run, and must then not hear that it has not. */
        if (arrival->named && !audit_client_is_gone(&scheduler_of(tenant)->audit, now_us))
            result_query_start(reply, refusal);
        else
            pending_reply_answer(reply, refusal);
        return;
    }
    if (request->op == OP_OPEN)
        plan.session =
            session_new(tenant, plan.account, request, policy_profile(tenant, plan.profile, IGNORE_ERROR));
    dispatch_start(job_new(*message, arrival, &plan, now_us), reply);
    *message = NULL;
}

static bool is_too_late(const struct scheduler *scheduler, const struct request_message *arrival)
{
    if (!arrival->pushed || scheduler->core.settings->private)
        return scheduler->drain != DRAIN_NONE;
    return scheduler->drain == DRAIN_OVERDUE && arrival->request.session;
}

static void on_request(struct tenant *tenant, const struct request_message *arrival, struct message **message,
                       int64_t deferred_cursor)
{
    const struct request *request = &arrival->request;
    bool names_job = request->op != OP_STATUS && request->op != OP_RESULTS && !arrival->fault;
    struct job *job = names_job ? job_find(tenant, request) : NULL;

    if (!arrival->resumed && !deferred_cursor)
        window_add(&tenant->uncredited[arrival->frontend][arrival->pushed], arrival->size);
    throttle_on_work(tenant, (struct bulk_work){.moved_bytes = (*message)->body_size}, clock_monotonic_us());
    if (request->op == OP_TOOL_RESULT) {
        if (job)
            tool_call_answer(job, request->call, *message);
        return;
    }

    struct pending_reply *reply = pending_reply_new(tenant, arrival);
    reply->deferred_cursor = deferred_cursor;
    if (arrival->fault)
        pending_reply_answer(reply, result_invalid("%s", arrival->fault));
    else if (job)
        dispatch_join(job, reply);
    else if (request->op == OP_STATUS)
        status_answer(reply);
    else if (!operation_is_job(request->op))
        result_query_start(reply, NULL);
    else if (arrival->resumed)
        result_query_start(
            reply, result_unavailable("the service restarted before it admitted the job, so the job did "
                                      "not run; send it again"));
    else if (is_too_late(scheduler_of(tenant), arrival))
        pending_reply_answer(reply, result_unavailable("the service is stopping, so the job did not run"));
    else if (!tenant->settings)
        pending_reply_answer(reply, result_unavailable("the settings for this tenant are being changed"));
    else
        submit(reply, arrival, message);
}

/* False for a message of another kind. */
static bool on_pipeline_message(struct scheduler *scheduler, struct message *message)
{
    const struct consumer_message *consumer = MESSAGE_AS(message, consumer_message);
    const struct delivery_message *receipt = MESSAGE_AS(message, delivery_message);

    if (consumer)
        result_delivery_on_consumer(tenant_named(&scheduler->core, consumer->tenant), consumer->ready);
    else if (receipt)
        result_delivery_on_receipt(tenant_named(&scheduler->core, receipt->tenant), receipt);
    else if (message_is(message, "pushes_stopped"))
        scheduler->pushes_stopped = true;
    else
        return false;
    return true;
}

static void set_unread(struct tenant *tenant, enum frontend_kind kind, bool unread)
{
    tenant->unread = unread ? tenant->unread | 1U << kind : tenant->unread & ~(1U << kind);
}

static void on_message(void *context, struct message *received)
{
    const struct frontend_link *from = context;
    struct core *core = &from->scheduler->core;
    bool is_broker = from->kind == FRONTEND_BROKER;
    AUTO_MESSAGE struct message *message = received;
    struct request_message *arrival = request_message_read(message);
    const struct congestion_message *congestion = MESSAGE_AS(message, congestion_message);

    scheduler_wake(from->scheduler);
    if (arrival && (is_broker || !arrival->pushed)) {
        arrival->frontend = from->kind;
        on_request(tenant_named(core, arrival->tenant), arrival, &message, 0);
    } else if (congestion) {
        set_unread(tenant_named(core, congestion->tenant), from->kind, congestion->congested);
    } else if (!is_broker || !on_pipeline_message(from->scheduler, message)) {
        log_warning("unexpected message %s from the %s role", message->type, frontend_names[from->kind]);
    }
}

/* Jobs go on. Their clients reconnect, and repeat the request or fetch by id. */
static void on_close(void *context, const struct error *why)
{
    struct frontend_link *from = context;
    struct scheduler *scheduler = from->scheduler;
    struct tenant *tenant;

    link_drop(&from->link, frontend_names[from->kind], why);
    for (struct pending_reply *reply = LIST_FIRST(&scheduler->replies), *following; reply;
         reply = following) {
        following = LIST_NEXT(reply, next);
        if (reply->arrival.frontend != from->kind)
            continue;
        reply->arrival.ref = 0;
        /* A pushed request has no client to ask again, so it must still reach the log. */
        if (!reply->arrival.pushed)
            pending_reply_delete(reply);
    }
    LIST_FOREACH (tenant, &scheduler->core.tenants, next) {
        tenant->uncredited[from->kind][false] = tenant->uncredited[from->kind][true] = (struct window){0};
        set_unread(tenant, from->kind, false);
        if (from->kind == FRONTEND_BROKER)
            result_delivery_on_broker_lost(tenant);
    }
    scheduler_wake(scheduler);
}

static void attach(struct scheduler *scheduler, enum frontend_kind kind, int fd)
{
    struct frontend_link *frontend = &scheduler->frontends[kind];

    *frontend = (struct frontend_link){scheduler, kind, frontend->link};
    on_close(frontend, NULL);
    frontend->link = link_to_role(scheduler->loop, fd, on_message, on_close, frontend);
}

void intake_attach_broker(struct scheduler *scheduler, int fd)
{
    attach(scheduler, FRONTEND_BROKER, fd);
    if (scheduler->drain != DRAIN_NONE)
        intake_stop_pushes(scheduler);
}

void intake_attach_http(struct scheduler *scheduler, int fd)
{
    attach(scheduler, FRONTEND_HTTP, fd);
}

void intake_stop_pushes(struct scheduler *scheduler)
{
    scheduler->pushes_stopped = false;
    link_send(scheduler->frontends[FRONTEND_BROKER].link, message_bare_header("stop_pushes"), NULL, 0);
}

/* The job is in the store without a result: it has just come here, or another broker has it. */
static void await_result(struct pending_reply *reply)
{
    struct job *job = job_find(reply->tenant, &reply->arrival.request);

    if (job && job->state >= JOB_QUEUED)
        dispatch_join(job, reply);
    else if (reply->arrival.request.op == OP_CANCEL && !job)
        pending_reply_answer(reply, result_invalid("another broker has this job: cancel it there"));
    else if (clock_monotonic_us() > reply->until_us)
        pending_reply_answer(reply,
                             result_unavailable("another broker has this job, and it has no result yet"));
    else
        result_query_retry(reply, STORE_POLL_US);
}

/*
 * Pushed jobs stop coming at half the queue, which leaves the rest to clients that can be told to wait. They
 * also stay with their sender while not even a refusal could be recorded.
 */
static bool takes_pushed_jobs(struct tenant *tenant, int64_t now_us)
{
    struct scheduler *scheduler = scheduler_of(tenant);
    struct window twice = {2 * (tenant->waiting.count + tenant->replies.count),
                           2 * (tenant->waiting.size + tenant->replies.size)};

    if (tenant->unrecorded.count >= MAX_UNRECORDED || tenant->unrecorded.size >= WINDOW_SIZE)
        return false;
    if (scheduler->drain != DRAIN_NONE)
        return true;

    struct overrun overrun = quota_check_budgets(&tenant->quota, &tenant->spending, BUDGET_AUDIT, now_us);
    if (overrun.limit)
        scheduler_wake_at(scheduler, now_us + seconds_to_us(overrun.retry_after));
    return !overrun.limit && !audit_client_refusal(&scheduler->audit) &&
           (tenant_has_room(tenant, &twice, 0) || tenant->waiting.count == 0);
}

static void on_resumed(void *context, const struct audit_answer *answer, struct message *stored)
{
    struct tenant *tenant = context;
    AUTO_MESSAGE struct message *message = job_record_read_deferred(stored);
    const struct request_message *arrival = message ? request_message_read(message) : NULL;

    tenant->resumed_all = stored->part_count == 0;
    if (!tenant->resumed_all)
        tenant->resume_cursor = answer->cursor;
    if (arrival && tenant->settings && scheduler_of(tenant)->drain == DRAIN_NONE)
        on_request(tenant, arrival, &message, answer->cursor);
    else if (!arrival && stored->part_count > 0)
        log_error("a deferred job of tenant %s cannot be read", tenant->name);
}

/* Takes up the jobs that were deferred, as if they were pushed again. */
static void resume_deferred(struct tenant *tenant, int64_t now_us)
{
    struct scheduler *scheduler = scheduler_of(tenant);
    char ticket[TOKEN_SIZE];
    struct audit_query query = {ticket, tenant->name, .cursor = tenant->resume_cursor};

    if (tenant->resumed_all || tenant->resume_request || !tenant->settings ||
        scheduler->drain != DRAIN_NONE || scheduler->core.settings->private ||
        !takes_pushed_jobs(tenant, now_us))
        return;
    token_make(ticket);
    audit_client_ask(&scheduler->audit, &tenant->resume_request,
                     (struct audit_request){message_header(&resume_message, &query), tenant->name, ticket,
                                            .on_answer = on_resumed, .context = tenant});
}

static void give_credit(struct tenant *tenant, enum frontend_kind kind, bool pushed, struct window credit)
{
    link_send(scheduler_of(tenant)->frontends[kind].link,
              HEADER(credit_message, tenant->name, pushed, credit.count, credit.size), NULL, 0);
    tenant->uncredited[kind][pushed].count -= credit.count;
    tenant->uncredited[kind][pushed].size -= credit.size;
}

static void advance_credit(struct tenant *tenant, enum frontend_kind kind, int64_t now_us)
{
    bool slow = tenant->refused_at_us && now_us < tenant->refused_at_us + SLOW_US;
    bool step_is_due = now_us >= tenant->next_credit_us[kind];

    for (int pushed = 0; pushed <= 1; pushed++) {
        struct window owed = tenant->uncredited[kind][pushed];

        if (owed.count < WINDOW_REQUESTS / 2 && owed.size < WINDOW_SIZE / 2)
            continue;
        if (pushed && !takes_pushed_jobs(tenant, now_us))
            continue;
        if (!slow || (pushed && scheduler_of(tenant)->drain != DRAIN_NONE)) {
            give_credit(tenant, kind, pushed, owed);
            continue;
        }
        if (step_is_due) {
            give_credit(tenant, kind, pushed,
                        (struct window){MIN(owed.count, WINDOW_REQUESTS / SLOW_STEPS),
                                        MIN(owed.size, WINDOW_SIZE / SLOW_STEPS)});
            tenant->next_credit_us[kind] = now_us + SLOW_US / SLOW_STEPS;
        }
        scheduler_wake_at(scheduler_of(tenant), tenant->next_credit_us[kind]);
    }
}

void intake_advance(struct tenant *tenant, int64_t now_us)
{
    bool gives_way =
        scheduler_of(tenant)->drain == DRAIN_NONE && (throttle_holds_back(tenant) || throttle_paces(tenant));

    result_queries_advance(tenant, await_result, now_us);
    resume_deferred(tenant, now_us);
    for (enum frontend_kind kind = 0; kind < FRONTEND_COUNT && !gives_way; kind++)
        advance_credit(tenant, kind, now_us);
}
