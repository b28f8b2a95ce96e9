/* The addresses a service listens on: ipc://PATH, and tcp://HOST:PORT with an IP address, localhost or "*".
 */
#pragma once

#include "common/error.h"

#define IPC_SCHEME "ipc://"
#define TCP_SCHEME "tcp://"

/* The socket file of an ipc endpoint; NULL for another kind. */
const char *endpoint_path(const char *endpoint);
/* One spelling for each address, with an ipc path taken from `folder`. The caller frees it; NULL on failure.
 */
char *endpoint_normalise(const char *endpoint, const char *folder, struct error *err);
/* Fails, with the reason, for an address that cannot be used. Off loopback, TCP must be `encrypted`. */
int endpoint_check(const char *endpoint, bool encrypted, struct error *err);
/* A non-blocking listening socket, or -1. It never takes a socket file over. */
int endpoint_listen(const char *endpoint, bool encrypted, struct error *err);
/* For an ipc endpoint: makes its folder, and removes its socket file if nobody listens on it. */
int endpoint_prepare(const char *endpoint, struct error *err);
/* Removes the endpoint's socket file, if it has one and nobody listens on it. */
int endpoint_remove_abandoned(const char *endpoint, struct error *err);
