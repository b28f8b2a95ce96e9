#include "broker/scheduler/intake.h"

#include "broker/scheduler/host_call.h"
#include "broker/scheduler/policy.h"
#include "broker/scheduler/question.h"
#include "broker/scheduler/scheduler.h"
#include "broker/scheduler/status.h"
#include "common/clock.h"
#include "common/log.h"
#include "protocol/refusal.h"

static int check_session(const struct caller *caller, const struct lease *lease, struct error *err)
{
    const json_t *sessions = json_object_get(caller->tenant->scheduler->settings, "sessions");
    double age_seconds = lease ? (double)(clock_monotonic_us() - lease->opened_us) / US_PER_SECOND : 0;

    if (lease && policy_check_block(lease->opened, caller->fields, err) < 0)
        return -1;
    return policy_check_lease(sessions, caller->fields, age_seconds, err);
}

/* Fills in all of the plan but its account, or returns a new `invalid` result. */
static json_t *apply_policy(const struct caller *caller, const struct message *request,
                            struct task_plan *plan)
{
    struct tenant *tenant = caller->tenant;
    json_t *refusal = NULL;
    struct error err;

    if (json_object_get(caller->fields, "session") &&
        !(plan->lease = lease_find(tenant, caller->fields, &refusal)))
        return refusal;
    plan->profile = json_get_string(plan->lease ? plan->lease->opened : caller->fields, "profile");
    if (!*plan->profile)
        plan->profile = policy_default_profile(tenant->settings);

    const json_t *profile =
        policy_profile(tenant->scheduler->settings, tenant->settings, plan->profile, &err);
    if (!profile || check_session(caller, plan->lease, &err) < 0 ||
        !(plan->limits = policy_limits(profile, caller->fields, message_part(request, PART_CODE).length,
                                       message_part(request, PART_STDIN).length, &err)))
        return json_refusal_invalid("%s", err.message);

    double session_mib = plan->lease ? json_get_number(plan->lease->opened, "memory_mib") : 0;
    if (session_mib > 0 && session_mib < json_get_number(plan->limits, "memory_mib"))
        json_object_set_new(plan->limits, "memory_mib", json_integer((json_int_t)session_mib));
    return NULL;
}

/* NULL, or a new refusal that can be retried. */
static json_t *check_load(const struct caller *caller, const struct task_plan *plan, int64_t now_us)
{
    struct tenant *tenant = caller->tenant;
    struct scheduler *scheduler = tenant->scheduler;
    int64_t max_sessions = (int64_t)json_get_number(json_object_get(scheduler->settings, "sessions"), "max");

    if (recorder_is_gone(&scheduler->recorder, now_us))
        return json_refusal_unavailable("the audit log is not running, so nothing runs");
    /* It frees a sandbox, so nothing stands in its way; but only once, or it would be a way round the bounds.
     */
    if (caller->op == OP_CLOSE && plan->lease && !plan->lease->close_asked) {
        plan->lease->close_asked = true;
        return NULL;
    }

    json_t *refusal = tenant_check_quotas(tenant, plan->account, now_us);
    if (refusal)
        return refusal;
    if (caller->op == OP_OPEN && tenant->sessions >= max_sessions)
        return json_refusal_new("throttled", DEFAULT_RETRY_SECONDS,
                                "this tenant has all the %lld sessions that it may have; close one",
                                (long long)max_sessions);
    /* The broker stops reading pushed jobs long before the queue is full. */
    if (!caller->pushed && !tenant_make_room(tenant, plan->account, caller->size))
        return json_refusal_unavailable("the queue is full, so the job did not run; send it again later");
    return NULL;
}

static void submit(struct caller *caller, struct message **request)
{
    struct tenant *tenant = caller->tenant;
    int64_t now_us = clock_monotonic_us();
    struct task_plan plan = {0};
    json_t *refusal = apply_policy(caller, *request, &plan);

    if (refusal) {
        /* It may repeat a request that was valid when it ran, in a session that has ended since. */
        question_ask(caller, refusal);
        return;
    }
    plan.account = tenant_account(tenant, json_get_string(caller->fields, "user"), now_us);
    refusal = check_load(caller, &plan, now_us);
    if (refusal) {
        json_decref(plan.limits);
        tenant_slow_down(tenant, now_us);
        /* It may repeat a job that has run, and must then not hear that it has not. */
        if (json_get_bool(caller->header, "named") && !recorder_is_gone(&tenant->scheduler->recorder, now_us))
            question_ask(caller, refusal);
        else
            caller_answer(caller, refusal);
        return;
    }
    if (caller->op == OP_OPEN)
        plan.lease = lease_new(tenant, caller->fields, plan.profile);
    task_start(caller, *request, &plan);
    *request = NULL;
}

static void route(struct caller *caller, struct message **request)
{
    struct tenant *tenant = caller->tenant;
    bool names_job = operation_is_job(caller->op) || caller->op == OP_FETCH || caller->op == OP_CANCEL;
    struct task *task = names_job ? task_find(tenant, caller->fields) : NULL;

    if (task)
        task_join(task, caller);
    else if (caller->op == OP_STATUS)
        caller_answer(caller, status_for_tenant(tenant));
    else if (!operation_is_job(caller->op))
        question_ask(caller, NULL);
    else if (caller->resumed)
        question_ask(caller, json_refusal_unavailable(
                                 "the service restarted before it admitted the job, so the job did "
                                 "not run; send it again"));
    else if (tenant->scheduler->drain != DRAIN_NONE)
        caller_answer(caller, json_refusal_unavailable("the service is stopping, so the job did not run"));
    else if (!tenant->settings)
        caller_answer(caller, json_refusal_unavailable("the settings for this tenant are being changed"));
    else
        submit(caller, request);
}

static void on_message(void *context, struct message *received)
{
    struct scheduler *scheduler = context;
    AUTO_MESSAGE struct message *message = received;
    struct tenant *tenant = tenant_named(scheduler, json_get_string(message->header, "tenant"));
    const json_t *fields = json_object_get(message->header, "fields");
    enum operation op = (enum operation)names_find(operation_names, bytes_of(json_get_string(fields, "op")));

    scheduler_wake(scheduler);
    if (message_is(message, "consumer") || message_is(message, "handed")) {
        handover_on_message(tenant, message);
        return;
    }
    if (op >= OP_COUNT || message->part_count < PART_FIRST_FILE) {
        log_warning("unexpected message %s from the broker", message->type);
        return;
    }
    if (message_is(message, "request"))
        window_add(&tenant->uncredited[json_get_bool(message->header, "pushed")],
                   json_get_integer(message->header, "size"));
    if (op != OP_TOOL_RESULT) {
        route(caller_new(tenant, message), &message);
        return;
    }

    struct task *task = task_find(tenant, fields);
    if (task)
        host_call_answer(task, fields, message_part(message, PART_CODE));
}

/* Jobs go on. Their clients reconnect, and repeat the request or fetch by id. */
static void on_close(void *context, const struct error *why)
{
    struct scheduler *scheduler = context;
    struct tenant *tenant;
    struct task *task;

    if (why)
        log_error("link to the broker: %s", why->message);
    link_delete(scheduler->broker);
    scheduler->broker = NULL;
    while (!LIST_EMPTY(&scheduler->callers))
        caller_delete(LIST_FIRST(&scheduler->callers));
    TAILQ_FOREACH (task, &scheduler->tasks, next)
        task->submitter_ref = 0;
    LIST_FOREACH (tenant, &scheduler->tenants, next) {
        tenant->uncredited[false] = tenant->uncredited[true] = (struct window){0};
        handover_on_broker_lost(tenant);
    }
    scheduler_wake(scheduler);
}

void intake_attach(struct scheduler *scheduler, int fd)
{
    on_close(scheduler, NULL);
    scheduler->broker = scheduler_link(scheduler, fd, on_message, on_close);
}
