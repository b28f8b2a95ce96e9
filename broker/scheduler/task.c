#include "broker/scheduler/task.h"

#include <stdlib.h>
#include <string.h>

#include "broker/scheduler/admission.h"
#include "broker/scheduler/host_call.h"
#include "broker/scheduler/question.h"
#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "protocol/json_result.h"
#include "protocol/refusal.h"

#define MAX_COPIED_BYTES (4 * MIB)

enum {
    REPORT_FIRST_FILE = 2 /* after stdout and stderr */
};

/* None of the three can hold a NUL. */
static struct bytes make_key(struct buffer *key, const struct tenant *tenant, const json_t *fields)
{
    const char *const pieces[] = {tenant->name, json_get_string(fields, "user"),
                                  json_get_string(fields, "id")};

    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        buffer_append(key, pieces[i], strlen(pieces[i]) + 1);
    return buffer_bytes(key);
}

struct task *task_find(const struct tenant *tenant, const json_t *fields)
{
    AUTO_BUFFER struct buffer key = {0};

    return table_get(&tenant->scheduler->tasks_by_id, make_key(&key, tenant, fields));
}

void task_enter(struct task *task, enum task_state state)
{
    struct tenant *tenant = task->tenant;
    int64_t now_us = clock_monotonic_us();

    old_histogram_add(&tenant->scheduler->time_in_state[task->state], now_us - task->state_since_us);
    tenant->admitting += (state == TASK_ADMITTING) - (task->state == TASK_ADMITTING);
    tenant->admitted += (state == TASK_AWAITING_SLOT) - (task->state == TASK_AWAITING_SLOT);
    tenant->running += (state == TASK_RUNNING) - (task->state == TASK_RUNNING);
    if (state >= TASK_RUNNING) {
        tenant_dequeue(task);
        evtimer_del(task->deadline);
    }
    task->state = state;
    task->state_since_us = now_us;
}

/* Gives up its turn at the gate or for a slot, and is charged for the time that it had one. */
static void leave_queue(struct task *task)
{
    struct scheduler *scheduler = task->tenant->scheduler;
    bool served = task->state == TASK_AT_GATE || task->state == TASK_RUNNING;

    fair_release(task->state <= TASK_AT_GATE ? scheduler->screening.queue : scheduler->fleet.queue,
                 &task->turn, served ? clock_monotonic_us() - task->state_since_us : 0);
}

void task_delete(struct task *task)
{
    struct scheduler *scheduler = task->tenant->scheduler;
    AUTO_BUFFER struct buffer key = {0};

    leave_queue(task);
    task_enter(task, TASK_FINISHING);
    precedence_return(&scheduler->precedence, &task->pass, clock_monotonic_us());
    lease_leave(task);
    host_calls_drop(task);
    recorder_forget(&scheduler->recorder, &task->errand);
    while (!TAILQ_EMPTY(&task->callers))
        caller_delete(TAILQ_FIRST(&task->callers));
    quota_end_job(&task->tenant->spending);
    quota_end_job(&task->account->spending);
    table_remove(&scheduler->tasks_by_id, make_key(&key, task->tenant, task->fields));
    TAILQ_REMOVE(&scheduler->tasks, task, next);
    event_free(task->deadline);
    message_delete(task->request);
    message_delete(task->verdict);
    message_delete(task->report);
    json_decref(task->limits);
    json_decref(task->ending);
    buffer_release(&task->result_text);
    free(task->errand_parts);
    free(task->profile);
    free(task);
    scheduler_wake(scheduler);
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    struct task *task = context;

    (void)fd;
    (void)events;
    task_stop(task, json_refusal_unavailable(
                        "no slot was free for %g seconds, so the job did not run; send it again later",
                        (double)task->tenant->scheduler->queue_wait_us / US_PER_SECOND));
}

void task_seek_verdict(struct task *task)
{
    task_enter(task, TASK_AWAITING_GATE);
    fair_push(task->tenant->scheduler->screening.queue, &task->turn, task->tenant->name, "",
              task->account->user);
    scheduler_wake(task->tenant->scheduler);
}

void task_start(struct caller *caller, struct message *request, const struct task_plan *plan)
{
    struct tenant *tenant = caller->tenant;
    struct scheduler *scheduler = tenant->scheduler;
    struct timeval patience = clock_timeval(scheduler->queue_wait_us);
    int64_t now_us = clock_monotonic_us();
    struct task *task = xmalloc(sizeof(*task));
    AUTO_BUFFER struct buffer key = {0};

    *task = (struct task){
        .tenant = tenant,
        .account = plan->account,
        .arrived_us = now_us,
        .state_since_us = now_us,
        .number = ++scheduler->last_number,
        .request = request,
        .fields = json_object_get(request->header, "fields"),
        .op = caller->op,
        .pushed = caller->pushed,
        .size = caller->size,
        .profile = xstrdup(plan->profile),
        .limits = plan->limits,
        .submitter_ref = caller->ref,
        .deadline = evtimer_new(scheduler->loop, on_deadline, task),
        .turn.owner = task,
    };
    token_make(task->ticket);
    TAILQ_INIT(&task->callers);
    caller_move(caller, &task->callers);
    TAILQ_INSERT_TAIL(&scheduler->tasks, task, next);
    table_put(&scheduler->tasks_by_id, make_key(&key, tenant, task->fields), task);
    quota_start_job(&tenant->quota, &tenant->spending);
    quota_start_job(&tenant->user_quota, &task->account->spending);
    tenant_enqueue(task);
    courtesy_on_arrival(task, now_us);
    evtimer_add(task->deadline, &patience);
    if (!plan->lease || lease_enter(plan->lease, task))
        task_seek_verdict(task);
}

void task_join(struct task *task, struct caller *caller)
{
    bool cancels = caller->op == OP_CANCEL;
    bool repeats = operation_is_job(caller->op);

    if (repeats && !json_equal(json_object_get(caller->header, "digest"),
                               json_object_get(task->request->header, "digest"))) {
        json_t *conflict = question_conflict(json_get_string(task->fields, "id"));

        /* Until this task is admitted, it may be the one that reuses an id. */
        if (task->state >= TASK_AWAITING_SLOT)
            caller_answer(caller, conflict);
        else
            question_ask(caller, conflict);
        return;
    }
    if (caller_may_wait(caller)) {
        caller_move(caller, &task->callers);
        if (repeats)
            host_calls_repeat(task);
    }
    if (cancels)
        task_cancel(task, "The job was cancelled at the caller's request.");
}

/* For a task that has no record and will get none. Consumes `refusal`. */
static void refuse(struct task *task, json_t *refusal)
{
    if (task->op != OP_OPEN)
        lease_describe(task, refusal);
    for (struct caller *caller; (caller = TAILQ_FIRST(&task->callers));) {
        /* The store may know an earlier job under this id, and then its answer is the right one. */
        if (!operation_is_job(caller->op) || strcmp(json_get_string(refusal, "status"), "invalid") == 0)
            question_ask(caller, json_copy(refusal));
        else
            caller_answer(caller, json_copy(refusal));
    }
    json_decref(refusal);
    task_delete(task);
}

static json_t *take_ending(struct task *task)
{
    json_t *ending = task->ending;

    task->ending = NULL;
    return ending;
}

static void on_new(struct task *task)
{
    struct caller *first = TAILQ_FIRST(&task->callers);

    if (task->pushed && first && first->ref == task->submitter_ref)
        caller_release_pushed(first);
    if (task->ending)
        task_finish(task, take_ending(task), NULL);
    else if (task->op == OP_CLOSE || task->op == OP_EXTEND)
        task_finish(task, lease_apply(task), NULL);
    else
        fleet_enqueue(task);
}

/* Each reply is a copy, so callers beyond the first few of a large result get it from the store, in turns. */
static void reply_or_defer(struct caller *caller, const struct bytes *parts, size_t count, size_t *copied)
{
    if (*copied > MAX_COPIED_BYTES) {
        question_ask(caller, json_refusal_unavailable("the job did not run; send it again"));
        return;
    }
    for (size_t i = 0; i < count; i++)
        *copied += parts[i].length;
    caller_reply(caller, parts, count);
}

static void on_admitted(void *context, const struct message *answer)
{
    struct task *task = context;
    const char *outcome = json_get_string(answer->header, "outcome");
    size_t copied = 0;

    if (strcmp(outcome, "new") == 0) {
        on_new(task);
    } else if (strcmp(outcome, "unavailable") == 0) {
        refuse(task, json_refusal_unavailable("the audit log cannot record jobs, so nothing runs: %s",
                                              json_get_string(answer->header, "message")));
    } else {
        for (struct caller *caller; (caller = TAILQ_FIRST(&task->callers));) {
            if (strcmp(outcome, "done") == 0)
                reply_or_defer(caller, answer->parts, answer->part_count, &copied);
            else if (strcmp(outcome, "conflict") == 0 && operation_is_job(caller->op))
                caller_answer(caller, question_conflict(json_get_string(task->fields, "id")));
            else
                question_ask(caller,
                             json_refusal_unavailable("another broker had this job, and did not run it"));
        }
        task_delete(task);
    }
}

void task_admit(struct task *task)
{
    leave_queue(task);
    if (task->ending && json_refusal_is(task->ending)) {
        refuse(task, take_ending(task));
        return;
    }
    task_enter(task, TASK_ADMITTING);
    task->errand_parts = admission_parts(task, &task->errand_part_count);
    recorder_ask(&task->tenant->scheduler->recorder, &task->errand, admission_header(task),
                 task->errand_parts, task->errand_part_count, on_admitted, task);
}

static void on_finished(void *context, const struct message *answer)
{
    struct task *task = context;
    size_t copied = 0;

    (void)answer;
    old_histogram_add(&task->tenant->scheduler->total_time, clock_monotonic_us() - task->arrived_us);
    for (struct caller *caller; (caller = TAILQ_FIRST(&task->callers));)
        reply_or_defer(caller, task->errand_parts, task->errand_part_count, &copied);
    if (task->pushed) {
        task->tenant->handover.known++;
        questions_on_result(task->tenant);
    }
    task_delete(task);
}

/* Findings with the action `log` are for the record only. */
static json_t *findings_for_client(const struct task *task)
{
    json_t *shown = json_array();
    json_t *finding;
    size_t index;

    json_array_foreach (screening_field(task, "findings"), index, finding)
        if (strcmp(json_get_string(finding, "action"), "log") != 0)
            json_array_append(shown, finding);
    return shown;
}

static void encode_result(struct task *task, json_t *result)
{
    const struct message *report = task->report;
    size_t file_count =
        report && report->part_count > REPORT_FIRST_FILE ? report->part_count - REPORT_FIRST_FILE : 0;

    if (report) {
        json_object_set_new(result, "stdout", json_text(message_part(report, 0)));
        json_object_set_new(result, "stderr", json_text(message_part(report, 1)));
    }
    json_object_set_new(result, "findings", findings_for_client(task));
    lease_describe(task, result);
    json_reply_encode(&task->result_text, result, json_get_string(task->fields, "id"),
                      task->tenant->scheduler->gate, message_part(task->request, PART_META));
    task->errand_part_count = 1 + file_count;
    task->errand_parts = xreallocarray(task->errand_parts, task->errand_part_count, sizeof(struct bytes));
    task->errand_parts[0] = buffer_bytes(&task->result_text);
    for (size_t i = 0; i < file_count; i++)
        task->errand_parts[1 + i] = report->parts[REPORT_FIRST_FILE + i];
}

void task_finish(struct task *task, json_t *result, struct message *report)
{
    struct scheduler *scheduler = task->tenant->scheduler;

    leave_queue(task);
    task_enter(task, TASK_FINISHING);
    task->report = report;
    host_calls_drop(task);
    lease_leave(task);
    encode_result(task, result);
    recorder_ask(&scheduler->recorder, &task->errand,
                 json_pack("{ss ss ss sO? sO?}", "type", "finish", "ticket", task->ticket, "status",
                           json_get_string(result, "status"), "usage", json_object_get(result, "usage"),
                           "denials", json_object_get(result, "denials")),
                 task->errand_parts, task->errand_part_count, on_finished, task);
    tenant_count_result(task->tenant, json_get_string(result, "status"));
    json_decref(result);
    scheduler_wake(scheduler);
}

void task_stop(struct task *task, json_t *result)
{
    tenant_dequeue(task);
    if (task->ending || task->state == TASK_FINISHING) {
        json_decref(result);
    } else if (task->state == TASK_AWAITING_SLOT) {
        task_finish(task, result, NULL);
    } else if (task->state <= TASK_AWAITING_GATE && json_refusal_is(result)) {
        refuse(task, result);
    } else {
        task->ending = result;
        if (task->state == TASK_RUNNING)
            fleet_interrupt(task);
        /* A cancelled job is recorded too, or a repeat of its request would run it. */
        if (task->state == TASK_HELD) {
            lease_leave(task);
            task_seek_verdict(task);
        }
    }
}

void task_cancel(struct task *task, const char *why)
{
    json_t *result = json_result_new();

    json_result_fail(result, "cancelled", NULL, "%s", why);
    task_stop(task, result);
}

json_t *tasks_list_tickets(const struct scheduler *scheduler)
{
    json_t *tickets = json_array();
    struct task *task;

    TAILQ_FOREACH (task, &scheduler->tasks, next)
        if (task->state >= TASK_ADMITTING)
            json_array_append_new(tickets, json_string(task->ticket));
    return tickets;
}
