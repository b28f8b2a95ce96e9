/*
 * What a back end provides: sandboxes in which the runner is waiting, with a channel to it. Pools, jobs,
 * sessions, files and the decision on how a job ended are shared, and know nothing else about back ends.
 */
#pragma once

#include "common/loop.h"
#include "config/settings.h"
#include "executor/launcher/cgroup.h"
#include "executor/sandbox/denials.h"
#include "executor/sandbox/job_limits.h"
#include "protocol/executor_messages.h"
#include "protocol/link.h"

/* The violation of a job that breaks the rules of its channel. */
#define FORGERY "wrote to lockgate's own descriptor"

enum {
    MAX_MISSING_PROTECTIONS = 16
};

/* The names, which are constants, of the protections that a sandbox lacks. */
struct missing_protections {
    const char *names[MAX_MISSING_PROTECTIONS];
    size_t count;
};

void missing_add(struct missing_protections *missing, const char *name);
/* Adds each controller that the tree lacks. */
void missing_add_controllers(struct missing_protections *missing, const struct cgroup_tree *tree);

/*
 * Calls to a sandbox's present owner: a pool, a job or an idle session. They come only from the event loop,
 * or from inside `drain`. The owner may destroy the sandbox in any that comes from the loop.
 */
struct sandbox_listener {
    /* From the runner, so untrusted once a job has begun. Borrowed. The first is "ready". */
    void (*on_message)(void *context, struct message *message);
    void (*on_output)(void *context, enum stream stream, struct bytes bytes);
    /* The job's main process is gone. `status` is as from wait. */
    void (*on_exit)(void *context, int status);
    /* The job did something that it may not survive. */
    void (*on_violation)(void *context, const char *what);
    /* The sandbox is unusable through no fault of the job's. */
    void (*on_failure)(void *context, const struct error *why);
};

/* Makes one of those calls, unless the owner has left it NULL. */
#define SANDBOX_TELL(sandbox, call, ...) \
    ((sandbox)->listener->call ? (sandbox)->listener->call((sandbox)->context, __VA_ARGS__) : (void)0)

struct sandbox;

struct sandbox_operations {
    /* To the runner; as link_send. */
    void (*send)(struct sandbox *sandbox, json_t *header, const struct bytes *parts, size_t part_count);
    /* Delivers the output written so far. Never blocks; the listener must not destroy the sandbox in it. */
    void (*drain)(struct sandbox *sandbox);
    /* Signals the runner to end the block. */
    void (*interrupt)(struct sandbox *sandbox);
    /* Stops or continues every process. A hostile job may wake itself, so owners watch its CPU time. */
    void (*pause)(struct sandbox *sandbox, bool paused);
    /* Fails if the limit cannot be applied. Sets *by_runner if the runner has to apply it as an rlimit. */
    int (*limit_memory)(struct sandbox *sandbox, size_t bytes, bool *by_runner, struct error *err);
    /* Measured from outside, since the sandbox was made. */
    struct cgroup_usage (*usage)(struct sandbox *sandbox);
    /* Kills it all. No listener is called afterwards, and the pointer is no longer valid. */
    void (*destroy)(struct sandbox *sandbox);
};

/* The first member of each back end's own structure. */
struct sandbox {
    const struct sandbox_operations *operations;
    const struct sandbox_listener *listener; /* set by each new owner before the loop runs again */
    void *context;
    enum backend_kind backend;
    struct missing_protections missing;
    struct denials denials;      /* emptied by its owners, so that each job reports its own */
    unsigned refusal_count;      /* of system calls, in this block */
    struct cgroup_usage settled; /* usage up to now that is no job's; kept by its owners */
    const int *proxy_port;       /* the socket that listens inside it, for executor/egress/; NULL for none */
};

struct template_spec {
    struct event_base *loop;
    const struct cgroup_tree *cgroups;
    const struct profile *profile;
    struct texts preload; /* module names */
    const char *packages; /* a folder to show at SANDBOX_PACKAGES_DIR, or NULL */
};

/* Makes sandboxes for one tenant and profile. Each back end has a structure of its own for it. */
struct sandbox_template;

struct backend {
    /* A quick look at whether the profile can run here at all; the error says what to install or change. */
    int (*check)(const struct backend *backend, const struct profile *profile, struct error *err);
    /* Of `spec`, only the loop and the cgroups need outlive the call. */
    struct sandbox_template *(*template_new)(const struct backend *backend, const struct template_spec *spec,
                                             struct error *err);
    /* Its sandboxes live on. Once the last of them is destroyed too, nothing of it is left on the host. */
    void (*template_delete)(struct sandbox_template *template);
    /* Starts one. Its runner says "ready", or the listener hears of a failure. */
    struct sandbox *(*sandbox_new)(struct sandbox_template *template, struct error *err);
};
