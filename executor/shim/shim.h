/*
 * The shim: a small program between the launcher and a runtime that has snapshots. It does all the talking to
 * the runtime, so that the launcher need not. It has the user, cgroup and namespaces of its one sandbox.
 */
#pragma once

#include "common/error.h"
#include "executor/shim/contract.h"

struct shim {
    enum start_mode mode;
    const char *program;
    char **arguments; /* NULL-ended */
};

/* One for each kind. They return when the sandbox has ended, unless they become the runtime. */
int qemu_run(const struct shim *shim, struct error *err);
int firecracker_run(const struct shim *shim, struct error *err);
int gvisor_run(const struct shim *shim, struct error *err);

/* For START_SAVE: fails if the state folder lacks room. On tmpfs, copies can fill `mapped_bytes`. */
int shim_check_room(size_t mapped_bytes, struct error *err);
/* For START_SAVE: waits for the executor's word to save. */
int shim_await_save(struct error *err);
/* Once the snapshot's files are whole, and nothing will write to them again. The sandbox is then killed. */
int shim_report_saved(struct error *err);
/* A path that opens the descriptor's file anew, for the caller to free. */
char *shim_path_of(int fd);
/* Becomes the runtime, with the words of the NULL-ended lists, of which the last is NULL. */
int shim_execute(const struct shim *shim, const char *const *const *lists, struct error *err);
