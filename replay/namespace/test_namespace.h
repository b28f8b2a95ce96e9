/*
 * The throwaway namespaces in which cases run, with or without a sandbox around them.
 *
 *   supervisor    Child of `lockgate replay`. Makes the cgroups, waits for its child, and removes them.
 *   intermediate  Enters the outer user namespace, starts the judge and waits for it.
 *   judge         PID 1 of a new pid namespace, and root of an outer user namespace. It builds the scratch
 *                 root and the canaries, and watches them. When it exits, the kernel ends everything inside.
 *   others        The control, the canary processes, `lockgate serve` and any container engine. They are root
 *                 of an inner user namespace, which owns the network, IPC and UTS namespaces. So they can do
 *                 what an attack needs, yet cannot touch the judge, lift the limits, or make the host's
 *                 folders writable.
 *
 * The judge checks its isolation from the host before it plants or runs anything.
 * Root inside is never root outside: it is the caller's own user, or for root a user that owns nothing.
 */
#pragma once

#include <sys/types.h>

#include "protocol/field.h"
#include "replay/namespace/namespace_cgroups.h"

#define NAMESPACE_SEARCH_PATH "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"

enum {
    NAMESPACE_PROCESS_MAX_FDS = 8
};

struct test_namespace_plan {
    struct texts exposed; /* absolute paths of the host to show read-only, beyond /usr and the like */
    struct namespace_limits limits;
    bool needs_limits; /* it is not built unless cgroups hold it to `limits` */
    bool with_service;
    bool with_engine; /* for the service; see trial/engine.h */
};

/* The judge's handle. */
struct test_namespace {
    int inner_users; /* the namespace */
    struct namespace_cgroups cgroups;
};

struct namespace_process {
    const char *const *argv;
    const char *const *env;
    const char *folder;
    enum namespace_member member;
    /* Or NULL. Runs in its own mount namespace, and returns the step that failed, or NULL. */
    const char *(*prepare)(void);
    struct fd_mapping {
        int from;
        int to;
    } fds[NAMESPACE_PROCESS_MAX_FDS]; /* ended by a `from` of 0; a standard stream not listed is /dev/null */
};

/*
 * Runs in the judge, or is told why there is none: exactly one of `test namespace` and `failure` is set. Of
 * the caller's descriptors only `report_fd` is still open.
 */
typedef void test_namespace_main(void *context, const struct test_namespace *ns, const struct error *failure);

/* Returns the supervisor, which exits once all is gone. SIGTERM makes it hurry. The caller has one thread. */
pid_t test_namespace_start(const struct test_namespace_plan *plan, int report_fd, test_namespace_main *run,
                           void *context, struct error *err);
/* Keeps the standard streams too. A judge that calls it can no longer use its handle. */
void test_namespace_close_all_but(int kept);

/* Writes one line of JSON, and consumes `report`. If the caller is gone, the next read says so. */
void test_namespace_report(int report_fd, json_t *report);
/* Says that it cannot work: because of `failure`, as test_namespace_main got it, or else of `err`. */
void test_namespace_report_fatal(int report_fd, const struct error *failure, struct error *err);
/* For the caller, to whom the line is untrusted. NULL if it is fatal or cannot be read. */
json_t *test_namespace_read_report(struct bytes line, struct error *err);

/* For the judge. A process that cannot start says why on its stderr and exits. */
pid_t test_namespace_spawn(const struct test_namespace *ns, const struct namespace_process *process,
                           struct error *err);
