/* What is left of a runtime's sandboxes until their processes have gone. */
#pragma once

#include <sys/queue.h>

#include "common/loop.h"
#include "executor/launcher/cgroup.h"
#include "executor/launcher/subprocess.h"

LIST_HEAD(reaper, exiting_child);

/* Takes over the child and the cgroup, which may be NULL: reaps the one, and then removes the other. */
void reaper_add(struct reaper *reaper, struct event_base *loop, struct subprocess child,
                struct cgroup *cgroup);
/* For when the loop will not run again. */
void reaper_wait(struct reaper *reaper);
