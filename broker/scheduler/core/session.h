/*
 * A session: whose it is, where its sandbox is, and how long it may live. The gate has one memory of it,
 * which all of its contexts share and which only grows, so nothing in one of them makes the gate forget
 * another's names.
 */
#pragma once

#include "broker/scheduler/core/gate_context.h"
#include "broker/scheduler/core/session_order.h"
#include "broker/scheduler/core/tenant.h"
#include "broker/scheduler/core/workers.h"
#include "protocol/token.h"

enum session_phase {
    SESSION_OPENING,
    SESSION_OPEN,
    SESSION_ENDING, /* its sandbox and its jobs have yet to be stopped; see session_retire */
    SESSION_ENDED,
};

struct session {
    TAILQ_ENTRY(session) next;
    char id[TOKEN_SIZE];
    int64_t number;
    struct tenant *tenant;
    char *user;
    struct account *account; /* until it ends */
    enum session_phase phase;
    struct request opened; /* always with `profile` and `network`, and never with `env` */
    struct arena memory;   /* what that points to */
    struct gate_context context;
    struct worker *worker; /* NULL until its `open` runs */
    struct session_order order;
    bool is_workspace;
    bool shares_interpreter; /* it is no workspace, and has been sent a block with a `context` */
    bool owes_report;        /* its executor has yet to send a workspace's last one */
    bool close_asked;
    char *end_reason; /* continues "The session has ended: " */
    int64_t opened_us;
    int64_t expires_us;
    int64_t idle_us;
    int64_t deadline_us; /* when it expires or has been idle too long, whichever comes first */

    /* Kept by dispatch.c. */
    struct timer *timer;
    int64_t timer_at_us;
};
TAILQ_HEAD(session_list, session);

struct sessions {
    struct table by_id;
    struct session_list live;
    struct session_list reporting; /* those that have ended, and owe a report */
    struct session_list ended;     /* the latest, only to tell their users why */
    size_t ended_count;
};

/* For a job with op `open`, which must enter it at once. */
struct session *session_new(struct tenant *tenant, struct account *account, const struct request *request,
                            const struct profile *profile);
/* The open session that a request names, if it is that tenant's and user's. Else NULL, and a new refusal. */
struct session *session_find(const struct tenant *tenant, const struct request *request,
                             struct result **refusal);
/* The one with this number that is live or owes a report, if it is on that worker; else NULL. */
struct session *session_on_worker(const struct sessions *sessions, const struct worker *worker,
                                  int64_t number);
/* A new result for a job whose session is not there. `reason` may be NULL. */
struct result *session_refuse(const char *id, const char *reason);
void sessions_release(struct sessions *sessions);

/* The sandbox is there: starts the clocks. */
void session_open(struct session *session, int64_t now_us);
/* Each span is in seconds, and 0 leaves it as it is. */
void session_renew(struct session *session, double idle_timeout, double lifetime, int64_t now_us);
/* With a NULL `place`, only the idle clock starts again. */
void session_enter(struct session *session, struct session_place *place, const struct request *request,
                   int64_t now_us);
/* Accepts a place that is in no session. A session that has not opened ends when its `open` leaves. */
void session_leave(struct session_place *place, int64_t now_us);
void session_end(struct session *session, const char *reason);
/* As session_end, because its deadline has come. */
void session_expire(struct session *session);
/* Follows session_end. Moves the places that were left to `orphans`. The session may be gone on return. */
void session_retire(struct session *session, struct session_places *orphans);
/* The last report has come, or never will. */
void session_stop_awaiting_report(struct session *session);
