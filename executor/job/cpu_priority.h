/*
 * Tells the pools how to behave, from the jobs that are running. The scheduler has a backlog's jobs step back
 * while another tenant is quiet. Then the roles, which that tenant's next job must pass, get the processor
 * first. And since a backlog never leaves the executor idle, the time in which only its jobs run serves as
 * idle time, in which the other tenants' pools get ready.
 */
#pragma once

#include <sys/queue.h>

#include "common/base.h"

struct supervisor;

/* One job's part in it. */
struct pace {
    TAILQ_ENTRY(pace) siblings;
    int64_t since_us;
    bool steps_back;
};

void pace_enter(struct supervisor *supervisor, struct pace *pace, bool steps_back);
void pace_leave(struct supervisor *supervisor, struct pace *pace);
