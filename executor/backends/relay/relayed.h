/*
 * backend.h for any runtime: a sandbox is a child of the launcher, with one byte stream to the relay inside.
 * executor/launcher/runtimes/runtime.h lists the processes.
 */
#pragma once

#include "executor/backends/backend.h"
#include "executor/guest/jail/spec.h"

/* For saving a sandbox, or restoring one. It leaves the pool's deadline time for a boot. */
#define SNAPSHOT_TIMEOUT_SECONDS 90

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
    struct filter_program relay_filter;  /* the job's too, where refusals cannot be listened to */
    struct filter_program kill_guard;    /* empty, except in a workspace; the relay puts the pids in */
    struct filter_program tunnel_filter; /* empty, unless it has a network; then it is the relay's own */
    struct launcher_files runner_files;
    char *sent_packages;   /* the path of a tree that each sandbox gets a copy of; or NULL */
    size_t packages_bytes; /* what the launcher adds to each memory limit for that */
    size_t users;          /* the pool, and each sandbox that is not destroyed yet */

    /* For snapshots.c. */
    char *profile_name;
    enum start_mode start_mode;           /* of its next sandbox */
    struct original *original;            /* until it has been saved */
    LIST_HEAD(, relayed_sandbox) waiting; /* for that */
    json_t *greeting;                     /* its relay's, which holds for the copies too */
    /* Must change `start_mode`: the sandbox is started again. */
    void (*on_failed_copy)(struct relayed_template *template, const struct error *why);
};

struct sandbox_template *relayed_template_new(const struct template_spec *spec, struct error *err);
void relayed_template_release(struct relayed_template *template);

/* One that has not started. Until it is ready, it can only be destroyed. */
struct sandbox *relayed_sandbox_new(struct relayed_template *template);
/* In its template's mode. An original has a `control_fd`, which gets the shim's control socket. */
int relayed_sandbox_start(struct sandbox *base, int *control_fd, struct error *err);
/* Instead: leaves it for relayed_start_waiting, which tells its listener of a failure. */
void relayed_sandbox_wait(struct sandbox *base);
void relayed_start_waiting(struct relayed_template *template);
