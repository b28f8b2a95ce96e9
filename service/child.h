/* One role's process, as its supervisor sees it. The role is trusted no further than its control messages. */
#pragma once

#include "config/settings.h"
#include "protocol/link.h"
#include "service/socket_files.h"

enum pipeline_kind {
    PIPELINE_SERVICE = 1 << 0,
    PIPELINE_PRIVATE = 1 << 1, /* for one client: a socket of its own, and an end when stdin closes */
    PIPELINE_WORKER = 1 << 2,
};

/* In the order that they take new settings: the likeliest to refuse first, the one that uses them last. */
enum role_index {
    ROLE_BROKER,
    ROLE_HTTP,
    ROLE_GATEWAY,
    ROLE_MONITOR,
    ROLE_AUDIT,
    ROLE_LAUNCHER,
    ROLE_EXECUTOR,
    ROLE_ANALYZER,
    ROLE_SCHEDULER,
    ROLE_UPLINK,
    ROLE_COUNT
};

struct child {
    enum role_index role;
    bool wanted; /* by this kind of pipeline */
    struct event_base *loop;
    /* For every message but `pong`. The message is borrowed. */
    void (*on_message)(void *context, struct child *child, struct message *message);
    void *context;
    const struct socket_files *socket_files; /* for the broker; else NULL */

    pid_t pid; /* 0 while there is no process */
    struct link *control;
    struct settings *settings; /* what it was last told to run with; NULL before the first `configure` */
    bool ready;
    bool reloading;
    unsigned silent_ticks;
    int64_t started_us;
    int64_t back_off_us;
    int64_t restarts;
    struct error failure; /* why it ended, if that is known */
};

bool role_belongs_to(enum role_index role, enum pipeline_kind kind);
/* The part of `settings` that the role is given. The caller owns it. */
json_t *role_share(enum role_index role, const struct settings *settings);
/* Those of this process's variables that reach the role, and those that match `more`, which may be NULL. */
const char **role_environment(enum role_index role, const char *const *more, struct arena *memory);
const char *child_name(const struct child *child);

int child_start(struct child *child, const char *executable, struct error *err);
/* Sends the role its share of `settings`, and keeps a reference. */
void child_configure(struct child *child, struct settings *settings);
/* Joins the two roles with a socket pair of that type, if both are running. */
void child_join(struct child *first, struct child *second, int type);
/*
 * Gives the role one end of a new socket pair, and returns the other. On failure it returns -1 and kills the
 * role, whose restart tries again.
 */
int child_connect(struct child *child, const char *peer, int type);
void child_send(struct child *child, const char *type);
void child_kill(struct child *child);

enum {
    CHILD_TICKS_PER_TIMEOUT = 5
};
/* Pings the role, and kills it once it has been silent for a whole timeout. */
void child_tick(struct child *child);

/* The process has been reaped: clears up, and fills `failure`. Returns how long to wait before a restart. */
int64_t child_ended(struct child *child, int wait_status);
