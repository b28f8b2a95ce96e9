/* backend.h for any runtime: a sandbox is a child process, with one byte stream to the relay inside. */
#pragma once

#include <sys/queue.h>

#include "executor/backends/relay/runtime.h"

#define RELAYED_BACKEND                                                                   \
    {                                                                                     \
        relayed_check, relayed_template_new, relayed_template_delete, relayed_sandbox_new \
    }

/* Lives until it is deleted and its last sandbox has gone. */
struct relayed_template {
    enum backend_kind kind;
    const struct runtime *runtime;
    struct event_base *loop;
    const struct cgroup_tree *cgroups;
    struct runtime_plan plan;
    /* The first message to each sandbox, for runner/boot.py. */
    json_t *settings;
    bool metered; /* the relay reads a cgroup inside, and reports its figures */
    struct filter_program job_filter;
    struct filter_program relay_filter; /* the job's too, where refusals cannot be listened to */
    struct root_plan runner_files;
    size_t users; /* the pool, and each sandbox that is not destroyed yet */
    LIST_HEAD(, exiting_child) exiting;
};

int relayed_check(const struct backend *backend, const struct profile *profile, struct error *err);
struct sandbox_template *relayed_template_new(const struct backend *backend, const struct template_spec *spec,
                                              struct error *err);
void relayed_template_delete(struct sandbox_template *base);
struct sandbox *relayed_sandbox_new(struct sandbox_template *base, struct error *err);

/* For relayed.c. Takes over the child and the cgroup, ends the one and then removes the other. */
void relayed_template_reap(struct relayed_template *template, struct subprocess child, struct cgroup *cgroup,
                           const char *name);
