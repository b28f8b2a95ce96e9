/* The tenants' socket files. The broker binds them, but is not allowed to change or remove a file. */
#pragma once

#include "config/settings.h"

/* Start one as {0}, and release `memory` at the end. */
struct socket_files {
    struct texts known; /* each endpoint that may have a file */
    struct arena memory;
};

/* Clears the way for the endpoints in `settings`, and notes them. */
int socket_files_prepare(struct socket_files *files, const struct settings *settings, struct error *err);
/* Opens each bound socket to its tenant's `socket_group`, or closes it to all but its owner. */
void socket_files_share(const struct settings *settings);
/* Removes the known files that nobody listens on, except those of `kept`. */
void socket_files_remove(struct socket_files *files, const struct settings *kept);
