/*
 * The executor's end of a workspace. Its sandbox runs a supervisor (guest/runner/lockgate_runner/workspace/),
 * which works on several requests at once and sends their output in messages.
 *
 * Each job sees a `struct sandbox` of its own, a view, so that it need not know of the others. The main view
 * stands for the sandbox: it passes from job to session and back as any sandbox does, and hears of its end. A
 * side view serves a job that only controls processes, or that finds the main view in use. It goes silent if
 * the sandbox ends, and loses its `handle`. But while the main view is idle, a working one hears of the end.
 */
#pragma once

#include "executor/backends/backend.h"

/* What a view's job does. CPU time and the record go to the views with the highest use at the time. */
enum view_use {
    VIEW_IDLE, /* it has no job, or one that only controls processes. Such a side view measures nothing. */
    VIEW_OPERATION,
    VIEW_BLOCK,
};

/* Takes over the sandbox, and opens its network for as long as it lives. Returns the main view, in use. */
struct sandbox *workspace_new(struct event_base *loop, struct launcher_client *launcher,
                              struct sandbox *sandbox, const char *profile);
/* The main view if that is idle and `use` is not. Otherwise a new side view, which its job destroys. */
struct sandbox *workspace_take_view(struct sandbox *main_view, enum view_use use);
void workspace_return_main_view(struct sandbox *main_view);
bool workspace_main_view_is_idle(const struct sandbox *main_view);
/* Whether every view is. */
bool workspace_is_idle(const struct sandbox *main_view);

/*
 * Moves the programs and connections since the last call to the result, and the denials to the view's.
 * Returns the proxy's CPU time in that while, in microseconds. A view leaves all this to one with a higher
 * use, unless `is_last` says that the sandbox is about to end.
 */
int64_t workspace_take_record(struct sandbox *view, struct result *result, bool is_last);
bool workspace_has_record(const struct sandbox *main_view);

/* Stops every process, as soon as the side views' jobs, which are interrupted, have ended; or continues them.
 */
void workspace_suspend(struct sandbox *main_view, bool suspended);
/* Whether they have been stopped by now. */
bool workspace_is_suspended(const struct sandbox *main_view);
