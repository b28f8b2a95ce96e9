/*
 * The executor's end of a workspace. Its sandbox runs a supervisor (guest/runner/lockgate_runner/workspace/),
 * which works on several requests at once and sends their output in messages.
 *
 * Each job sees a `struct sandbox` of its own, a view, so that it need not know of the others. The main view
 * stands for the sandbox: it passes from job to session and back as any sandbox does, and hears of its end. A
 * side view serves one job that runs beside those. It measures nothing, and goes silent if the sandbox ends.
 */
#pragma once

#include "executor/backends/backend.h"

/* Takes over the sandbox, and opens its network for as long as it lives. Returns the main view. */
struct sandbox *workspace_new(struct event_base *loop, struct launcher_client *launcher,
                              struct sandbox *sandbox, const char *profile);
struct sandbox *workspace_open_side_view(struct sandbox *main_view);

/* Says whether a job has the main view. While one has, it alone takes the record. */
void workspace_set_busy(struct sandbox *main_view, bool busy);
/*
 * Moves the programs and connections since the last call to the result, and the denials to the view's.
 * Returns the proxy's CPU time in that while, in microseconds.
 */
int64_t workspace_take_record(struct sandbox *view, struct result *result);
bool workspace_has_record(const struct sandbox *main_view);

/* Stops every process, as soon as the side views' jobs, which are interrupted, have ended; or continues them.
 */
void workspace_suspend(struct sandbox *main_view, bool suspended);
/* Whether they have been stopped by now. */
bool workspace_is_suspended(const struct sandbox *main_view);
