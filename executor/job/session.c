#include "executor/job/session.h"

#include <stdlib.h>

#include "common/clock.h"

enum {
    LATE_OUTPUT_CAP = 64 * 1024,
    FIRST_CHECK_SECONDS = 1,
    CHECK_PERIOD_SECONDS = 15,
    /* Stopping is not instant, and neither is the kernel's work on behalf of what was stopped. */
    IDLE_CPU_ALLOWANCE_US = 250 * US_PER_MS,
};

static void end(struct session *session, const char *reason)
{
    link_send(session->supervisor->scheduler,
              json_pack("{ss sI so}", "type", "session_ended", "session", (json_int_t)session->number,
                        "reason", json_text(bytes_of(reason))),
              NULL, 0);
    session_delete(session);
}

static void on_message(void *context, const struct message *message)
{
    (void)message;
    end(context, "its code wrote to lockgate's own descriptor");
}

static void on_output(void *context, enum stream stream, struct bytes bytes)
{
    struct session *session = context;

    buffer_append(&session->late_output[stream], bytes.data, bytes.length);
}

static void on_exit_while_idle(void *context, int status)
{
    (void)status;
    end(context, "its interpreter exited");
}

static void on_violation(void *context, const char *what)
{
    AUTO_FREE char *reason = xasprintf("its code %s", what);

    end(context, reason);
}

static void on_failure(void *context, const struct error *why)
{
    end(context, why->message);
}

static const struct sandbox_listener listener = {on_message, on_output, on_exit_while_idle, on_violation,
                                                 on_failure};

static void on_watchdog(evutil_socket_t fd, short events, void *context)
{
    struct session *session = context;
    struct sandbox *sandbox = session->sandbox;
    struct timeval period = {.tv_sec = CHECK_PERIOD_SECONDS};

    (void)fd;
    (void)events;
    if (sandbox->operations->usage(sandbox).cpu_us - sandbox->settled.cpu_us > IDLE_CPU_ALLOWANCE_US)
        end(session, "its code kept running between blocks");
    else
        evtimer_add(session->watchdog, &period);
}

void session_rest(struct session *session)
{
    struct timeval soon = {.tv_sec = FIRST_CHECK_SECONDS};

    session->sandbox->listener = &listener;
    session->sandbox->context = session;
    session->sandbox->operations->pause(session->sandbox, true);
    evtimer_add(session->watchdog, &soon);
}

void session_wake(struct session *session)
{
    event_del(session->watchdog);
    session->sandbox->operations->pause(session->sandbox, false);
}

struct session *session_new(struct supervisor *supervisor, int64_t number, struct sandbox *sandbox,
                            size_t memory_bytes)
{
    struct session *session = xmalloc(sizeof(*session));

    *session = (struct session){
        .supervisor = supervisor,
        .number = number,
        .sandbox = sandbox,
        .memory_bytes = memory_bytes,
        .late_output = {{.cap = LATE_OUTPUT_CAP}, {.cap = LATE_OUTPUT_CAP}},
        .watchdog = evtimer_new(supervisor->loop, on_watchdog, session),
    };
    TAILQ_INSERT_TAIL(&supervisor->sessions, session, siblings);
    return session;
}

struct session *session_find(const struct supervisor *supervisor, int64_t number)
{
    struct session *session;

    TAILQ_FOREACH (session, &supervisor->sessions, siblings)
        if (session->number == number)
            break;
    return session;
}

void session_delete(struct session *session)
{
    TAILQ_REMOVE(&session->supervisor->sessions, session, siblings);
    session->sandbox->operations->destroy(session->sandbox);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        buffer_release(&session->late_output[i]);
    event_free(session->watchdog);
    package_tree_release(session->package_tree);
    free(session);
}
