#include "executor/backends/native/call_reports.h"

#include <errno.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "executor/backends/seccomp_notify.h"

/* Starts its line of /proc/net/protocols. The size of one socket follows, and then how many are open. */
#define NETLINK_LABEL "\nNETLINK "
/* Starts /proc/net/sockstat. The count has sockets that are not accepted yet, even after a reset. */
#define SOCKETS_LABEL "sockets: used "

enum {
    /* No cgroup counts the replies that wait on one. Calls that race can add one for each thread. */
    MAX_NETLINK_SOCKETS = 8,
    PROTOCOL_TABLE_BYTES = 16 * 1024,
    SOCKSTAT_LINE_BYTES = 32,
};

struct call_reports {
    struct sandbox *sandbox;
    int init_fd;
    int listener_fd;
    struct socket_counts counts;
    struct watch *readable;
    struct timer *pause;  /* runs while `readable` is paused for the sake of the pace */
    int64_t last_cost_us; /* of the last call, beyond the usual */
};

static void keep_pace(struct call_reports *reports)
{
    int64_t wait_us = seccomp_notify_pace(reports->sandbox, reports->last_cost_us, clock_monotonic_us());

    reports->last_cost_us = 0;
    if (wait_us == 0)
        return;
    watch_pause(reports->readable, true);
    timer_start(reports->pause, wait_us);
}

static void on_pause_over(void *context)
{
    watch_pause(((struct call_reports *)context)->readable, false);
}

static void note_program(struct call_reports *reports, const struct call_report *report, size_t length)
{
    const struct bytes start = {report->program, length};
    int64_t before_us = clock_thread_cpu_us();

    if (report->is_from_job)
        programs_note_from_job(&reports->sandbox->programs, report->call.pid, start);
    else
        programs_note(&reports->sandbox->programs, report->call.pid, start);
    reports->last_cost_us += clock_thread_cpu_us() - before_us;
}

static bool has_room_for_netlink(int protocols_fd)
{
    char table[PROTOCOL_TABLE_BYTES];
    size_t length = 0;

    for (ssize_t count;
         (count = pread(protocols_fd, table + length, sizeof(table) - 1 - length, (off_t)length)) > 0;)
        length += (size_t)count;
    table[length] = '\0';
    char *rest = strstr(table, NETLINK_LABEL);
    return rest && strtol(rest + strlen(NETLINK_LABEL), &rest, DECIMAL) > 0 &&
           strtol(rest, NULL, DECIMAL) < MAX_NETLINK_SOCKETS;
}

static bool has_at_most(int64_t sockets, int sockstat_fd)
{
    char line[SOCKSTAT_LINE_BYTES] = "";

    return pread(sockstat_fd, line, sizeof(line) - 1, 0) > 0 &&
           strncmp(line, SOCKETS_LABEL, strlen(SOCKETS_LABEL)) == 0 &&
           strtoll(line + strlen(SOCKETS_LABEL), NULL, DECIMAL) <= sockets;
}

/* Servers list the interfaces with a routing socket. The arguments are numbers, which cannot change. */
static bool grants_rationed_call(struct call_reports *reports, const struct seccomp_data *call)
{
    bool is_routing = call->nr == SYS_socket && call->args[0] == AF_NETLINK && call->args[2] == NETLINK_ROUTE;
    int64_t max_sockets = seccomp_notify_ration(reports->sandbox, call);

    if (!is_routing && max_sockets < 0)
        return false;
    int64_t before_us = clock_thread_cpu_us();
    bool has_room = is_routing ? has_room_for_netlink(reports->counts.protocols_fd)
                               : has_at_most(max_sockets, reports->counts.sockstat_fd);

    reports->last_cost_us += clock_thread_cpu_us() - before_us;
    return has_room;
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
    keep_pace(reports);
    if (report.is_withdrawn)
        return;
    if (grants_rationed_call(reports, &report.call.data))
        answer = (struct seccomp_notif_resp){.id = report.call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    else if (!seccomp_notify_judge(reports->sandbox, &report.call, &answer))
        return;
    /* This fails if a signal has interrupted the call, which is then made again or not at all. */
    if (ioctl(reports->listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0)
        note_program(reports, &report, (size_t)size - header_size);
}

struct call_reports *call_reports_new(struct event_base *loop, struct sandbox *sandbox, int init_fd,
                                      int listener_fd, struct socket_counts counts)
{
    struct call_reports *reports = xmalloc(sizeof(*reports));

    *reports = (struct call_reports){sandbox,
                                     init_fd,
                                     listener_fd,
                                     counts,
                                     .readable = watch_new(loop, init_fd, EV_READ, on_readable, reports),
                                     .pause = timer_new(loop, on_pause_over, reports)};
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
