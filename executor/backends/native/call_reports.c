#include "executor/backends/native/call_reports.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "executor/backends/seccomp_notify.h"

struct call_reports {
    struct sandbox *sandbox;
    int init_fd;
    int listener_fd;
    struct watch *readable;
    struct timer *pause; /* runs while `readable` is paused for the sake of the pace */
};

static void keep_pace(struct call_reports *reports, int64_t cost_us)
{
    int64_t wait_us =
        seccomp_notify_pace(reports->sandbox, MIN(MAX(cost_us, 0), US_PER_SECOND), clock_monotonic_us());

    if (wait_us == 0)
        return;
    watch_pause(reports->readable, true);
    timer_start(reports->pause, wait_us);
}

static void on_pause_over(void *context)
{
    watch_pause(((struct call_reports *)context)->readable, false);
}

static void on_readable(void *context)
{
    const size_t header_size = offsetof(struct call_report, program);
    struct call_reports *reports = context;
    struct call_report report;
    struct seccomp_notif_resp answer;
    ssize_t size = read(reports->init_fd, &report, sizeof(report));

    if (size < 0 && errno == EAGAIN)
        return;
    /* Init has gone, and the zygote reports the rest. */
    if (size < (ssize_t)header_size) {
        watch_pause(reports->readable, true);
        return;
    }
    keep_pace(reports, report.cost_us);
    if (report.is_withdrawn || !seccomp_notify_judge(reports->sandbox, &report.call, &answer))
        return;
    /* This fails if a signal has interrupted the call, which is then made again or not at all. */
    if (ioctl(reports->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0)
        programs_note(&reports->sandbox->programs, report.call.pid,
                      (struct bytes){report.program, (size_t)size - header_size});
}

struct call_reports *call_reports_new(struct event_base *loop, struct sandbox *sandbox, int init_fd,
                                      int listener_fd)
{
    struct call_reports *reports = xmalloc(sizeof(*reports));

    *reports = (struct call_reports){sandbox, init_fd, listener_fd,
                                     watch_new(loop, init_fd, EV_READ, on_readable, reports),
                                     timer_new(loop, on_pause_over, reports)};
    return reports;
}

void call_reports_delete(struct call_reports *reports)
{
    if (!reports)
        return;
    watch_free(reports->readable);
    timer_free(reports->pause);
    free(reports);
}
