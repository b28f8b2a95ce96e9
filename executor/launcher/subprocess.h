/* Starting a zygote, a runtime or a proxy, with no more of the host than it needs, and seeing it end. */
#pragma once

#include <sys/types.h>

#include "common/io.h"
#include "executor/launcher/root_plan.h"

#define DOCTOR_HINT "`lockgate doctor` gives the fix"
/* Covered in a staged child's mount namespace, which also hides the sockets of the host's services. */
#define STAGE_DIR "/run"
/* Where a staged child finds the sandbox's root: read-only, with fresh scratch space mounted. */
#define STAGE_ROOT STAGE_DIR "/root"
/* An argument that is replaced by the sandbox's name, or for the shim by its mode. */
#define SUBPROCESS_NAME_ARGUMENT "<name>"

enum subprocess_confinement {
    /* As the service's user. For the client of a container engine, and the proxy, which leaves it. */
    SUBPROCESS_PLAIN,
    /* As a user that owns nothing, if the service is root. */
    SUBPROCESS_UNPRIVILEGED,
    /*
     * The same, and as root and pid 1 of new namespaces, with no network and read-only cgroups. Whatever
     * the runtime makes or leaves behind then ends with that one process, even if the launcher is killed.
     */
    SUBPROCESS_STAGED,
    /* As root and pid 1 of such namespaces too, but inside the sandbox's root, with every sandbox's user. */
    SUBPROCESS_ZYGOTE,
};

/* Owns its members. */
struct subprocess_plan {
    json_t *command;     /* strings; the first is a path */
    json_t *environment; /* "NAME=value" strings; NULL for this process's own */
    enum subprocess_confinement confinement;
    bool keeps_user;     /* even if the service is root */
    bool keeps_network;  /* only when a test switches the network namespace off */
    gid_t extra_group;   /* for a user that owns nothing; 0 for none */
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
    bool dies_first;    /* when the host runs out of memory */
    struct fd_list fds; /* these come before the plan's */
};

struct subprocess {
    pid_t pid;      /* 0 once reaped */
    int pidfd;      /* readable once it has ended */
    int64_t cpu_us; /* once reaped */
};

enum connection {
    CONNECT_STREAM,
    CONNECT_PACKETS,
    CONNECT_OUTPUT, /* a pipe from the child */
};

/* Appends one end, which does not block, to `near`, and the child's to `far`. */
int subprocess_connect(enum connection kind, struct fd_list *near, struct fd_list *far, struct error *err);
/* A JSON list of the NULL-ended `words`. */
json_t *subprocess_words(const char *const *words);

/* The child dies with this process, which must have one thread. */
int subprocess_start(struct subprocess *child, const struct subprocess_plan *plan,
                     const struct subprocess_context *context, struct error *err);
/* Reaps it and returns its wait status. Kills it first if it outlasts a `timeout_us` that is not negative. */
int subprocess_wait(struct subprocess *child, int64_t timeout_us);
void subprocess_plan_release(struct subprocess_plan *plan);
