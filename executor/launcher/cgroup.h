/* One sandbox's cgroup, on v1 or v2. */
#pragma once

#include "common/io.h"
#include "executor/launcher/cgroup_tree.h"

struct cgroup;

struct cgroup_limits {
    size_t memory_bytes;
    int64_t processes;
    double cpus;
    bool has_tcp;
};

/* Since the cgroup was made or renewed. A figure that the host does not give is 0. */
struct cgroup_usage {
    int64_t cpu_us;
    int64_t peak_memory_bytes;
    int64_t memory_kills;
    int64_t refused_forks;
};

/* The files that those are read from, which stay open. */
enum cgroup_counter {
    COUNTER_CPU,
    COUNTER_PEAK,
    COUNTER_KILLS,
    COUNTER_FORKS,
    COUNTER_COUNT
};

struct cgroup_counters {
    int fds[COUNTER_COUNT]; /* read-only; -1 for a file that the host lacks */
    bool unified;           /* CPU time is in cgroup v2's form */
};

/* Applies each limit that the tree has a controller for. The tree must outlive the cgroup. */
struct cgroup *cgroup_new(const struct cgroup_tree *tree, const struct cgroup_limits *limits,
                          struct error *err);
/* Makes it as good as new, if it is empty, its last use was light, and the host can reset its counters. */
bool cgroup_renew(struct cgroup *cgroup, const struct cgroup_limits *limits);
/* Removes it if it is empty by now; otherwise that is left to the tree. Accepts NULL. */
void cgroup_delete(struct cgroup *cgroup);

/* Appends files that a process with one thread writes "0" to, to join. */
int cgroup_open_join_files(const struct cgroup *cgroup, struct fd_list *fds, struct error *err);
/* Fails, or kills, when more than that is in use. */
int cgroup_limit_memory(struct cgroup *cgroup, size_t memory_bytes, struct error *err);
/* Lets it have that many processes and threads beyond those in it now. */
int cgroup_allow_processes(struct cgroup *cgroup, int64_t more, struct error *err);
int cgroup_divide_weight(const struct cgroup *cgroup, uint64_t divisor, struct error *err);
/* Whether none of its threads runs, or waits for a processor. False where the host cannot tell. */
bool cgroup_is_asleep(const struct cgroup *cgroup);
/* Appends copies of the counters' descriptors to `fds`. `out` gets their indexes there. */
int cgroup_share_counters(const struct cgroup *cgroup, struct cgroup_counters *out, struct fd_list *fds,
                          struct error *err);

/* These two need no privilege, and serve the executor too. */
struct cgroup_usage cgroup_counters_read(const struct cgroup_counters *counters);
void cgroup_counters_close(struct cgroup_counters *counters);
