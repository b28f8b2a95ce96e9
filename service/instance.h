/*
 * One pipeline's hold on the state folder. Any number of pipelines share a folder and its audit log, and at
 * most one of them is the service that clients find there:
 *
 *     instances/ID/   a pipeline's scratch folder, locked while its supervisor lives
 *     serve.lock      locked by the service, since a second bind would silently steal its sockets
 *     service.json    what the service is running with, while it takes jobs
 *     status.sock     where its monitor answers `lockgate status`
 */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#define DESCRIPTION_FILE "service.json"
#define STATUS_SOCKET "status.sock"
/* Takes a descriptor of the state folder, whose own path may be too long for a socket's address. */
#define STATUS_PATH "/proc/self/fd/%d/" STATUS_SOCKET

struct instance {
    const char *state;
    const char *id;
    const char *scratch;
    const char
        *spare; /* a folder elsewhere for a socket, when the path of `scratch` is too long; else NULL */
    const char *description; /* the path of service.json; NULL unless this is the service */
    int scratch_lock;
    int service_lock;
    struct arena memory;
};

/* Makes the state folder, for its owner only, and clears up after pipelines that died. Close it even on
 * failure. */
int instance_open(struct instance *instance, const char *state, bool private, struct error *err);
/* Clears up after pipelines that have died since. The audit role takes those without a folder for dead. */
void instance_sweep(const struct instance *instance);
/* Removes what this pipeline made. Accepts one that is still {0}. */
void instance_close(struct instance *instance);
/* An endpoint that is this pipeline's alone. The caller frees it; NULL on failure. */
char *instance_private_endpoint(struct instance *instance, struct error *err);
/* Removes service.json, if this is the service. */
void instance_withdraw(const struct instance *instance);
/* True also while it starts and while it drains. */
bool service_is_running(const char *state);
