/* Turns a fresh fork of the zygote into a sandbox. It has seen no job data yet, so all this is trusted. */
#pragma once

#include "common/io.h"
#include "executor/guest/jail/spec.h"

/*
 * `fds` is indexed by enum spawn_fd. Tells the executor "jailed" or "failed" on the channel. Returns only on
 * success, with nothing open but stdin, stdout, stderr and JOB_CHANNEL_FD, and in a workspace
 * JOB_OOM_SCORE_FD.
 */
void jail_enter(const struct zygote_setup *setup, const struct job_filters *filters,
                const struct spawn_request *request, const struct fd_list *fds);
