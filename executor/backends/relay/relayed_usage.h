/* What a relayed sandbox has used: its cgroup's counts on the host, and what its relay reports from inside.
 */
#pragma once

#include "executor/backends/relay/relayed.h"

/* Start one with the first two members, which must outlive it. */
struct relayed_usage {
    const struct relayed_template *template;
    const struct cgroup_counters *counters;
    struct cgroup_usage reported;
    int64_t pause_time_us; /* 0 unless paused */
    int64_t cpu_at_pause_us;
    int64_t idle_cpu_us;
};

/* The header of the relay's "usage" message, which is hostile. */
void relayed_usage_take_report(struct relayed_usage *meter, const json_t *header);
void relayed_usage_set_paused(struct relayed_usage *meter, bool paused);
struct cgroup_usage relayed_usage_read(const struct relayed_usage *meter);
