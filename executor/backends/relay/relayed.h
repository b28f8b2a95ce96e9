/*
 * backend.h for any runtime: a sandbox is a child of the launcher, with one byte stream to the relay inside.
 * executor/launcher/runtimes/runtime.h lists the processes.
 */
#pragma once

#include "executor/backends/backend.h"
#include "executor/guest/jail/spec.h"

/* Lives until it is deleted and its last sandbox has been destroyed. */
struct relayed_template {
    enum backend_kind kind;
    struct event_base *loop;
    struct launcher_client *launcher;
    uint32_t handle;
    struct template_facts facts;
    struct job_limits limits;
    struct missing_protections missing;
    bool is_workspace;
    char *program; /* the runtime's path */
    /* The first message to each sandbox, for runner/boot.py. */
    json_t *settings;
    bool metered; /* the relay reads a cgroup inside, and reports its figures */
    struct filter_program job_filter;
    struct filter_program relay_filter; /* the job's too, where refusals cannot be listened to */
    struct filter_program kill_guard;   /* empty, except in a workspace; the relay puts the pids in */
    struct launcher_files runner_files;
    size_t users; /* the pool, and each sandbox that is not destroyed yet */
};

struct sandbox_template *relayed_template_new(const struct template_spec *spec, struct error *err);
void relayed_template_delete(struct sandbox_template *base);
