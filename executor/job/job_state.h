/* What the files that look after a running job share. */
#pragma once

#include <sys/param.h>

#include "executor/job/activity.h"
#include "executor/job/session_sandbox.h"
#include "executor/job/termination.h"
#include "executor/sandbox/capture.h"
#include "executor/sandbox/tool_calls.h"

struct running_job {
    TAILQ_ENTRY(running_job) siblings;
    struct executor *executor;
    struct message *message;
    const struct job_message *order; /* parsed from it */
    int64_t arrival_us;
    struct job_limits limits;
    struct result *result;
    struct pool_request sandbox_request;
    int attempts;
    struct package_request package_request;
    struct package_tree *package_tree;

    struct sandbox *sandbox;
    struct session_sandbox *session;
    bool is_beside; /* it has a workspace's side view or a waiting view, and so no `session` */
    bool has_waiting_view;
    bool reserves_session; /* it counts among its tenant's `sessions`, and has none yet */
    struct egress *egress;
    int64_t start_us;
    bool may_reject; /* until the runner says that the code has started */
    enum intervention intervention;
    struct timer *deadline;
    struct timer *watch;
    struct timer *stream_timer; /* NULL unless output is streamed */
    struct capture outputs[STREAM_COUNT];
    struct tool_calls tool_calls;
    struct tool_check *tool_check;
    int64_t awaited_call; /* the tool call that has no answer yet, or 0 */

    /* job_activity.c's */
    struct tenant_load *load;
    struct timer *sampling;
    struct activity activity;

    /* job_end.c's */
    struct background *background; /* while it is set, the job has ended, and a thread works on its result */
    bool awaits_check;             /* it has ended, and its result waits for `tool_check` */
    bool ends_session;
    bool has_replied;
    bool has_large_reply;
    bool is_measured; /* nothing more is added to its result */
    int64_t end_us;
    struct message *done;
    const struct runner_reply *reply;
    struct denials denials;
    struct missing_protections missing;
    struct message *encoded; /* the parts of a large result */
    json_t *written;         /* and its JSON, unless that is one of them */
};

static inline bool job_has_ended(const struct running_job *job)
{
    return job->background || job->awaits_check;
}

/* Such a job holds no slot, measures nothing and cannot end its session. */
static inline bool job_only_controls_processes(const struct running_job *job)
{
    return job->is_beside && operation_is_process_control(job->order->op);
}

static inline void job_tell_scheduler(const struct running_job *job, json_t *header,
                                      const struct bytes *parts, size_t part_count, struct message *owner)
{
    link_send_in_lane(job->executor->scheduler, job->order->tenant, header, parts, part_count, owner);
}

/* What the job has used of its sandbox so far. `now` is the sandbox's whole usage. */
static inline struct cgroup_usage job_usage(const struct running_job *job, struct cgroup_usage now)
{
    struct cgroup_usage before = job->sandbox->settled;

    now.cpu_us = MAX(now.cpu_us - before.cpu_us, 0);
    now.memory_kills -= before.memory_kills;
    now.refused_forks -= before.refused_forks;
    return now;
}
