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
    /* If the zygote dies, each child hears ZYGOTE_SANDBOX_GONE with a `failure`. */
    void (*on_report)(struct zygote_child *child, const struct zygote_report *report,
                      const struct error *failure);
};

struct zygote {
    struct event_base *loop;
    struct launcher_client *launcher;
    struct template_facts facts;
    bool has_proxy;
    bool is_workspace;
    struct job_limits limits;
    struct missing_protections missing;
    struct init_setup init_setup;
    struct resource_cache cache;

    uint32_t handle; /* the launcher's; 0 once it is dead */
    int socket_fd;
    int log_fd;
    struct watch *readable;
    struct watch *log_readable;
    struct buffer log;
    struct error failure;
    TAILQ_HEAD(, zygote_child) children;
    bool retired;
    LIST_ENTRY(zygote) ending_siblings;
    struct timer *ending; /* set once it has been told to exit */
    bool reporting;       /* a child's callback is running, so it must not be freed yet */
};

struct sandbox_template *zygote_new(const struct template_spec *spec, struct error *err);
/* It ends as soon as every sandbox is gone or abandoned, and is freed a moment later. */
void zygote_retire(struct sandbox_template *template);
/* Cuts that moment short for all, for an executor that stops. */
void zygote_free_ending(struct launcher_client *launcher);

/* Takes over the network namespace in `resources`, if any. `fds` gets those of enum native_fd. */
int zygote_spawn(struct zygote *zygote, struct zygote_child *child, struct sandbox_resources *resources,
                 struct fd_list *fds, struct error *err);
/* The child is dying and nobody waits for it. It may hear ZYGOTE_SANDBOX_GONE before this returns. */
void zygote_abandon(struct zygote_child *child);
