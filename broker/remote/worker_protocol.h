/*
 * The connection between a worker's uplink (DEALER) and a service's gateway (ROUTER), always under CURVE. A
 * message is its JSON header, then one frame for each part.
 *
 * A connection is never resumed: when it breaks, the service ends its jobs as `lost`, the worker destroys
 * their sandboxes, and it joins again as a stranger. So no message is lost or repeated unnoticed.
 */
#pragma once

#include "broker/frames.h"
#include "config/settings.h"
#include "protocol/executor_messages.h"
#include "protocol/worker_messages.h"

enum {
    /* Silence is counted in pings, not in time, so that a pause of this host does not look like the peer's.
     */
    WORKER_PINGS_PER_TIMEOUT = 10,
    WORKER_READS_PER_TURN = 64
};

/* Consumes `header`. `route` is NULL on the uplink. False when the peer is gone. */
bool worker_protocol_send(void *socket, const struct bytes *route, json_t *header, const struct bytes *parts,
                          size_t part_count);
/* The message that starts at frame `first`; its parts point into the frames. Its type is "" if it is
 * malformed. */
struct message *worker_protocol_read(const struct frames *frames, size_t first);
/* Whether its type is in the NULL-ended list. */
bool message_is_among(const struct message *message, const char *const *types);
