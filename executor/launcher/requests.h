/*
 * All that the executor can ask of the launcher, which trusts none of it. Each request and each reply is one
 * packet of a fixed size. A request holds numbers only: what they stand for comes from `serve`'s settings.
 *
 *   Request          Names                     Descriptors in the reply
 *   START_TEMPLATE   a profile                 native: enum template_fd
 *   START_SANDBOX    a template                enum native_fd or enum relayed_fd, then the cgroup's counters
 *   LIMIT_MEMORY     a sandbox
 *   LIMIT_PROCESSES  a sandbox
 *   START_PROXY      a profile, or NO_PROFILE  its control socket
 *   READ_FILES       a profile                 a memory file of (path, NUL, size_t, content) for each file
 *   READ_INSTALLER   a profile                 the same
 *   SET_PRIORITY
 *   STOP             a template or a proxy     It has ended by the time of the reply.
 *   DISCARD          a sandbox                 There is no reply.
 *   PING
 *   CHECK_ASLEEP     a sandbox                 It fails if one of its threads could run.
 *   SET_WEIGHT       a sandbox
 *   CHECK_TEMPLATE   a template                As snapshot_check
 *
 * The launcher hangs up on a request that breaks these rules, and ends all that it has started.
 */
#pragma once

#include <limits.h>

#include "executor/launcher/cgroup.h"
#include "executor/shim/contract.h"

enum launcher_request_type {
    LAUNCHER_START_TEMPLATE,
    LAUNCHER_START_SANDBOX,
    LAUNCHER_LIMIT_MEMORY,
    LAUNCHER_LIMIT_PROCESSES, /* once, when a runtime has started: to the profile's, beyond its own */
    LAUNCHER_START_PROXY,
    LAUNCHER_READ_FILES, /* the runner's, and the certificates of a profile with a network */
    LAUNCHER_SET_PRIORITY,
    LAUNCHER_STOP,
    LAUNCHER_DISCARD,
    LAUNCHER_PING,
    LAUNCHER_CHECK_ASLEEP,
    LAUNCHER_SET_WEIGHT,
    LAUNCHER_CHECK_TEMPLATE,
    LAUNCHER_READ_INSTALLER, /* its script, and then pip's wheel, if any */
    LAUNCHER_REQUEST_COUNT
};

#define NO_PROFILE UINT32_MAX

enum {
    MAX_WARM_LIBRARIES = 256, /* any that follow in a profile's `warm` are left for the job to import */
    TREE_DIGEST_SIZE = 32
};

/* Names a tree in the package cache; see executor/packages/cache.h. A time of 0 is none. */
struct package_tree_id {
    uint8_t digest[TREE_DIGEST_SIZE];
    uint64_t time_us;
    uint64_t size_mib; /* of a copy in memory; at most the profile's `size_mib` is given */
};

struct launcher_request {
    uint32_t type;
    uint32_t handle;       /* from an earlier reply; never 0 */
    uint32_t generation;   /* of the settings that `profile` is an index into */
    uint32_t profile;      /* in `profiles` */
    uint32_t installer;    /* 1 for that profile's package installer instead */
    uint32_t reused;       /* START_SANDBOX: an ended one of this template to take over; or 0 */
    uint64_t low_priority; /* SET_PRIORITY: 1 while all sandboxes give way; SET_WEIGHT: a divisor */
    uint64_t memory_bytes; /* LIMIT_MEMORY: at most the profile's is given */
    uint8_t
        libraries[MAX_WARM_LIBRARIES / CHAR_BIT]; /* START_TEMPLATE: a bit for each in `warm` to preload */
    struct package_tree_id packages;              /* START_TEMPLATE */
    uint64_t start_mode;                          /* START_SANDBOX: enum start_mode */
};

/* Who keeps a job within its memory and processes, and so who can measure it. */
enum enforcer {
    ENFORCER_HOST,     /* lockgate's cgroup, in which the job's processes are the host's own */
    ENFORCER_EMULATOR, /* the same for memory; for processes, the runtime's own kernel */
    ENFORCER_ENGINE,   /* a container engine's cgroup, which the relay reads */
    ENFORCER_GUEST,    /* a guest kernel's cgroup, which the relay reads, inside a cgroup of lockgate's */
};

/* How a template's sandboxes are confined. */
struct template_facts {
    enum enforcer enforcer;
    uint32_t missing_layers; /* of enum layer */
    bool has_controller[CGROUP_CONTROLLER_COUNT];
    bool has_snapshots;
    bool lends_network; /* START_SANDBOX may bring the network namespace of an ended one */
};

struct launcher_reply {
    bool failed;
    uint32_t fd_count;
    uint32_t handle;
    struct template_facts facts;     /* START_TEMPLATE */
    uint64_t serial;                 /* START_SANDBOX: what the zygote calls it */
    uint32_t uid;                    /* START_SANDBOX: in the zygote's user namespace */
    struct cgroup_counters counters; /* START_SANDBOX: indexes into the descriptors, or -1 */
    int64_t cpu_us;                  /* STOP: what a proxy has used */
    struct error error;
};

/* clang-format off */
enum template_fd { TEMPLATE_FD_ZYGOTE, TEMPLATE_FD_LOG };
enum native_fd { NATIVE_FD_INIT, NATIVE_FD_CHANNEL, NATIVE_FD_STDOUT, NATIVE_FD_STDERR };
enum relayed_fd { RELAYED_FD_STREAM, RELAYED_FD_LOG, RELAYED_FD_CONTROL /* the shim's, if any */ };
/* clang-format on */
