/* The seccomp policy for jobs, compiled once and loaded by each sandbox. */
#pragma once

#include <sys/types.h>

#include "executor/guest/jail/spec.h"

struct filter_options {
    /* Refusals go to a listener, to be named and then denied. Otherwise the kernel answers by itself. */
    bool notify;
    bool tcp; /* for a sandbox whose namespace holds a proxy's port, and nothing else */
    /* For a relay: also allows taking refusals from a listener, and answering them. */
    bool listens;
    /* For a relay that has a tunnel, and never for a job: also SO_LINGER, by which it resets a connection. */
    bool resets_connections;
    /* What ordinary programs need, and the loopback. With `notify`, each execve goes to the listener too. */
    bool workspace;
    /* A workspace may then have shared memory that no file system's size or rlimit counts. */
    bool has_memory_cgroup;
    /*
     * A workspace's connect, and its UDP and routing sockets, go to the listener, which rations them. Its
     * receive buffers keep their size. Otherwise it has no routing sockets.
     */
    bool rations_sockets;
    /* The sandbox's kernel is limited as a whole, so a workspace's routing sockets need no ration. */
    bool has_own_kernel;
};

int filter_build_job(const struct filter_options *options, struct filter_program *out, struct error *err);
/* To stack on a workspace's filter: kill() fails for the supervisor, for its group and for "everybody". */
int filter_build_kill_guard(pid_t supervisor, struct filter_program *out, struct error *err);
/* `takes_calls` is as in struct init_setup. */
int filter_build_init(bool takes_calls, struct filter_program *out, struct error *err);

/* Whether a refused call ends the job: no ordinary program makes it, even to see if it is there. */
bool filter_is_fatal(const char *syscall_name);
