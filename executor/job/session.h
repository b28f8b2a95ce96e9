/* A sandbox that is kept between blocks. While no job has it, its processes are stopped, and watched. */
#pragma once

#include "executor/supervisor.h"

struct session {
    TAILQ_ENTRY(session) siblings;
    struct supervisor *supervisor;
    int64_t number;
    struct sandbox *sandbox;
    size_t memory_bytes; /* as opened; a block may ask for less */
    bool has_run_code;   /* from then on, nothing that its runner says is known to be the runner's */
    int64_t interrupt_count;
    struct buffer late_output[STREAM_COUNT]; /* written after its last block ended, for the next one */
    struct event *watchdog;
    struct package_tree *package_tree; /* its own, or NULL */
};

/* Takes over the sandbox. */
struct session *session_new(struct supervisor *supervisor, int64_t number, struct sandbox *sandbox,
                            size_t memory_bytes);
struct session *session_find(const struct supervisor *supervisor, int64_t number);
/* Destroys the sandbox. */
void session_delete(struct session *session);

/* Takes the sandbox back from a job. */
void session_rest(struct session *session);
/* For a job, which must then set its own listener. */
void session_wake(struct session *session);
