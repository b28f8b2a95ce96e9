/* The addresses a service listens on: ipc://PATH, and tcp://HOST:PORT with an IP address, localhost or "*".
 */
#pragma once

#include "common/json.h"

/* Fails, with the reason, for an address that cannot be used. Off loopback, TCP must be `encrypted`. */
int endpoint_check(const char *endpoint, bool encrypted, struct error *err);
/* A non-blocking listening socket, or -1. It never takes a socket file over. */
int endpoint_listen(const char *endpoint, bool encrypted, struct error *err);
/*
 * For the ipc endpoints in the settings' `tenants`: makes the folders, and removes the socket files on which
 * nobody listens. Other files are left alone.
 */
int endpoints_prepare(const json_t *tenants, struct error *err);
