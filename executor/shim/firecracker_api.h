/*
 * Firecracker's API: JSON in HTTP/1.1, on a Unix socket. libevent's client cannot use such a socket before
 * 2.2. It is only spoken before a guest has seen a job.
 */
#pragma once

#include <stdio.h>

#include "common/json.h"

/* Sends `body`, which it consumes, and fails with Firecracker's own words unless that answers 204. */
int firecracker_ask(FILE *api, const char *method, const char *path, json_t *body, struct error *err);
