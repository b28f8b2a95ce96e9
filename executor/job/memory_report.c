#include "executor/job/memory_report.h"

#include <stdlib.h>

enum {
    BUSY_PERIOD_US = 25 * US_PER_MS,
    QUIET_PERIOD_US = US_PER_SECOND,
    /* A change is worth a message once it is 1/N of what is left. */
    NOTABLE_SHARE = 64,
};

struct memory_report {
    struct executor *executor;
    struct host_memory *host;
    struct memory_message sent;
    struct timer *timer;
    bool is_busy; /* the timer is on its short period */
};

/* The scheduler may be holding jobs back, and then no job comes to wake this. */
static bool is_short(const struct memory_report *report)
{
    FOR_EACH (profile, report->executor->settings->profiles)
        if (report->sent.available_mib < profile->limits.memory_mib)
            return report->sent.total_mib > 0;
    return false;
}

static void refresh(struct memory_report *report, bool always)
{
    struct executor *executor = report->executor;
    struct memory_message now = host_memory_read(report->host);
    bool was_busy = report->is_busy;

    if (now.total_mib > 0 &&
        (always || now.total_mib != report->sent.total_mib ||
         llabs(now.available_mib - report->sent.available_mib) * NOTABLE_SHARE > now.available_mib)) {
        report->sent = now;
        link_send(executor->scheduler, message_header(&memory_message, &now), NULL, 0);
    }
    report->is_busy = !TAILQ_EMPTY(&executor->jobs);
    if (report->is_busy)
        timer_start(report->timer, BUSY_PERIOD_US);
    else if (was_busy || !TAILQ_EMPTY(&executor->sessions) || is_short(report))
        timer_start(report->timer, QUIET_PERIOD_US);
}

static void on_timer(void *context)
{
    refresh(context, false);
}

void memory_report_send(struct memory_report *report)
{
    refresh(report, true);
}

void memory_report_wake(struct memory_report *report)
{
    if (!report->is_busy)
        timer_start(report->timer, BUSY_PERIOD_US);
    report->is_busy = true;
}

struct memory_report *memory_report_new(struct executor *executor, struct host_memory *host)
{
    struct memory_report *report = xmalloc(sizeof(*report));

    *report = (struct memory_report){executor, host, .timer = timer_new(executor->loop, on_timer, report)};
    return report;
}

void memory_report_delete(struct memory_report *report)
{
    host_memory_close(report->host);
    timer_free(report->timer);
    free(report);
}
