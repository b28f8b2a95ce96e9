#include "executor/job/session_sandbox.h"

#include <stdlib.h>

enum {
    LATE_OUTPUT_CAP = 64 * 1024,
    CLOSING_STEP_US = 5 * US_PER_MS,
    FIRST_CHECK_US = US_PER_SECOND,
    CHECK_PERIOD_US = 15 * US_PER_SECOND,
    /* Stopping is not instant, and neither is the kernel's work on behalf of what was stopped. */
    IDLE_CPU_ALLOWANCE_US = 250 * US_PER_MS,
};

static void end(void *context, const char *reason)
{
    struct session_sandbox *session = context;

    if (!session->closed && !session->is_closing)
        link_send_in_lane(session->executor->scheduler, session->tenant,
                          HEADER(session_ended_message, session->number, reason), NULL, 0, NULL);
    session_sandbox_delete(session);
}

static void on_violation(void *context, const char *what)
{
    struct session_sandbox *session = context;
    AUTO_FREE char *reason = xasprintf("its code %s", what);

    if (session->lasting_work)
        lasting_work_note_violation(session->lasting_work, what);
    end(session, reason);
}

static void on_message(void *context, struct message *message)
{
    (void)message;
    on_violation(context, FORGERY);
}

static void on_output(void *context, enum stream stream, struct bytes bytes)
{
    struct session_sandbox *session = context;

    buffer_append(&session->late_output[stream], bytes.data, bytes.length);
}

static void on_exit_while_idle(void *context, int status)
{
    struct sandbox *sandbox = ((struct session_sandbox *)context)->sandbox;
    bool was_killed = sandbox->operations->usage(sandbox).memory_kills > sandbox->settled.memory_kills;

    (void)status;
    end(context, was_killed ? "its interpreter was killed when memory ran out" : "its interpreter exited");
}

static void on_failure(void *context, const struct error *why)
{
    end(context, why->message);
}

static const struct sandbox_listener listener = {on_message, on_output, on_exit_while_idle, on_violation,
                                                 on_failure};

static void on_watchdog(void *context)
{
    struct session_sandbox *session = context;
    struct sandbox *sandbox = session->sandbox;

    if (sandbox->operations->usage(sandbox).cpu_us - sandbox->settled.cpu_us > IDLE_CPU_ALLOWANCE_US)
        end(session, "its code kept running between blocks");
    else
        timer_start(session->watchdog, CHECK_PERIOD_US);
}

void session_sandbox_pause(struct session_sandbox *session)
{
    denials_clear(&session->sandbox->denials);
    session->sandbox->listener = &listener;
    session->sandbox->context = session;
    if (session->lasting_work) {
        lasting_work_end_job(session->lasting_work);
        return;
    }
    session->has_job = false;
    waiting_view_release(session->waiting);
    session->sandbox->operations->pause(session->sandbox, true);
    timer_start(session->watchdog, FIRST_CHECK_US);
}

struct sandbox *session_sandbox_resume(struct session_sandbox *session, enum operation op)
{
    if (session->lasting_work)
        return lasting_work_begin_job(session->lasting_work, op);
    session->has_job = true;
    session->job_op = op;
    timer_stop(session->watchdog);
    session->sandbox->operations->pause(session->sandbox, false);
    return session->sandbox;
}

struct session_sandbox *session_sandbox_new(struct executor *executor, const struct job_message *order,
                                            struct sandbox *sandbox)
{
    struct job_limits limits = job_limits_of(&order->limits);
    struct session_sandbox *session = xmalloc(sizeof(*session));

    *session = (struct session_sandbox){
        .executor = executor,
        .number = order->session,
        .tenant = xstrdup(order->tenant),
        .sandbox = sandbox,
        .memory_bytes = limits.memory_bytes,
        .late_output = {{.cap = LATE_OUTPUT_CAP}, {.cap = LATE_OUTPUT_CAP}},
        .watchdog = timer_new(executor->loop, on_watchdog, session),
    };
    if (sandbox->is_workspace)
        session->lasting_work = lasting_work_new(&(struct lasting_work_plan){
            executor, session->number, session->tenant, sandbox, limits, end, session});
    TAILQ_INSERT_TAIL(&executor->sessions, session, siblings);
    return session;
}

struct session_sandbox *session_sandbox_find(const struct executor *executor, int64_t number)
{
    struct session_sandbox *session;

    TAILQ_FOREACH (session, &executor->sessions, siblings)
        if (session->number == number)
            break;
    return session;
}

void session_sandbox_delete(struct session_sandbox *session)
{
    struct executor *executor = session->executor;

    if (session->closed)
        TAILQ_REMOVE(&executor->closed_sessions, session, siblings);
    else
        TAILQ_REMOVE(&executor->sessions, session, siblings);
    tenant_load_of(&executor->tenant_loads, session->tenant)->sessions--;
    waiting_view_release(session->waiting);
    lasting_work_delete(session->lasting_work);
    session->sandbox->operations->destroy(session->sandbox);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        buffer_release(&session->late_output[i]);
    timer_free(session->watchdog);
    package_tree_release(session->package_tree);
    free(session->tenant);
    free(session);
}

void session_sandbox_delete_all(struct executor *executor)
{
    while (!TAILQ_EMPTY(&executor->sessions))
        session_sandbox_delete(TAILQ_FIRST(&executor->sessions));
    while (!TAILQ_EMPTY(&executor->closed_sessions))
        session_sandbox_delete_closed(executor);
}

void session_sandbox_delete_closed(void *context)
{
    struct executor *executor = context;

    if (TAILQ_EMPTY(&executor->closed_sessions))
        return;
    session_sandbox_delete(TAILQ_FIRST(&executor->closed_sessions));
    timer_start(executor->closing, CLOSING_STEP_US);
}

void session_sandbox_close(struct session_sandbox *session)
{
    struct executor *executor = session->executor;

    session->is_closing = session->lasting_work && lasting_work_ask_for_output(session->lasting_work);
    if (session->is_closing)
        return;
    TAILQ_REMOVE(&executor->sessions, session, siblings);
    TAILQ_INSERT_TAIL(&executor->closed_sessions, session, siblings);
    session->closed = true;
    if (!timer_is_running(executor->closing))
        session_sandbox_delete_closed(executor);
}
