#include "broker/scheduler/lease.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/scheduler/policy.h"
#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "protocol/json_result.h"
#include "protocol/refusal.h"

enum {
    REMEMBERED_ENDINGS = 1024
};

static int64_t span_us(const json_t *object, const char *name)
{
    return (int64_t)(json_get_number(object, name) * US_PER_SECOND);
}

static const json_t *session_settings(const struct lease *lease)
{
    return json_object_get(lease->tenant->scheduler->settings, "sessions");
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct lease *lease = context;
    AUTO_FREE char *reason =
        lease->ends_idle ? xasprintf("it was idle for %g seconds", (double)lease->idle_us / US_PER_SECOND)
                         : xstrdup("its lifetime was over");

    (void)fd;
    (void)events;
    lease_end(lease, reason);
}

/* The idle clock starts again, and stands still while the session has jobs. */
static void set_timer(struct lease *lease)
{
    int64_t left_us = lease->expires_us - clock_monotonic_us();

    lease->ends_idle = TAILQ_EMPTY(&lease->tasks) && lease->idle_us < left_us;

    struct timeval delay = clock_timeval(lease->ends_idle ? lease->idle_us : left_us);
    if (lease->is_open)
        evtimer_add(lease->timer, &delay);
}

struct lease *lease_new(struct tenant *tenant, const json_t *fields, const char *profile)
{
    static const char *const kept[] = {"memory_mib", "packages", "idle_timeout", "lifetime"};
    struct scheduler *scheduler = tenant->scheduler;
    struct lease *lease = xmalloc(sizeof(*lease));

    *lease = (struct lease){
        .number = ++scheduler->last_number,
        .tenant = tenant,
        .user = xstrdup(json_get_string(fields, "user")),
        .opened = json_pack("{ss}", "profile", profile),
        .timer = evtimer_new(scheduler->loop, on_timer, lease),
    };
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (json_object_get(fields, kept[i]))
            json_object_set(lease->opened, kept[i], json_object_get(fields, kept[i]));
    token_make(lease->id);
    TAILQ_INIT(&lease->tasks);
    TAILQ_INSERT_TAIL(&scheduler->leases.live, lease, next);
    table_put(&scheduler->leases.by_id, bytes_of(lease->id), lease);
    tenant->sessions++;
    return lease;
}

static void lease_delete(struct leases *leases, struct lease_list *list, struct lease *lease)
{
    TAILQ_REMOVE(list, lease, next);
    table_remove(&leases->by_id, bytes_of(lease->id));
    event_free(lease->timer);
    json_decref(lease->opened);
    json_decref(lease->context);
    free(lease->end_reason);
    free(lease->user);
    free(lease);
}

void leases_release(struct leases *leases)
{
    while (!TAILQ_EMPTY(&leases->live))
        lease_delete(leases, &leases->live, TAILQ_FIRST(&leases->live));
    while (!TAILQ_EMPTY(&leases->ended))
        lease_delete(leases, &leases->ended, TAILQ_FIRST(&leases->ended));
}

static json_t *refuse_ended(const char *id, const char *reason)
{
    json_t *refusal =
        reason ? json_refusal_invalid("The session has ended: %s. Its variables and files are gone; open a "
                                      "new one.",
                                      reason)
               : json_refusal_invalid("This tenant and user have no such session: it has ended, or was "
                                      "never opened. Send op \"open\", and use the id in its reply.");

    json_object_set_new(refusal, "session", json_pack("{ss ss}", "id", id, "state", "ended"));
    return refusal;
}

struct lease *lease_find(struct tenant *tenant, const json_t *fields, json_t **refusal)
{
    const char *id = json_get_string(fields, "session");
    struct lease *lease = table_get(&tenant->scheduler->leases.by_id, bytes_of(id));
    bool is_theirs =
        lease && lease->tenant == tenant && strcmp(lease->user, json_get_string(fields, "user")) == 0;

    if (is_theirs && lease->is_open)
        return lease;
    *refusal = refuse_ended(id, is_theirs ? lease->end_reason : NULL);
    return NULL;
}

static void renew(struct lease *lease, const json_t *fields)
{
    int64_t last_us = lease->opened_us + span_us(session_settings(lease), "max_lifetime");

    if (json_object_get(fields, "idle_timeout"))
        lease->idle_us = span_us(fields, "idle_timeout");
    if (json_object_get(fields, "lifetime"))
        lease->expires_us = MIN(last_us, clock_monotonic_us() + span_us(fields, "lifetime"));
    set_timer(lease);
}

void lease_open(struct lease *lease)
{
    lease->is_open = true;
    lease->opened_us = clock_monotonic_us();
    renew(lease, session_settings(lease));
    renew(lease, lease->opened);
}

static void stop_task(struct task *task, const char *reason)
{
    AUTO_FREE char *why = xasprintf("The job was stopped because its session has ended: %s.", reason);

    if (task->state == TASK_RUNNING)
        task_cancel(task, why);
    else if (task->op == OP_OPEN)
        task_stop(task, json_refusal_unavailable("the session could not be opened: %s", reason));
    else
        task_stop(task, refuse_ended(task->session, reason));
}

void lease_end(struct lease *lease, const char *reason)
{
    struct leases *leases = &lease->tenant->scheduler->leases;
    bool was_open = lease->is_open;

    lease->is_open = false;
    lease->end_reason = xstrdup(reason);
    lease->tenant->sessions--;
    evtimer_del(lease->timer);
    json_release(&lease->context);
    json_release(&lease->opened);
    if (lease->worker)
        fleet_close_session(lease);
    for (struct task *task; (task = TAILQ_FIRST(&lease->tasks));) {
        TAILQ_REMOVE(&lease->tasks, task, of_lease);
        task->lease = NULL;
        stop_task(task, reason);
    }
    if (!was_open) {
        lease_delete(leases, &leases->live, lease);
        return;
    }
    TAILQ_REMOVE(&leases->live, lease, next);
    TAILQ_INSERT_TAIL(&leases->ended, lease, next);
    if (leases->ended_count < REMEMBERED_ENDINGS)
        leases->ended_count++;
    else
        lease_delete(leases, &leases->ended, TAILQ_FIRST(&leases->ended));
}

static bool is_allowed(const struct lease *lease)
{
    struct error ignored;

    return policy_profile(lease->tenant->scheduler->settings, lease->tenant->settings,
                          json_get_string(lease->opened, "profile"), &ignored);
}

void leases_end(struct scheduler *scheduler, const struct worker *worker, const char *reason)
{
    for (struct lease *lease = TAILQ_FIRST(&scheduler->leases.live), *following; lease; lease = following) {
        following = TAILQ_NEXT(lease, next);
        if (worker ? lease->worker == worker : !is_allowed(lease))
            lease_end(lease, reason);
    }
}

bool lease_enter(struct lease *lease, struct task *task)
{
    memcpy(task->session, lease->id, sizeof(task->session));
    /* A client that closes wants the running block stopped. A pipeline that pushes a close means "then
     * close". */
    if (task->op == OP_EXTEND || (task->op == OP_CLOSE && !task->pushed)) {
        set_timer(lease);
        return true;
    }
    task->lease = lease;
    TAILQ_INSERT_TAIL(&lease->tasks, task, of_lease);
    set_timer(lease);
    return TAILQ_FIRST(&lease->tasks) == task;
}

void lease_leave(struct task *task)
{
    struct lease *lease = task->lease;

    if (!lease)
        return;
    task->lease = NULL;
    TAILQ_REMOVE(&lease->tasks, task, of_lease);

    struct task *first = TAILQ_FIRST(&lease->tasks);
    if (!lease->is_open)
        lease_end(lease, "it was never opened");
    else if (!first)
        set_timer(lease);
    else if (first->state == TASK_HELD)
        task_seek_verdict(first);
}

json_t *lease_apply(struct task *task)
{
    json_t *refusal = NULL;
    struct lease *lease = lease_find(task->tenant, task->fields, &refusal);

    if (!lease)
        return refusal;
    lease_leave(task);
    if (task->op == OP_CLOSE)
        lease_end(lease, "it was closed");
    else
        renew(lease, task->fields);
    return json_result_new();
}

void lease_describe(const struct task *task, json_t *result)
{
    const struct lease *lease = table_get(&task->tenant->scheduler->leases.by_id, bytes_of(task->session));
    bool kept = lease && lease->is_open;

    if (!*task->session || (task->op == OP_OPEN && !kept))
        return;

    json_t *session = json_pack("{ss ss}", "id", task->session, "state", kept ? "kept" : "ended");
    if (kept && (task->op == OP_OPEN || task->op == OP_EXTEND)) {
        int64_t left_ms = (lease->expires_us - clock_monotonic_us()) / US_PER_MS;

        json_object_set_new(session, "idle_timeout", json_real((double)lease->idle_us / US_PER_SECOND));
        json_object_set_new(session, "lifetime", json_real((double)MAX(left_ms, 0) / MS_PER_SECOND));
    }
    json_object_set_new(result, "session", session);
}
