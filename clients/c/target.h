/* The service that a command talks to: a named one, the one in the state folder, or a private one. */
#pragma once

#include <sys/types.h>

#include "clients/c/client.h"
#include "config/curve_key.h"

/* A `lockgate serve --private` for one command. It stops when its stdin closes, so it outlives no crash. */
struct private_service {
    pid_t pid;
    int input;
    int output; /* becomes readable when the service has ended */
    int log;
};

struct client_target {
    char *endpoint;
    struct key_pair own;            /* both "" without CURVE */
    struct key_pair server;         /* the public half */
    struct private_service private; /* its pid is 0 for none */
};

/* Fails with err->number EINVAL when the options are at fault. Call target_close either way. */
int target_open(struct client_target *target, const struct client_options *options, struct error *err);
/* Waits until a private service is gone, and copies the errors in its log to stderr. */
void target_close(struct client_target *target);
