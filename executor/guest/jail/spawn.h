/* The zygote's loop: makes a sandbox for each request of the launcher's, and reports how each one ends. */
#pragma once

#include "common/error.h"

/* The interpreter's fork hooks. */
struct fork_hooks {
    void (*before)(void);
    void (*in_parent)(void);
    /* Makes forks cheaper. It comes only before the second, since `lockgate run` needs just one. */
    bool (*tune)(void *context);
    void *context;
};

/*
 * Returns 0 in each new job process, jailed; the caller runs the interpreter's hook for a child. In the
 * zygote it returns only on failure, and exits when the launcher closes the socket.
 */
int spawn_serve(const struct fork_hooks *hooks, struct error *err);
