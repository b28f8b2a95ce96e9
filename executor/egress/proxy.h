/*
 * The `proxy` role: one job's or workspace's only way out. The executor has the launcher start it at the
 * first connection, and kill it when that job or workspace ends. It parses what the job, DNS and servers
 * send, so it has no files, no capabilities and no way to make any socket but TCP. The launcher gives it
 * its policy on its stdin; the executor, a `journal`, and then a `listener` or a tunnel's pipes, `from_job`
 * and `to_job`.
 */
#pragma once

#include <sys/socket.h>

#include "common/loop.h"
#include "config/upstream_proxy.h"
#include "executor/egress/journal.h"
#include "executor/egress/resolver.h"
#include "protocol/role.h"

/* One direction's bytes, over all connections since the journal's last report. */
struct allowance {
    uint64_t left;
    bool exceeded;
};

struct proxy {
    struct role *role;
    struct event_base *loop;
    struct resolver *resolver;
    struct proxy_policy policy;
    json_t *source;              /* which that borrows from */
    struct arena memory;         /* for its lists */
    struct destination upstream; /* the upstream proxy; its port is 0 if there is none */
    uint32_t logged_outcomes;    /* a bit for each that the operator has been told of */
    struct journal journal;
    int listener_fd;
    struct watch *listener; /* NULL with a tunnel */
    int from_job_fd;
    size_t open_count;
    int64_t connections_left;
    struct allowance upload;
    struct allowance download;
};

extern const struct role_type proxy_role;

/* Gives up all that a running proxy does not need. */
int proxy_confine(struct error *err);
