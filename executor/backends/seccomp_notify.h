/*
 * Answers the system calls that a job's seccomp filter did not allow, and adds them to its denials. The
 * answer is always no. A fatal call, or one too many, is a violation, and the sandbox's listener may then
 * destroy it. A workspace differs in two ways: its execve and execveat come here too, and go ahead; and no
 * number of calls is too many, since they are paced.
 */
#pragma once

#include <linux/seccomp.h>

#include "executor/backends/backend.h"

/* Takes one call from the filter's descriptor. Never blocks. False once no process uses the filter. */
bool seccomp_notify_answer(struct sandbox *sandbox, int notify_fd);
/* For a call that a relay has taken. True if the relay is to give `answer`; false after a violation. */
bool seccomp_notify_judge(struct sandbox *sandbox, const struct seccomp_notif *call,
                          struct seccomp_notif_resp *answer);
/*
 * Linux charges nobody for a connection until it is accepted, or for the copies of packets that sendmsg can
 * ask for, and cgroup v1 refuses no accept. All of that is within some socket's receive buffer. So a
 * workspace may connect only while its network namespace has at most this many sockets. A connection that is
 * still being made has one already, so only calls that race can add more.
 */
int64_t seccomp_notify_max_sockets(size_t memory_bytes);
/* The same bound for one call: lower for a new UDP socket, and negative for a call that is not rationed so.
 */
int64_t seccomp_notify_ration(const struct sandbox *sandbox, const struct seccomp_data *call);
/*
 * Charges a workspace for one call, which cost the executor `cost_us` beyond the usual.
 * Returns how long to wait before taking its next call: 0 unless they come in a flood.
 */
int64_t seccomp_notify_pace(struct sandbox *sandbox, int64_t cost_us, int64_t now_us);
