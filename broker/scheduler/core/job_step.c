#include "broker/scheduler/core/job_step.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "broker/scheduler/core/core.h"
#include "broker/scheduler/core/job_slot.h"
#include "broker/scheduler/core/job_verdict.h"
#include "broker/scheduler/core/policy.h"
#include "protocol/executor_messages.h"

/* Stands in the table for the state that the job is in. */
#define SAME_STATE JOB_STATE_COUNT
#define IN(state) (1U << (state))
#define BEFORE(state) (IN(state) - 1)
/* Where a job that has not started waits for no answer from another role. */
#define AT_REST (BEFORE(JOB_AT_GATE) | IN(JOB_QUEUED))
#define BEFORE_START (IN(JOB_RECEIVED) | IN(JOB_GATED) | IN(JOB_ADMITTED))

/* What the conditions and the actions work on. An action takes from the event what it keeps. */
struct step {
    struct job *job;
    struct job_event event;
    int64_t now_us;
};

/* Conditions */

static bool is_behind(struct step *step)
{
    const struct session_place *place = &step->job->session_place;

    return place->session && session_order_must_wait(&place->session->order, place);
}

/* Python would import such a file, and the gate cannot read it. */
static bool has_compiled_module(struct step *step)
{
    FOR_EACH (file, step->job->request->files)
        if (fnmatch("*.pyc", file->name, 0) == 0 || fnmatch("*.so", file->name, 0) == 0)
            return step->job->tenant->core->settings->gate && !step->job->in_workspace;
    return false;
}

static bool has_no_source(struct step *step)
{
    return !job_has_source(step->job);
}

static bool has_lost_profile(struct step *step)
{
    return !policy_keeps_profile(step->job->tenant, step->job->profile, step->job->in_workspace);
}

static bool has_ending(struct step *step)
{
    return step->job->ending;
}

static bool ends_refused(struct step *step)
{
    return step->job->ending && status_is_refusal(step->job->ending->status);
}

static bool is_refusal(struct step *step)
{
    return status_is_refusal(step->event.result->status);
}

static bool needs_no_slot(struct step *step)
{
    return step->job->request->op == OP_CLOSE || step->job->request->op == OP_EXTEND;
}

/* Else a burst that was queued within the budget could overrun it many times over. Gives the event a result.
 */
static bool is_over_budget(struct step *step)
{
    struct job *job = step->job;
    enum operation op = job->request->op;
    /* Any job lets all of a workspace's processes run. */
    bool computes = operation_has_code(op) || op == OP_RESTART || (job->in_workspace && op != OP_EXTEND);
    unsigned budgets = BUDGET_AUDIT | (computes ? BUDGET_CPU : 0);

    if (op != OP_CLOSE)
        step->event.result = tenant_check_budgets(job->tenant, job->account, budgets, step->now_us);
    return step->event.result;
}

/* The same before the gate. A job that was stopped goes on, to be recorded. */
static bool cannot_pay_gate(struct step *step)
{
    return !step->job->ending && is_over_budget(step);
}

/* A job may start although memory is short, since it gives its share back. A session would keep it. */
static bool lacks_memory_to_open(struct step *step)
{
    const struct job *job = step->job;
    const struct worker *worker = job->request->op == OP_OPEN ? job_choose_worker(job) : NULL;

    if (worker && !worker_has_memory(worker, worker_reservation_mib(worker, job->limits.memory_mib)))
        step->event.result = result_unavailable("the host is short of memory, so no session was opened; "
                                                "close one, or try again later");
    return step->event.result;
}

/* With no more jobs allowed than there are slots, one that waits may as well keep its own. */
static bool may_yield_slot(struct step *step)
{
    return step->job->works && step->job->worker->max_running > step->job->worker->slots;
}

static bool lacks_slot(struct step *step)
{
    return !step->job->works;
}

/* Not even its refusal could be recorded now, but the log keeps room for a deferral. */
static bool can_wait_for_log(struct step *step)
{
    return job_can_be_deferred(step->job) && !step->job->ending;
}

static bool is_close(struct step *step)
{
    return step->job->request->op == OP_CLOSE;
}

/* One that was rejected or cancelled has its answer already. */
static bool defers(struct step *step)
{
    return step->job->defers && !step->job->ending;
}

static bool shared_gate(struct step *step)
{
    return step->event.shared_gate;
}

static bool needs_no_verdict(struct step *step)
{
    return shared_gate(step) && ends_refused(step);
}

/* If it was sent the whole context, this is no verdict, and rejects. */
static bool lacks_context(struct step *step)
{
    return step->job->needs_kept_context && json_get_bool(step->event.message->header, "lacks_context");
}

/* Actions */

static void move_result(struct result **to, struct result **from)
{
    result_delete(*to);
    *to = *from;
    *from = NULL;
}

static void reject_compiled(struct step *step)
{
    job_reject(step->job, NULL,
               "The gate cannot read compiled modules (*.pyc and *.so). Upload the source instead.");
}

static void take_turn(struct step *step)
{
    struct session_place *place = &step->job->session_place;

    if (place->session)
        session_order_give_turn(&place->session->order, place);
}

static void retry_alone(struct step *step)
{
    step->job->goes_alone = true;
}

static void resend_context(struct step *step)
{
    if (step->job->session_place.session)
        gate_context_mark_lost(&step->job->session_place.session->context);
}

static void reject_unchecked(struct step *step)
{
    job_charge_gate(step->job, INT64_MAX, step->now_us);
    job_reject(step->job, NULL,
               GATE_STOPPED ", so the code did not run. Send it again under a "
                            "new id; if that fails too, make it smaller or simpler.");
}

static void refuse_changed(struct step *step)
{
    result_delete(step->job->ending);
    step->job->ending = result_unavailable("the settings changed while the job waited; send it again");
}

static void take_verdict(struct step *step)
{
    job_take_verdict(step->job, step->event.message, step->now_us);
    step->event.message = NULL;
}

static void use_ending(struct step *step)
{
    move_result(&step->job->result, &step->job->ending);
}

static void use_event(struct step *step)
{
    move_result(&step->job->result, &step->event.result);
}

/* The first reason to stop is the one that counts. */
static void set_ending(struct step *step)
{
    tenant_dequeue(step->job->tenant, &step->job->queue_place);
    if (!step->job->ending)
        move_result(&step->job->ending, &step->event.result);
}

/* A cancelled job is recorded too, or a repeat of its request would run it. */
static void skip_turn(struct step *step)
{
    set_ending(step);
    session_leave(&step->job->session_place, step->now_us);
}

static void change_session(struct step *step)
{
    struct job *job = step->job;
    struct session *session = session_find(job->tenant, job->request, &job->result);

    if (!session)
        return;
    job->result = result_new();
    if (job->request->op == OP_CLOSE)
        session_end(session, "it was closed");
    else
        session_renew(session, job->request->idle_timeout, job->request->lifetime, step->now_us);
}

/* A full log must not keep a sandbox's memory from being freed. */
static void close_unrecorded(struct step *step)
{
    struct session *session = job_session(step->job);

    use_event(step);
    if (session && session->phase == SESSION_OPEN)
        session_end(session, "it was closed");
}

static void mark_deferred(struct step *step)
{
    step->job->defers = true;
}

static void toggle_slot(struct step *step)
{
    job_set_working(step->job, !step->job->works);
}

static void take_slot(struct step *step)
{
    job_take_slot(step->job);
}

static void take_report(struct step *step)
{
    struct job *job = step->job;
    struct session *session = job->session_place.session;
    struct result *result = step->event.result;

    use_event(step);
    job->report = step->event.message;
    step->event.message = NULL;
    if (job->report) {
        job_hold_size(job, job->report->body_size);
        throttle_on_work(job->tenant, (struct bulk_work){.moved_bytes = job->report->body_size},
                         step->now_us);
        result->stdout = message_part(job->report, STREAM_STDOUT);
        result->stderr = message_part(job->report, STREAM_STDERR);
    }
    if (result->status == STATUS_CANCELLED && job->ending)
        result->error = job->ending->error;
    if (result->status == STATUS_UNAVAILABLE && result->retry_after == 0)
        result->retry_after = DEFAULT_RETRY_SECONDS;
    if (result->usage.cpu_ms > 0)
        tenant_charge(job->tenant, job->account,
                      (struct charge){.cpu_seconds = result->usage.cpu_ms / MS_PER_SECOND}, step->now_us);

    if (session && step->event.session_ended)
        session_end(session,
                    arena_printf(&result->memory, "its sandbox was destroyed by a job that ended as \"%s\"",
                                 status_names[result->status]));
    else if (session && job->request->op == OP_OPEN && result->status == STATUS_OK)
        session_open(session, step->now_us);
}

static void count_time(struct step *step)
{
    histogram_add(&step->job->tenant->core->total_time, step->now_us - step->job->arrived_us);
}

/* The first row that fits is taken: its action runs, then the job changes its state. */
static const struct transition {
    unsigned from;
    enum job_event_kind event;
    bool (*condition)(struct step *step);
    void (*action)(struct step *step);
    enum job_state to;
    unsigned outputs;
} transitions[] = {
    /* clang-format off */
    {BEFORE_START,          EVENT_ENTERED,       defers,              NULL,             JOB_DEFERRING, SEND_DEFER},
    {IN(JOB_RECEIVED),      EVENT_ENTERED,       is_behind,           NULL,             JOB_AWAITING_TURN, 0},
    {IN(JOB_RECEIVED),      EVENT_ENTERED,       NULL,                take_turn,        JOB_AWAITING_GATE, 0},
    {IN(JOB_AWAITING_TURN), EVENT_TURN,          NULL,                take_turn,        JOB_AWAITING_GATE, 0},
    {IN(JOB_AWAITING_GATE), EVENT_GATE_FREE,     NULL,                NULL,             JOB_AT_GATE,       0},

    {IN(JOB_AT_GATE),       EVENT_ENTERED,       cannot_pay_gate,     set_ending,       JOB_GATED,     0},
    {IN(JOB_AT_GATE),       EVENT_ENTERED,       has_compiled_module, reject_compiled,  JOB_GATED,     0},
    {IN(JOB_AT_GATE),       EVENT_ENTERED,       has_no_source,       NULL,             JOB_GATED,     0},
    {IN(JOB_AT_GATE),       EVENT_ENTERED,       has_lost_profile,    refuse_changed,   JOB_GATED,     0},
    {IN(JOB_AT_GATE),       EVENT_ENTERED,       NULL,                NULL,             SAME_STATE,    SEND_ANALYZE},
    {IN(JOB_AT_GATE),       EVENT_VERDICT,       lacks_context,       resend_context,   JOB_AWAITING_GATE, 0},
    {IN(JOB_AT_GATE),       EVENT_VERDICT,       NULL,                take_verdict,     JOB_GATED,     0},
    {IN(JOB_AT_GATE),       EVENT_GATE_LOST,     needs_no_verdict,    NULL,             JOB_GATED,     0},
    {IN(JOB_AT_GATE),       EVENT_GATE_LOST,     shared_gate,         retry_alone,      JOB_AWAITING_GATE, 0},
    {IN(JOB_AT_GATE),       EVENT_GATE_LOST,     NULL,                reject_unchecked, JOB_GATED,     0},
    {IN(JOB_GATED),         EVENT_ENTERED,       ends_refused,        use_ending,       JOB_DONE,      SEND_REFUSAL},
    {IN(JOB_GATED),         EVENT_ENTERED,       NULL,                NULL,             JOB_ADMITTING, SEND_ADMIT},

    {IN(JOB_ADMITTING),     EVENT_ADMITTED,      NULL,                NULL,             JOB_ADMITTED,  SEND_TAKEN},
    {IN(JOB_ADMITTING),     EVENT_NOT_STORED,    is_close,            close_unrecorded, JOB_DONE,      SEND_REFUSAL},
    {IN(JOB_ADMITTING),     EVENT_NOT_STORED,    can_wait_for_log,    NULL,             JOB_DEFERRING, SEND_DEFER},
    {IN(JOB_ADMITTING),     EVENT_NOT_STORED,    NULL,                use_event,        JOB_DONE,      SEND_REFUSAL},
    {IN(JOB_ADMITTING),     EVENT_REPEAT,        NULL,                NULL,             JOB_DONE,      0},
    {IN(JOB_ADMITTED),      EVENT_ENTERED,       has_ending,          use_ending,       JOB_FINISHING, SEND_FINISH},
    {IN(JOB_ADMITTED),      EVENT_ENTERED,       needs_no_slot,       change_session,   JOB_FINISHING, SEND_FINISH},
    {IN(JOB_ADMITTED),      EVENT_ENTERED,       NULL,                NULL,             JOB_QUEUED,    0},

    {IN(JOB_QUEUED),        EVENT_SLOT_FREE,     is_over_budget,      use_event,        JOB_FINISHING, SEND_FINISH},
    {IN(JOB_QUEUED),        EVENT_SLOT_FREE,     lacks_memory_to_open, use_event,       JOB_FINISHING, SEND_FINISH},
    {IN(JOB_QUEUED),        EVENT_SLOT_FREE,     NULL,                take_slot,        JOB_RUNNING,   SEND_RUN},
    {IN(JOB_RUNNING),       EVENT_WAITING,       may_yield_slot,      toggle_slot,      SAME_STATE,    0},
    {IN(JOB_RUNNING),       EVENT_WORKING,       lacks_slot,          toggle_slot,      SAME_STATE,    0},
    {IN(JOB_RUNNING),       EVENT_RESULT,        NULL,                take_report,      JOB_FINISHING, SEND_FINISH},
    {IN(JOB_FINISHING),     EVENT_RESULT_STORED, NULL,                count_time,       JOB_DONE,      SEND_RESULT},

    /* A failover has lost its admission, so it is admitted again. */
    {IN(JOB_FINISHING),     EVENT_RECORD_LOST,   NULL,                NULL,             SAME_STATE,    SEND_ADMIT},
    {IN(JOB_FINISHING),     EVENT_ADMITTED,      NULL,                NULL,             SAME_STATE,    SEND_FINISH},
    {IN(JOB_FINISHING),     EVENT_NOT_STORED,    NULL,                NULL,             SAME_STATE,    RETRY_LATER},
    {IN(JOB_FINISHING),     EVENT_REPEAT,        NULL,                NULL,             JOB_DONE,      0},

    {BEFORE(JOB_RUNNING),   EVENT_DEFER,         has_ending,          NULL,             SAME_STATE,    0},
    {AT_REST,               EVENT_DEFER,         NULL,                NULL,             JOB_DEFERRING, SEND_DEFER},
    {BEFORE(JOB_RUNNING),   EVENT_DEFER,         NULL,                mark_deferred,    SAME_STATE,    0},
    {IN(JOB_DEFERRING),     EVENT_DEFERRED,      NULL,                NULL,             JOB_DONE,      SEND_DEFERRED},

    {BEFORE(JOB_FINISHING), EVENT_STOP,          has_ending,          set_ending,       SAME_STATE,    0},
    {BEFORE(JOB_AT_GATE),   EVENT_STOP,          is_refusal,          use_event,        JOB_DONE,      SEND_REFUSAL},
    {IN(JOB_AWAITING_TURN), EVENT_STOP,          NULL,                skip_turn,        JOB_AWAITING_GATE, 0},
    {BEFORE(JOB_QUEUED),    EVENT_STOP,          NULL,                set_ending,       SAME_STATE,    0},
    {IN(JOB_QUEUED),        EVENT_STOP,          NULL,                use_event,        JOB_FINISHING, SEND_FINISH},
    {IN(JOB_RUNNING),       EVENT_STOP,          NULL,                set_ending,       SAME_STATE,    SEND_CANCEL},

    {BEFORE(JOB_DONE),      EVENT_SHUTDOWN,      NULL,                NULL,             JOB_DONE,      0},
    /* clang-format on */
};

/* Changing state */

/* Gives up its turn at the gate or for a slot, and is charged for the time that it had one. */
static void leave_state(struct job *job, enum job_state next, int64_t now_us)
{
    struct core *core = job->tenant->core;
    int64_t spent_us = now_us - job->state_since_us;

    histogram_add(&core->time_in_state[job->state], spent_us);
    if (next != JOB_AT_GATE && next != JOB_RUNNING)
        fair_release(job->state <= JOB_AT_GATE ? core->gate_queue.turns : core->slot_queue, &job->turn,
                     job->state == JOB_AT_GATE || job->state == JOB_RUNNING ? spent_us : 0);
    if (job->state == JOB_AWAITING_GATE || job->state == JOB_AT_GATE)
        gate_queue_leave(job);
    if (job->state == JOB_RUNNING)
        job_leave_slot(job);
}

static void describe_session(struct job *job, int64_t now_us)
{
    const struct session *session = job_session(job);
    struct session_state *state = &job->result->session;
    bool kept = session && session->phase == SESSION_OPEN;
    enum operation op = job->request->op;

    if (!*job->session_id || (op == OP_OPEN && !kept))
        return;
    *state = (struct session_state){job->session_id, .state = kept ? "kept" : "ended",
                                    .restarted = kept && state->restarted};
    if (kept && (op == OP_OPEN || op == OP_EXTEND)) {
        int64_t left_ms = MAX((session->expires_us - now_us) / US_PER_MS, 0);

        state->idle_timeout = (struct optional_number){true, (double)session->idle_us / US_PER_SECOND};
        state->lifetime = (struct optional_number){true, (double)left_ms / MS_PER_SECOND};
    }
}

static void enter_state(struct job *job, enum job_state state, int64_t now_us)
{
    struct tenant *tenant = job->tenant;
    bool has_new_result = job->result && job->state < JOB_FINISHING;

    tenant->admitting += (state == JOB_ADMITTING) - (job->state == JOB_ADMITTING);
    tenant->admitted += (state == JOB_QUEUED) - (job->state == JOB_QUEUED);
    tenant->unrecorded.count += (state == JOB_DEFERRING) - (job->state == JOB_DEFERRING);
    tenant->unrecorded.size +=
        ((state == JOB_DEFERRING) - (job->state == JOB_DEFERRING)) * job->arrival->size;
    tenant->running += (state == JOB_RUNNING) - (job->state == JOB_RUNNING);
    job->state = state;
    job->state_since_us = now_us;

    if (state == JOB_AWAITING_GATE || state == JOB_AT_GATE)
        gate_queue_enter(job);
    if (state == JOB_QUEUED)
        job_queue_for_slot(job);
    if (state == JOB_FINISHING && (job->request->op == OP_OPEN || job->request->op == OP_CLOSE))
        throttle_on_work(tenant, (struct bulk_work){.sessions = 1}, now_us);
    if (state >= JOB_RUNNING)
        tenant_dequeue(tenant, &job->queue_place);
    if (state >= JOB_FINISHING)
        session_leave(&job->session_place, now_us);
    if (has_new_result)
        describe_session(job, now_us);
    if (has_new_result && state == JOB_FINISHING) {
        result_set_findings(job->result, job->verdict.findings);
        tenant->results[job->result->status]++;
    }
    if (state == JOB_DONE)
        boost_return(&tenant->core->boosts, &job->boost, now_us);
}

static const struct transition *find_transition(struct step *step)
{
    for (const struct transition *row = transitions; row < transitions + COUNT_OF(transitions); row++)
        if (row->from & IN(step->job->state) && row->event == step->event.kind &&
            (!row->condition || row->condition(step)))
            return row;
    return NULL;
}

unsigned job_step(struct job *job, struct job_event event, int64_t now_us)
{
    struct step step = {job, event, now_us};
    unsigned outputs = 0;

    for (const struct transition *row; (row = find_transition(&step)); step.event.kind = EVENT_ENTERED) {
        if (row->action)
            row->action(&step);
        outputs |= row->outputs;
        if (row->to == SAME_STATE)
            break;
        leave_state(job, row->to, now_us);
        enter_state(job, row->to, now_us);
    }
    result_delete(step.event.result);
    message_delete(step.event.message);
    return outputs;
}
