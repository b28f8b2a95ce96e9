/*
 * What a back end provides: sandboxes in which the runner is waiting, with a channel to it. Pools, jobs,
 * sessions, files and the decision on how a job ended are shared, and know nothing else about back ends.
 */
#pragma once

#include "executor/backends/framing.h"
#include "executor/backends/launcher_client.h"
#include "executor/sandbox/denials.h"
#include "executor/sandbox/job_limits.h"
#include "executor/sandbox/programs.h"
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
/* Adds each controller that those sandboxes lack. */
void missing_add_controllers(struct missing_protections *missing, const struct template_facts *facts);

/*
 * Calls to a sandbox's present owner: a pool, a job or an idle session. They come only from the event loop,
 * or from inside `drain`. The owner may destroy the sandbox in any that comes from the loop.
 */
struct sandbox_listener {
    /* From the runner, so untrusted once a job has begun. Borrowed, and as from frame_read. The first is
     * "ready". */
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
    /* To the runner; as frame_write. */
    void (*send)(struct sandbox *sandbox, json_t *header, const struct bytes *parts, size_t part_count,
                 struct message *owner);
    /* How many bytes of that the executor still holds. */
    size_t (*backlog)(struct sandbox *sandbox);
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
    /* Signals the runner to look at its channel in the course of a block. A view has none. */
    void (*notify)(struct sandbox *sandbox);
};

/* The first member of each back end's own structure. */
struct sandbox {
    const struct sandbox_operations *operations;
    const struct sandbox_listener *listener; /* set by each new owner before the loop runs again */
    void *context;
    enum backend_kind backend;
    struct sandbox_handle *handle;
    struct missing_protections missing;
    bool is_workspace;
    struct denials denials;         /* emptied by its owners, so that each job reports its own */
    unsigned refusal_count;         /* of system calls, in this block; a workspace's are paced instead */
    int64_t calls_paid_until_us;    /* for that pace; see seccomp_notify.h */
    struct program_record programs; /* taken by its owners */
    struct cgroup_usage settled;    /* usage up to now that is no job's; kept by its owners */
    int *proxy_port;       /* the socket that listens inside it, for executor/egress/; NULL for none */
    struct tunnel *tunnel; /* in its place, where a relay holds that socket; the back end owns it */
};

struct template_spec {
    struct event_base *loop;
    struct launcher_client *launcher;
    const struct profile *profile;
    bool installer;                  /* for that profile's package installer instead */
    struct texts libraries;          /* of the profile's `warm`, to load after its `preload` */
    struct package_tree_id packages; /* to show at SANDBOX_PACKAGES_DIR; then nothing is preloaded */
};

/* Makes sandboxes for one tenant and profile. Each back end has a structure of its own for it. */
struct sandbox_template;

struct backend {
    /* Of `spec`, only the loop and the launcher need outlive the call. */
    struct sandbox_template *(*template_new)(const struct template_spec *spec, struct error *err);
    /* Its sandboxes live on. Once the last of them is destroyed too, nothing of it is left on the host. */
    void (*template_delete)(struct sandbox_template *template);
    /* Starts one. Its runner says "ready", or the listener hears of a failure. */
    struct sandbox *(*sandbox_new)(struct sandbox_template *template, struct error *err);
    /* Optional. False once what it was made from has changed: its unused sandboxes are then out of date too.
     */
    bool (*template_is_current)(struct sandbox_template *template);
};

/* For the back ends */

/* Writes the request that starts the template. Returns the profile that its sandboxes get, or NULL. */
const struct profile *template_describe(const struct template_spec *spec, struct launcher_request *request,
                                        struct error *err);

/* What the launcher keeps for one sandbox: its cgroup, and a runtime's process. */
struct sandbox_handle {
    struct launcher_client *launcher;
    uint32_t number; /* 0 for none */
    struct cgroup_counters counters;
    enum start_mode start_mode; /* for the next start */
    uint64_t weight_divisor;
    size_t memory_bytes; /* the job's limit as it stands; at first, the back end sets it to the profile's */
};

struct sandbox_handle sandbox_handle_empty(struct launcher_client *launcher);
/* Asks for a sandbox, in place of any that `handle` stood for. The other arguments are launcher_ask's. */
int sandbox_handle_start(struct sandbox_handle *handle, uint32_t template, const struct fd_list *given,
                         struct launcher_reply *reply, struct fd_list *fds, struct error *err);
/* Fails, or kills, when more than that is in use. */
int sandbox_handle_limit_memory(struct sandbox_handle *handle, size_t bytes, struct error *err);
/* The CPU time of its cgroup on the host; negative if it has none. */
int64_t sandbox_handle_cpu_us(const struct sandbox_handle *handle);
/* Gives it 1/`divisor` of a sandbox's usual share of a busy processor. A failure changes nothing. */
void sandbox_handle_divide_weight(struct sandbox_handle *handle, uint64_t divisor);
/* As cgroup_is_asleep. It costs the launcher some microseconds for each thread. */
bool sandbox_handle_is_asleep(const struct sandbox_handle *handle);
void sandbox_handle_discard(struct sandbox_handle *handle);
