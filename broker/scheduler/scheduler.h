/*
 * The scheduler: core/ decides, and the files beside this one do its I/O. From the top down:
 *
 *   role.c             starts whatever can start; everything else only asks for that with scheduler_wake
 *   intake.c           the links to the front ends: checks each request, and makes a job of it
 *   analyzer_client.c  the link to the analyzer
 *   executor_client.c  the links to the executor and the gateway
 *   dispatch.c         gives a job an event, and sends what its step returns
 *   job_record.c       what the audit role gets of a job
 *   tool_call.c, result_query.c, result_delivery.c, pending_reply.c    what goes to clients
 *   audit_client.c     the link to the audit role
 */
#pragma once

#include "broker/scheduler/audit_client.h"
#include "broker/scheduler/core/core.h"
#include "common/background.h"

/* While more than this of a tenant's is unsent to the front ends, none of its jobs starts. */
#define MAX_BROKER_BACKLOG (64 * MIB)

enum {
    /* How often the store is asked for what another broker may have written. */
    STORE_POLL_US = 250 * US_PER_MS
};

enum drain {
    DRAIN_NONE,
    DRAIN_WAITING,
    DRAIN_DEFERRING, /* pushed jobs no longer start, since they might not have the time to end */
    DRAIN_OVERDUE
};

struct frontend_link {
    struct scheduler *scheduler;
    enum frontend_kind kind;
    struct link *link;
};

struct scheduler {
    struct core core; /* first, for scheduler_of */
    struct role *role;
    struct event_base *loop;
    struct frontend_link frontends[FRONTEND_COUNT]; /* each link is NULL while its peer is down */
    struct link *analyzer;
    struct link *executor;
    struct link *gateway;
    struct link *monitor;
    struct audit_client audit;
    LIST_HEAD(, pending_reply) replies;

    struct timer *wake;
    struct timer *alarm;
    int64_t alarm_at_us; /* 0 while it is off */
    enum drain drain;
    struct timer *drain_timer;
    bool pushes_stopped;
};

struct scheduler *scheduler_of(const struct tenant *tenant);
/* Has whatever can start now started, before the loop sleeps again. */
void scheduler_wake(struct scheduler *scheduler);
void scheduler_wake_at(struct scheduler *scheduler, int64_t at_us);
/*
 * Calls `work`, which goes over `size` bytes, and then `on_done`: at once if that is little, else as
 * background_start does. `on_done` must free `*handle`.
 */
void scheduler_do(const struct tenant *tenant, struct background **handle, size_t size, loop_callback *work,
                  loop_callback *on_done, void *context);
/* As link_send_in_lane, to this host's executor or through the gateway. */
void scheduler_send_to_worker(const struct tenant *tenant, const struct worker *worker, json_t *header,
                              const struct bytes *parts, size_t part_count, struct message *owner);
/* The same, to a front end. */
void scheduler_send_to_frontend(const struct tenant *tenant, enum frontend_kind kind, json_t *header,
                                const struct bytes *parts, size_t part_count, struct message *owner);
/* The bytes for this tenant's clients that wait on the links to the front ends. */
size_t scheduler_count_unsent(const struct tenant *tenant);
