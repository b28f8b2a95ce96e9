#include "broker/role.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "broker/scheduler/analyzer_client.h"
#include "broker/scheduler/core/policy.h"
#include "broker/scheduler/dispatch.h"
#include "broker/scheduler/executor_client.h"
#include "broker/scheduler/intake.h"
#include "broker/scheduler/result_delivery.h"
#include "broker/scheduler/status.h"
#include "common/confinement/confine.h"
#include "common/log.h"
#include "protocol/users.h"

enum {
    FLUSH_TIMEOUT_MS = 2000,
    BROKER_RETRY_US = 20 * US_PER_MS
};

/* One that is no job, and has not reached the log yet. */
static bool has_pushed_request(const struct scheduler *scheduler)
{
    const struct pending_reply *reply;

    LIST_FOREACH (reply, &scheduler->replies, next) {
        /* It repeats a job that the log has, and that another broker runs. */
        bool only_waits = reply->on_unfinished && !reply->refusal.data && !reply->audit_request;

        if (reply->arrival.pushed && !only_waits)
            return true;
    }
    return false;
}

static void update_congestion(struct scheduler *scheduler, struct tenant *tenant, int64_t now_us)
{
    bool is_unsent = scheduler_count_unsent(tenant) > MAX_BROKER_BACKLOG;

    if (is_unsent)
        scheduler_wake_at(scheduler, now_us + BROKER_RETRY_US);
    tenant->congested =
        is_unsent || tenant->unread || !audit_client_keeps_up(&scheduler->audit, tenant->name, now_us);
}

/* True once the log has nothing more to learn of them. */
static bool end_workspaces(struct scheduler *scheduler)
{
    struct sessions *sessions = &scheduler->core.sessions;

    for (struct session *session = TAILQ_FIRST(&sessions->live), *following; session; session = following) {
        following = TAILQ_NEXT(session, next);
        if (session->is_workspace)
            dispatch_end_session(session, "the service is stopping");
    }
    return TAILQ_EMPTY(&sessions->reporting) || scheduler->drain == DRAIN_OVERDUE;
}

static void on_wake(void *context)
{
    struct scheduler *scheduler = context;
    int64_t now_us = clock_monotonic_us();
    int64_t throttle_ends_us = throttle_advance(&scheduler->core, now_us);
    bool busy = scheduler->frontends[FRONTEND_BROKER].link && !scheduler->pushes_stopped;
    struct tenant *tenant;

    if (throttle_ends_us)
        scheduler_wake_at(scheduler, throttle_ends_us);
    LIST_FOREACH (tenant, &scheduler->core.tenants, next)
        update_congestion(scheduler, tenant, now_us);
    executor_client_advance(scheduler);
    analyzer_client_advance(scheduler);
    LIST_FOREACH (tenant, &scheduler->core.tenants, next) {
        intake_advance(tenant, now_us);
        busy |= result_delivery_advance(tenant, now_us);
        busy |= tenant->open_queries > 0 && scheduler->drain != DRAIN_OVERDUE;
    }
    if (scheduler->drain != DRAIN_NONE && !busy && TAILQ_EMPTY(&scheduler->core.jobs) &&
        !has_pushed_request(scheduler) && end_workspaces(scheduler))
        role_exit(scheduler->role);
}

static void on_alarm(void *context)
{
    ((struct scheduler *)context)->alarm_at_us = 0;
    on_wake(context);
}

/* Newest first, so that no job of a session takes the place of one that is about to be stopped too. */
static void stop_unstarted(struct scheduler *scheduler, bool unless_allowed, const char *why)
{
    for (struct job *job = TAILQ_LAST(&scheduler->core.jobs, job_list), *earlier; job; job = earlier) {
        earlier = TAILQ_PREV(job, job_list, next);
        if (job->state < JOB_RUNNING && !job->defers &&
            !(unless_allowed && policy_keeps_profile(job->tenant, job->profile, job->in_workspace)))
            dispatch_stop(job, result_unavailable("%s, so the job did not run; send it again", why));
    }
}

static void start_drain_timer(struct scheduler *scheduler)
{
    timer_start(scheduler->drain_timer, seconds_to_us(scheduler->core.settings->drain_timeout / 2));
}

static void on_drain_timer(void *context)
{
    struct scheduler *scheduler = context;
    struct job *job;

    if (scheduler->drain == DRAIN_WAITING) {
        scheduler->drain = DRAIN_DEFERRING;
        TAILQ_FOREACH (job, &scheduler->core.jobs, next)
            if (job_can_be_deferred(job))
                dispatch(job, (struct job_event){.kind = EVENT_DEFER});
        start_drain_timer(scheduler);
        return;
    }
    scheduler->drain = DRAIN_OVERDUE;
    stop_unstarted(scheduler, false, "the service is stopping");
    TAILQ_FOREACH (job, &scheduler->core.jobs, next)
        if (job->state == JOB_RUNNING)
            dispatch_cancel(job, "The job was cancelled because the service is stopping.");
    scheduler_wake(scheduler);
}

static void scheduler_drain(void *context)
{
    struct scheduler *scheduler = context;

    if (scheduler->drain != DRAIN_NONE)
        return;
    scheduler->drain = DRAIN_WAITING;
    start_drain_timer(scheduler);
    intake_stop_pushes(scheduler);
    scheduler_wake(scheduler);
}

static int scheduler_reload(void *context, json_t *share, struct error *err)
{
    struct scheduler *scheduler = context;
    struct settings *settings = settings_read(share, err);

    if (!settings)
        return -1;
    core_configure(&scheduler->core, settings);
    dispatch_end_sessions(scheduler, NULL, "the operator removed its profile");
    stop_unstarted(scheduler, true, "the operator removed its profile");
    scheduler_wake(scheduler);
    return 0;
}

static void *scheduler_start(struct role *role, json_t *share, struct error *err)
{
    if (sodium_init() < 0) {
        error_format(err, 0, "cannot start libsodium");
        return NULL;
    }
    /* A core file would hold the clients' code and the values of their `env`. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0) {
        error_format_system(err, "turn off core files");
        return NULL;
    }

    struct settings *settings =
        confine_self(&(struct confinement){.user = users_role_uid(USER_SCHEDULER), .threads = true}, err) < 0
            ? NULL
            : settings_read(share, err);
    if (!settings)
        return NULL;

    struct scheduler *scheduler = xmalloc(sizeof(*scheduler));
    struct event_base *loop = role_loop(role);
    *scheduler = (struct scheduler){
        .role = role,
        .loop = loop,
        .wake = timer_new(loop, on_wake, scheduler),
        .alarm = timer_new(loop, on_alarm, scheduler),
        .drain_timer = timer_new(loop, on_drain_timer, scheduler),
    };
    core_init(&scheduler->core);
    core_configure(&scheduler->core, settings);
    audit_client_init(&scheduler->audit, scheduler->wake);
    role_ready(role);
    return scheduler;
}

static void attach_audit(struct scheduler *scheduler, int fd)
{
    AUTO_ARENA struct arena memory = {0};
    struct texts unfinished = {0};
    struct job *job;

    TAILQ_FOREACH (job, &scheduler->core.jobs, next)
        if (job->state >= JOB_ADMITTING)
            *ARENA_APPEND(&memory, &unfinished) = job->ticket;
    audit_client_attach(&scheduler->audit, scheduler->loop, fd, unfinished);
}

static void scheduler_attach(void *context, const char *peer, int fd)
{
    static const struct {
        const char *peer;
        void (*attach)(struct scheduler *scheduler, int fd);
    } peers[] = {
        {"broker", intake_attach_broker},     {"http", intake_attach_http},
        {"analyzer", analyzer_client_attach}, {"audit", attach_audit},
        {"executor", executor_client_attach}, {"gateway", executor_client_attach_gateway},
        {"monitor", status_attach},
    };

    scheduler_wake(context);
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        if (strcmp(peer, peers[i].peer) == 0) {
            peers[i].attach(context, fd);
            return;
        }
    }
    log_warning("unexpected peer %s", peer);
    fd_close(&fd);
}

static void scheduler_stop(void *context)
{
    struct scheduler *scheduler = context;
    struct session *session;
    struct tenant *tenant;

    link_flush(scheduler->audit.link, FLUSH_TIMEOUT_MS);
    for (size_t kind = 0; kind < FRONTEND_COUNT; kind++)
        link_flush(scheduler->frontends[kind].link, FLUSH_TIMEOUT_MS);
    while (!TAILQ_EMPTY(&scheduler->core.jobs))
        dispatch(TAILQ_FIRST(&scheduler->core.jobs), (struct job_event){.kind = EVENT_SHUTDOWN});
    while (!LIST_EMPTY(&scheduler->replies))
        pending_reply_delete(LIST_FIRST(&scheduler->replies));
    TAILQ_FOREACH (session, &scheduler->core.sessions.live, next)
        timer_free(session->timer);
    LIST_FOREACH (tenant, &scheduler->core.tenants, next) {
        result_delivery_release(tenant);
        audit_client_forget(&scheduler->audit, &tenant->resume_request);
    }
    core_release(&scheduler->core);
    audit_client_release(&scheduler->audit);
    link_delete(scheduler->executor);
    link_delete(scheduler->gateway);
    link_delete(scheduler->analyzer);
    for (size_t kind = 0; kind < FRONTEND_COUNT; kind++)
        link_delete(scheduler->frontends[kind].link);
    link_delete(scheduler->monitor);
    timer_free(scheduler->wake);
    timer_free(scheduler->alarm);
    timer_free(scheduler->drain_timer);
    free(scheduler);
}

const struct role_type scheduler_role = {
    .name = "scheduler",
    .start = scheduler_start,
    .reload = scheduler_reload,
    .attach = scheduler_attach,
    .drain = scheduler_drain,
    .stop = scheduler_stop,
};
