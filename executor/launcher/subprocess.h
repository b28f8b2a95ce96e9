/* Starting a runtime's process, with no more of the host than it needs, and seeing it end. */
#pragma once

#include <sys/types.h>

#include "common/io.h"
#include "executor/launcher/root_plan.h"

/* Covered in a staged child's mount namespace, which also hides the sockets of the host's services. */
#define STAGE_DIR "/run"
/* Where a staged child finds the sandbox's root: read-only, with fresh scratch space mounted. */
#define STAGE_ROOT STAGE_DIR "/root"
/* An argument that is replaced by the sandbox's name. */
#define SUBPROCESS_NAME_ARGUMENT "<name>"

enum subprocess_confinement {
    /* As the service's user. For the client of a container engine. */
    SUBPROCESS_PLAIN,
    /* As a user that owns nothing, if the service is root. */
    SUBPROCESS_UNPRIVILEGED,
    /*
     * The same, and as root and pid 1 of new namespaces, with no network and read-only cgroups. Whatever
     * the runtime makes or leaves behind then ends with that one process, even if the executor is killed.
     */
    SUBPROCESS_STAGED,
};

/* Owns its members. */
struct subprocess_plan {
    json_t *command;     /* strings; the first is a path */
    json_t *environment; /* "NAME=value" strings; NULL for the executor's own */
    enum subprocess_confinement confinement;
    bool keeps_user;     /* even if the service is root */
    gid_t extra_group;   /* SUBPROCESS_UNPRIVILEGED: 0 for none */
    struct fd_list fds;  /* they become 3 onwards */
    bool stream_follows; /* the stream comes after those, instead of being stdin and stdout */
    struct root_plan root;
    char *oci_config; /* for config.json in STAGE_DIR; or NULL */
    /* Optional: the last step before the command, in a staged child. */
    int (*finish_stage)(const struct subprocess_plan *plan, struct error *err);
};

/* What differs from one child to the next. It all stays the caller's. */
struct subprocess_context {
    int stream_fd; /* or -1 */
    int log_fd;    /* stderr, and stdout unless that is the stream; a failure to start is explained there */
    struct fd_list cgroup_join_fds;
    const char *name;
};

struct subprocess {
    pid_t pid; /* 0 once reaped */
    int pidfd; /* readable once it has ended */
};

/* The child dies with this process, which must have one thread. */
int subprocess_start(struct subprocess *child, const struct subprocess_plan *plan,
                     const struct subprocess_context *context, struct error *err);
/* Reaps it and returns its wait status. Kills it first if it outlasts a `timeout_us` that is not negative. */
int subprocess_wait(struct subprocess *child, int64_t timeout_us);
/* Runs the plan to its end, with a timeout as above. Its stdout and stderr are appended to `output`. */
int subprocess_run(const struct subprocess_plan *plan, int64_t timeout_us, struct buffer *output,
                   struct error *err);
/* Gives -1, and an error that says that `program` ended, with the end of its log. */
int subprocess_explain(const char *program, const struct buffer *log, struct error *err);
void subprocess_plan_release(struct subprocess_plan *plan);
