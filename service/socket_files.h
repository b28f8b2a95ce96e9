/*
 * The tenants' socket files. The broker's user can make no file, so `serve` binds each one, keeps it open,
 * and gives the broker a copy with every `configure`.
 */
#pragma once

#include <sys/types.h>

#include "config/settings.h"
#include "protocol/link.h"

struct socket_file {
    char *endpoint;
    int fd;       /* -1 if it could not be bound again */
    dev_t device; /* of the file, which is removed only if it is still that one */
    ino_t inode;
};

/* Start one as {0}. */
struct socket_files {
    struct socket_file *items;
    size_t count;
};

/* Whether the endpoints in `settings` can be files at all. */
int socket_files_check(const struct settings *settings, struct error *err);
/* Binds those that are not bound yet. */
int socket_files_listen(struct socket_files *files, const struct settings *settings, struct error *err);
/* For a new broker: binds each afresh, since the last one could have shut it down. A failure is logged. */
void socket_files_renew(struct socket_files *files);
void socket_files_send(const struct socket_files *files, struct link *broker);
/* Opens each bound socket to its tenant's `socket_group`, or closes it to all but its owner. */
void socket_files_share(const struct settings *settings);
/* Closes and removes all but those of `kept`. With none kept, nothing is left to release. */
void socket_files_remove(struct socket_files *files, const struct settings *kept);
