/* A workspace's notifications from seccomp, as its init passes them on: records, answers and paces them. */
#pragma once

#include "common/loop.h"
#include "executor/backends/backend.h"

/* Files of the workspace's /proc/net. */
struct socket_counts {
    int protocols_fd;
    int sockstat_fd;
};

/* The sandbox and the descriptors stay the caller's, and must outlive it. */
struct call_reports *call_reports_new(struct event_base *loop, struct sandbox *sandbox, int init_fd,
                                      int listener_fd, struct socket_counts counts);
/* Accepts NULL, and is safe in a call to the sandbox's listener. */
void call_reports_delete(struct call_reports *reports);
