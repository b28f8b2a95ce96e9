/* What the supervisor tells the monitor about itself and the roles. */
#pragma once

#include "service/child.h"

struct report {
    int64_t started_us; /* since the epoch */
    int64_t reloads;
    int64_t failed_reloads;
    struct link *link;
    json_t *last_sent;
};

/* Takes over `fd`, a socket to a new monitor, or -1. */
void report_attach(struct report *report, struct event_base *loop, int fd);
/* Sends nothing unless something has changed. */
void report_send(struct report *report, const char *phase, const json_t *settings,
                 const struct child children[ROLE_COUNT]);
void report_release(struct report *report);
