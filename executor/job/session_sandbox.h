/*
 * A sandbox that is kept between blocks. While no job has it, its processes are stopped, and watched. Those
 * of a workspace go on instead: see lasting_work.h.
 */
#pragma once

#include "executor/job/lasting_work.h"
#include "executor/job/waiting_view.h"

struct session_sandbox {
    TAILQ_ENTRY(session_sandbox) siblings;
    struct executor *executor;
    int64_t number;
    char *tenant;
    struct sandbox *sandbox;
    size_t memory_bytes; /* as opened; a block may ask for less */
    int64_t
        code_count; /* of the jobs that ran code. From the first on, what its runner says may be forged. */
    bool closed;
    bool is_closing;                   /* and waits for its last output */
    struct lasting_work *lasting_work; /* NULL unless it is a workspace */
    /* These three are for one that is no workspace. */
    bool has_job;
    enum operation job_op;
    struct waiting_view *waiting; /* of a second job; or NULL */
    int64_t interrupt_count;
    struct buffer late_output[STREAM_COUNT]; /* written after its last block ended, for the next one */
    struct timer *watchdog;
    struct package_tree *package_tree; /* its own, or NULL */
};

/* Takes over the sandbox, and one of its tenant's `sessions`. `order` is its `open`, and is not kept. */
struct session_sandbox *session_sandbox_new(struct executor *executor, const struct job_message *order,
                                            struct sandbox *sandbox);
struct session_sandbox *session_sandbox_find(const struct executor *executor, int64_t number);
/* Destroys the sandbox. */
void session_sandbox_delete(struct session_sandbox *session);
void session_sandbox_delete_all(struct executor *executor);
/* The same for an idle one, but in turn: hundreds that end at once would hold up every job. */
void session_sandbox_close(struct session_sandbox *session);
/* Takes the next turn. It is the callback of the executor's `closing`. */
void session_sandbox_delete_closed(void *context);

/* Takes the sandbox back from a job. */
void session_sandbox_pause(struct session_sandbox *session);
/* Returns the sandbox, or a workspace's side view, for a job that must then set its own listener. */
struct sandbox *session_sandbox_resume(struct session_sandbox *session, enum operation op);
