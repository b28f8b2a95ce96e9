/* The service that a command talks to: a named one, the one in the state folder, or a private one. */
#pragma once

#include "clients/c/client.h"
#include "clients/c/private_service.h"
#include "config/curve_key.h"

struct client_target {
    char *endpoint;
    struct key_pair own;    /* both "" without CURVE */
    struct key_pair server; /* the public half */
    struct private_service *private;
};

/* Fails with err->number EINVAL when the options are at fault. Call target_close either way. */
int target_open(struct client_target *target, const struct client_options *options, struct error *err);
void target_close(struct client_target *target);
