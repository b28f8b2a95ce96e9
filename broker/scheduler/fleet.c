#include "broker/scheduler/fleet.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/scheduler/host_call.h"
#include "broker/scheduler/outcome.h"
#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "common/log.h"
#include "protocol/json_result.h"

/* A lane is a profile's name or, for a job in a session, this and its worker's number. */
#define WORKER_LANE '#'

enum {
    DECIMAL = 10,
    MAX_WORKER_SLOTS = 65536,
    JOB_FIRST_FILE = 2, /* after code and stdin */
    BROKER_RETRY_US = 20 * US_PER_MS
};

void fleet_send(const struct worker *worker, json_t *header, const struct bytes *parts, size_t part_count)
{
    const struct fleet *fleet = &worker->scheduler->fleet;

    if (worker->number)
        json_object_set_new(header, "worker", json_integer(worker->number));
    link_send(worker->number ? fleet->gateway : fleet->executor, header, parts, part_count);
}

void fleet_interrupt(struct task *task)
{
    fleet_send(task->worker, json_pack("{ss sI}", "type", "cancel", "job", (json_int_t)task->number), NULL,
               0);
}

void fleet_close_session(struct lease *lease)
{
    fleet_send(lease->worker, json_pack("{ss sI}", "type", "close", "session", (json_int_t)lease->number),
               NULL, 0);
    lease->worker->sessions--;
    scheduler_wake(lease->worker->scheduler);
    lease->worker = NULL;
}

static struct worker *find_worker(const struct fleet *fleet, int64_t number)
{
    struct worker *worker;

    TAILQ_FOREACH (worker, &fleet->workers, next)
        if (worker->number == number)
            break;
    return worker;
}

static bool offers(const struct worker *worker, const char *profile)
{
    return !worker->profiles || json_has_string(worker->profiles, profile);
}

static bool is_less_loaded(const struct worker *a, const struct worker *b, bool by_sessions)
{
    return by_sessions ? a->sessions * b->slots < b->sessions * a->slots
                       : a->busy * b->slots < b->busy * a->slots;
}

static struct worker *choose_worker(const struct fleet *fleet, const char *profile, bool for_session)
{
    struct worker *best = NULL;
    struct worker *worker;

    TAILQ_FOREACH (worker, &fleet->workers, next)
        if (worker->busy < worker->slots && !worker->leaving && offers(worker, profile) &&
            (!best || is_less_loaded(worker, best, for_session)))
            best = worker;
    return best;
}

int64_t fleet_count_slots(const struct fleet *fleet)
{
    const struct worker *worker;
    int64_t count = 0;

    TAILQ_FOREACH (worker, &fleet->workers, next)
        count += worker->slots;
    return count;
}

static int64_t count_free_slots(const struct fleet *fleet)
{
    const struct worker *worker;
    int64_t count = 0;

    TAILQ_FOREACH (worker, &fleet->workers, next)
        count += worker->leaving ? 0 : MAX(worker->slots - worker->busy, 0);
    return count;
}

static enum fair_access has_slot(void *context, const char *tenant, const char *lane)
{
    const struct fleet *fleet = &((struct scheduler *)context)->fleet;
    const struct worker *worker = lane[0] == WORKER_LANE
                                      ? find_worker(fleet, strtoll(lane + 1, NULL, DECIMAL))
                                      : choose_worker(fleet, lane, false);

    if (!worker || worker->busy >= worker->slots)
        return FAIR_CLOSED;

    int64_t kept_free = worker->leaving ? 0 : courtesy_count_kept_slots(tenant_named(context, tenant));
    return kept_free > 0 && count_free_slots(fleet) <= kept_free ? FAIR_YIELDING : FAIR_OPEN;
}

void fleet_enqueue(struct task *task)
{
    const struct worker *worker = task->lease ? task->lease->worker : NULL;
    AUTO_FREE char *lane =
        worker ? xasprintf("%c%" PRId64, WORKER_LANE, worker->number) : xstrdup(task->profile);

    task_enter(task, TASK_AWAITING_SLOT);
    fair_push(task->tenant->scheduler->fleet.queue, &task->turn, task->tenant->name, lane,
              task->account->user);
}

static void send_job(const struct task *task)
{
    static const char *const passed_on[] = {"env",   "files",    "stream", "collect",
                                            "tools", "packages", "path",   "depth"};
    size_t file_count = task->request->part_count - PART_FIRST_FILE;
    AUTO_FREE struct bytes *parts = xcalloc(JOB_FIRST_FILE + file_count, sizeof(*parts));
    json_t *header =
        json_pack("{ss sI ss ss ss sI sO sO? sO?}", "type", "job", "job", (json_int_t)task->number, "op",
                  operation_names[task->op], "tenant", task->tenant->name, "profile", task->profile,
                  "session", (json_int_t)(task->lease ? task->lease->number : 0), "limits", task->limits,
                  "imports", screening_field(task, "imports"), "names", screening_field(task, "names"));

    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        if (json_object_get(task->fields, passed_on[i]))
            json_object_set(header, passed_on[i], json_object_get(task->fields, passed_on[i]));
    if (courtesy_steps_back(task->tenant))
        json_object_set_new(header, "step_back", json_true());
    if (task->op == OP_RUN && !json_object_get(header, "collect"))
        json_object_set_new(header, "collect", json_true());
    /* Only ever the text that the gate gave back. */
    parts[0] = task->verdict ? message_part(task->verdict, 0) : bytes_of("");
    parts[1] = message_part(task->request, PART_STDIN);
    memcpy(parts + JOB_FIRST_FILE, task->request->parts + PART_FIRST_FILE, file_count * sizeof(*parts));
    fleet_send(task->worker, header, parts, JOB_FIRST_FILE + file_count);
}

static void start(struct fleet *fleet, struct task *task)
{
    struct lease *lease = task->lease;
    struct worker *worker =
        lease && lease->worker ? lease->worker : choose_worker(fleet, task->profile, lease);
    json_t *context = screening_field(task, "context");

    if (lease && !lease->worker) {
        lease->worker = worker;
        worker->sessions++;
    }
    /* Only now, since a block that never runs binds nothing. */
    if (lease && context && !json_is_null(context) && task->op == OP_RUN) {
        json_decref(lease->context);
        lease->context = json_incref(context);
    }
    task->worker = worker;
    worker->busy++; /* NOLINT(clang-analyzer-core.NullDereference): has_slot has just found one */
    table_put(&worker->tasks, TABLE_KEY(task->number), task);
    task_enter(task, TASK_RUNNING);
    courtesy_on_start(task);
    send_job(task);
}

static void worker_delete(struct fleet *fleet, struct worker *worker)
{
    TAILQ_REMOVE(&fleet->workers, worker, next);
    table_clear(&worker->tasks);
    json_decref(worker->profiles);
    free(worker->name);
    free(worker);
}

static void dismiss_leavers(struct scheduler *scheduler)
{
    struct fleet *fleet = &scheduler->fleet;

    for (struct worker *worker = TAILQ_FIRST(&fleet->workers), *following; worker; worker = following) {
        following = TAILQ_NEXT(worker, next);
        if (worker->leaving && worker->busy == 0 && worker->sessions == 0) {
            fleet_send(worker, json_pack("{ss}", "type", "dismiss"), NULL, 0);
            worker_delete(fleet, worker);
            scheduler_wake(scheduler); /* with fewer slots, a tenant may have a backlog */
        }
    }
}

void fleet_advance(struct scheduler *scheduler)
{
    struct fleet *fleet = &scheduler->fleet;
    int64_t now_us = clock_monotonic_us();
    struct task *task;

    dismiss_leavers(scheduler);
    if (!recorder_keeps_up(&scheduler->recorder, now_us))
        return;
    if (link_backlog(scheduler->broker) > MAX_BROKER_BACKLOG) {
        scheduler_wake_at(scheduler, now_us + BROKER_RETRY_US);
        return;
    }
    while ((task = fair_pop(fleet->queue, has_slot, scheduler))) {
        /* Else a burst that was queued within the budget could overrun it many times over. */
        json_t *refusal = task->op == OP_RUN ? tenant_check_cpu(task->tenant, task->account, now_us) : NULL;

        if (refusal)
            task_finish(task, refusal, NULL);
        else
            start(fleet, task);
    }
}

static void free_slot(struct task *task)
{
    table_remove(&task->worker->tasks, TABLE_KEY(task->number));
    task->worker->busy--;
}

static void lose_worker(struct worker *worker)
{
    struct scheduler *scheduler = worker->scheduler;

    leases_end(scheduler, worker, "its executor was lost");
    for (struct task *task; (task = table_any(&worker->tasks));) {
        json_t *result = json_result_new();

        json_result_fail(
            result, "lost", NULL,
            "The executor was lost before this job's result came. The job may have run, and will not run "
            "again under this id; use a new id to try again.");
        free_slot(task);
        task_finish(task, result, NULL);
    }
    worker_delete(&scheduler->fleet, worker);
    scheduler_wake(scheduler);
}

static void clear_out(struct worker *worker)
{
    struct task *task;

    leases_end(worker->scheduler, worker, "its worker was stopped");
    TAILQ_FOREACH (task, &worker->scheduler->tasks, next)
        if (task->state == TASK_RUNNING && task->worker == worker)
            task_cancel(task, "The job was cancelled because its worker is stopping.");
}

static void on_slots(struct scheduler *scheduler, int64_t number, const json_t *header)
{
    struct worker *worker = find_worker(&scheduler->fleet, number);

    if (!worker) {
        worker = xmalloc(sizeof(*worker));
        *worker = (struct worker){.scheduler = scheduler,
                                  .number = number,
                                  .name = xstrdup(number ? json_get_string(header, "name") : "local")};
        TAILQ_INSERT_TAIL(&scheduler->fleet.workers, worker, next);
    }
    worker->slots = MIN(MAX(json_get_integer(header, "count"), 0), MAX_WORKER_SLOTS);
    if (json_get_bool(header, "leaving") && !worker->leaving)
        log_info("worker %s is leaving, and gets no new jobs", worker->name);
    worker->leaving = json_get_bool(header, "leaving");
    if (number) {
        json_t *profiles = json_object_get(header, "profiles");

        json_decref(worker->profiles);
        worker->profiles = json_is_array(profiles) ? json_incref(profiles) : json_array();
    }
    if (json_get_bool(header, "overdue"))
        clear_out(worker);
}

static void on_session_ended(struct worker *worker, const json_t *header)
{
    struct lease *lease;

    TAILQ_FOREACH (lease, &worker->scheduler->leases.live, next)
        if (lease->worker == worker && lease->number == json_get_integer(header, "session"))
            break;
    if (lease)
        lease_end(lease, *json_get_string(header, "reason") ? json_get_string(header, "reason")
                                                            : "its sandbox died");
}

/* A worker can speak only of the jobs and sessions that it was given. */
static void receive(struct scheduler *scheduler, int64_t number, struct message *received)
{
    AUTO_MESSAGE struct message *message = received;
    struct worker *worker = find_worker(&scheduler->fleet, number);
    int64_t job = json_get_integer(message->header, "job");
    struct task *task = worker ? table_get(&worker->tasks, TABLE_KEY(job)) : NULL;

    scheduler_wake(scheduler);
    if (message_is(message, "slots")) {
        on_slots(scheduler, number, message->header);
    } else if (worker && message_is(message, "gone")) {
        lose_worker(worker);
    } else if (worker && message_is(message, "session_ended")) {
        on_session_ended(worker, message->header);
    } else if (task && message_is(message, "output")) {
        outcome_stream(task, message);
    } else if (task && message_is(message, "tool_call")) {
        host_call_start(task, message);
    } else if (task && message_is(message, "result")) {
        free_slot(task);
        outcome_accept(task, message);
        message = NULL;
    }
}

static void on_executor_message(void *context, struct message *message)
{
    receive(context, 0, message);
}

static void on_gateway_message(void *context, struct message *message)
{
    int64_t number = json_get_integer(message->header, "worker");

    if (number > 0)
        receive(context, number, message);
    else
        message_delete(message);
}

static void drop_link(struct fleet *fleet, struct link **link, const struct error *why)
{
    bool remote = link == &fleet->gateway;

    if (why)
        log_error("link to the %s: %s", remote ? "gateway" : "executor", why->message);
    link_delete(*link);
    *link = NULL;
    for (struct worker *worker = TAILQ_FIRST(&fleet->workers), *following; worker; worker = following) {
        following = TAILQ_NEXT(worker, next);
        if ((worker->number != 0) == remote)
            lose_worker(worker);
    }
}

static void on_executor_close(void *context, const struct error *why)
{
    struct fleet *fleet = &((struct scheduler *)context)->fleet;

    drop_link(fleet, &fleet->executor, why);
}

static void on_gateway_close(void *context, const struct error *why)
{
    struct fleet *fleet = &((struct scheduler *)context)->fleet;

    drop_link(fleet, &fleet->gateway, why);
}

void fleet_attach_executor(struct scheduler *scheduler, int fd)
{
    on_executor_close(scheduler, NULL);
    scheduler->fleet.executor = scheduler_link(scheduler, fd, on_executor_message, on_executor_close);
}

void fleet_attach_gateway(struct scheduler *scheduler, int fd)
{
    on_gateway_close(scheduler, NULL);
    scheduler->fleet.gateway = scheduler_link(scheduler, fd, on_gateway_message, on_gateway_close);
}

void fleet_release(struct fleet *fleet)
{
    while (!TAILQ_EMPTY(&fleet->workers))
        worker_delete(fleet, TAILQ_FIRST(&fleet->workers));
    link_delete(fleet->executor);
    link_delete(fleet->gateway);
    fair_delete(fleet->queue);
}
