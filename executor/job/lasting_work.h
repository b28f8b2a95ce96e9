/*
 * What goes on in a workspace session between its jobs. Its CPU time is reported to the scheduler, which
 * charges it, and what no result has told by the session's end goes to the audit log.
 */
#pragma once

#include "executor/job/executor.h"

struct lasting_work;

struct lasting_work_plan {
    struct executor *executor;
    int64_t session;
    const char *tenant; /* these two must outlive it */
    struct sandbox *main_view;
    struct job_limits limits;
    /* The session must end now, and delete this. */
    void (*on_end)(void *context, const char *reason);
    void *context;
};

/* A job has the main view at first. */
struct lasting_work *lasting_work_new(const struct lasting_work_plan *plan);
/* Sends the last report. Call it before the sandbox is destroyed. Accepts NULL. */
void lasting_work_delete(struct lasting_work *work);

/* Before each job. Returns its view: the main one, or a side view that it must destroy. */
struct sandbox *lasting_work_begin_job(struct lasting_work *work, enum operation op);
/* The main view's job has ended. */
void lasting_work_end_job(struct lasting_work *work);
/* Stops its processes for that long, or until the next job. It ends if they run all the same. */
void lasting_work_suspend(struct lasting_work *work, double seconds);
/* The sandbox is about to be destroyed for this, which continues "its code". The last report says so. */
void lasting_work_note_violation(struct lasting_work *work, const char *what);
/* Asks for the output that no `wait` has taken. If it returns true, `on_end` follows shortly. */
bool lasting_work_ask_for_output(struct lasting_work *work);
