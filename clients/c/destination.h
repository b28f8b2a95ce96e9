/* Choosing the service that a command talks to: a named one, the one in the state folder, or a private one.
 */
#pragma once

#include "clients/c/client.h"
#include "clients/c/private_service.h"
#include "config/keys.h"

struct destination {
    char *endpoint;
    struct key_pair own;    /* both "" without CURVE */
    struct key_pair server; /* the public half */
    struct private_service *private;
};

/* Fails with err->number EINVAL when the options are at fault. Call destination_close either way. */
int destination_open(struct destination *destination, const struct client_options *options,
                     struct error *err);
void destination_close(struct destination *destination);
