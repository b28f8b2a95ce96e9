/* The executor's side of one zygote, which is the native back end's template. */
#pragma once

#include <sys/queue.h>

#include "executor/backends/backend.h"
#include "executor/backends/native/resource_cache.h"
#include "executor/guest/jail/spec.h"

/* One sandbox's place in its zygote, from the request until ZYGOTE_SANDBOX_GONE. */
struct zygote_child {
    TAILQ_ENTRY(zygote_child) siblings;
    struct zygote *zygote;
    uint64_t serial;
    bool abandoned;
    struct fd_list fds; /* by enum spawn_fd; the zygote takes them over */
    uint32_t uid;
    bool borrows_network;
    /* If the zygote dies, each child hears ZYGOTE_SANDBOX_GONE with a `failure`. */
    void (*on_report)(struct zygote_child *child, const struct zygote_report *report,
                      const struct error *failure);
};

struct zygote {
    struct event_base *loop;
    const struct cgroup_tree *cgroups;
    struct job_limits limits;
    struct missing_protections missing;
    struct spawn_request request;
    struct init_setup init_setup;
    struct resource_cache cache;

    pid_t pid; /* 0 once it is dead */
    int socket_fd;
    int log_fd;
    struct watch *readable;
    struct watch *writable; /* only while a request has to wait */
    struct watch *log_readable;
    struct buffer log;
    struct error failure;
    TAILQ_HEAD(, zygote_child) children;
    struct zygote_child *first_unsent;
    uint64_t last_serial;
    bool retired;
    bool reporting; /* a child's callback is running, so it must not be freed yet */
};

struct sandbox_template *zygote_new(const struct backend *backend, const struct template_spec *spec,
                                    struct error *err);
/* It ends, and is freed, as soon as every sandbox is gone or abandoned. */
void zygote_retire(struct sandbox_template *template);

/* A uid in the zygote's namespace for the next sandbox. */
uint32_t zygote_pick_uid(const struct zygote *zygote);
int zygote_spawn(struct zygote *zygote, struct zygote_child *child, struct error *err);
/* The child is dying and nobody waits for it. It may hear ZYGOTE_SANDBOX_GONE before this returns. */
void zygote_abandon(struct zygote_child *child);
