/*
 * The tenants' socket files. The broker binds them, but is not allowed to change or remove a file. `known` is
 * a JSON object that holds each endpoint that may have one.
 */
#pragma once

#include "common/json.h"

/* Clears the way for the endpoints in `settings`, and adds them to `known`. */
int sockets_prepare(json_t *known, const json_t *settings, struct error *err);
/* Opens each bound socket to its tenant's `socket_group`, or closes it to all but its owner. */
void sockets_share(const json_t *settings);
/* Removes the known files that nobody listens on, except those of `kept`, which are settings or NULL. */
void sockets_remove(json_t *known, const json_t *kept);
