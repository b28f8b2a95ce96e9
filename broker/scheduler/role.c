#include "broker/role.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "broker/scheduler/intake.h"
#include "broker/scheduler/policy.h"
#include "broker/scheduler/question.h"
#include "broker/scheduler/scheduler.h"
#include "broker/scheduler/status.h"
#include "common/confine.h"
#include "common/log.h"
#include "protocol/refusal.h"

enum {
    FLUSH_TIMEOUT_MS = 2000
};

void scheduler_wake(struct scheduler *scheduler)
{
    event_active(scheduler->wake, 0, 0);
}

void scheduler_wake_at(struct scheduler *scheduler, int64_t at_us)
{
    if (scheduler->alarm_at_us && scheduler->alarm_at_us <= at_us)
        return;

    struct timeval delay = clock_timeval(at_us - clock_monotonic_us());
    scheduler->alarm_at_us = at_us;
    evtimer_add(scheduler->alarm, &delay);
}

struct link *scheduler_link(struct scheduler *scheduler, int fd, void (*on_message)(void *, struct message *),
                            void (*on_close)(void *, const struct error *))
{
    struct link_options options = {
        .max_message_size = LINK_TRUSTED_SIZE,
        .on_message = on_message,
        .on_close = on_close,
        .context = scheduler,
    };

    return link_new(scheduler->loop, fd, &options);
}

static void on_wake(evutil_socket_t fd, short events, void *context)
{
    struct scheduler *scheduler = context;
    int64_t now_us = clock_monotonic_us();
    bool busy = false;
    struct tenant *tenant;

    (void)fd;
    (void)events;
    courtesy_advance(scheduler, now_us);
    fleet_advance(scheduler);
    screening_advance(scheduler);
    LIST_FOREACH (tenant, &scheduler->tenants, next) {
        questions_advance(tenant);
        handover_advance(tenant, now_us);
        tenant_send_credit(tenant, now_us);
        busy |= handover_is_busy(tenant) || (tenant->open_questions > 0 && scheduler->drain != DRAIN_OVERDUE);
    }
    if (scheduler->drain != DRAIN_NONE && !busy && TAILQ_EMPTY(&scheduler->tasks))
        role_exit(scheduler->role);
}

static void on_alarm(evutil_socket_t fd, short events, void *context)
{
    struct scheduler *scheduler = context;

    scheduler->alarm_at_us = 0;
    on_wake(fd, events, scheduler);
}

/* Newest first, so that no job of a session takes the place of one that is about to be stopped too. */
static void stop_unstarted(struct scheduler *scheduler, bool (*may_stay)(const struct task *),
                           const char *why)
{
    for (struct task *task = TAILQ_LAST(&scheduler->tasks, task_list), *earlier; task; task = earlier) {
        earlier = TAILQ_PREV(task, task_list, next);
        if (task->state < TASK_RUNNING && !(may_stay && may_stay(task)))
            task_stop(task, json_refusal_unavailable("%s, so the job did not run; send it again", why));
    }
}

static void on_drain_timer(evutil_socket_t fd, short events, void *context)
{
    struct scheduler *scheduler = context;
    struct task *task;

    (void)fd;
    (void)events;
    scheduler->drain = DRAIN_OVERDUE;
    stop_unstarted(scheduler, NULL, "the service is stopping");
    TAILQ_FOREACH (task, &scheduler->tasks, next)
        if (task->state == TASK_RUNNING)
            task_cancel(task, "The job was cancelled because the service is stopping.");
    scheduler_wake(scheduler);
}

static void scheduler_drain(void *context)
{
    struct scheduler *scheduler = context;
    struct timeval patience =
        clock_timeval((int64_t)(json_get_number(scheduler->settings, "drain_timeout") * US_PER_SECOND));

    if (scheduler->drain != DRAIN_NONE)
        return;
    scheduler->drain = DRAIN_WAITING;
    evtimer_add(scheduler->drain_timer, &patience);
    scheduler_wake(scheduler);
}

static bool is_still_allowed(const struct task *task)
{
    struct error ignored;

    return policy_profile(task->tenant->scheduler->settings, task->tenant->settings, task->profile, &ignored);
}

static int scheduler_reload(void *context, json_t *settings, struct error *err)
{
    struct scheduler *scheduler = context;
    const json_t *queue = json_object_get(settings, "queue");

    (void)err;
    json_decref(scheduler->settings);
    scheduler->settings = json_incref(settings);
    scheduler->gate = !json_is_false(json_object_get(settings, "gate"));
    scheduler->queue_bounds = (struct window){(int64_t)json_get_number(queue, "jobs"),
                                              (int64_t)(json_get_number(queue, "mib") * MIB)};
    scheduler->queue_wait_us = (int64_t)(json_get_number(queue, "wait") * US_PER_SECOND);
    tenants_configure(scheduler);
    leases_end(scheduler, NULL, "the operator removed its profile");
    stop_unstarted(scheduler, is_still_allowed, "the operator removed its profile");
    scheduler_wake(scheduler);
    return 0;
}

static void *scheduler_start(struct role *role, json_t *settings, struct error *err)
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
    if (confine_self(&(struct confinement){0}, err) < 0)
        return NULL;

    struct scheduler *scheduler = xmalloc(sizeof(*scheduler));
    struct event_base *loop = role_loop(role);
    *scheduler = (struct scheduler){
        .role = role,
        .loop = loop,
        .screening.queue = fair_new(),
        .fleet.queue = fair_new(),
        .wake = event_new(loop, -1, 0, on_wake, scheduler),
        .alarm = evtimer_new(loop, on_alarm, scheduler),
        .drain_timer = evtimer_new(loop, on_drain_timer, scheduler),
    };
    recorder_init(&scheduler->recorder);
    precedence_init(&scheduler->precedence);
    TAILQ_INIT(&scheduler->fleet.workers);
    TAILQ_INIT(&scheduler->tasks);
    TAILQ_INIT(&scheduler->leases.live);
    TAILQ_INIT(&scheduler->leases.ended);
    scheduler_reload(scheduler, settings, err);
    role_ready(role);
    return scheduler;
}

static void scheduler_attach(void *context, const char *peer, int fd)
{
    static const struct {
        const char *peer;
        void (*attach)(struct scheduler *scheduler, int fd);
    } peers[] = {
        {"broker", intake_attach},           {"analyzer", screening_attach},    {"audit", recorder_attach},
        {"executor", fleet_attach_executor}, {"gateway", fleet_attach_gateway}, {"monitor", status_attach},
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

    link_flush(scheduler->recorder.link, FLUSH_TIMEOUT_MS);
    link_flush(scheduler->broker, FLUSH_TIMEOUT_MS);
    while (!TAILQ_EMPTY(&scheduler->tasks))
        task_delete(TAILQ_LAST(&scheduler->tasks, task_list));
    while (!LIST_EMPTY(&scheduler->callers))
        caller_delete(LIST_FIRST(&scheduler->callers));
    leases_release(&scheduler->leases);
    tenants_delete(scheduler);
    fleet_release(&scheduler->fleet);
    recorder_release(&scheduler->recorder);
    fair_delete(scheduler->screening.queue);
    link_delete(scheduler->screening.link);
    link_delete(scheduler->broker);
    link_delete(scheduler->monitor);
    event_free(scheduler->wake);
    event_free(scheduler->alarm);
    event_free(scheduler->drain_timer);
    json_decref(scheduler->settings);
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
