/*
 * The connection between a worker's uplink (DEALER) and a service's gateway (ROUTER), always under CURVE. A
 * message is a JSON header with a `type`, then one frame for each part. It carries the messages between
 * scheduler and executor (docs/internals.md), and these:
 *
 *   From the uplink    hello {protocol, name}           First.
 *                      slots {count, profiles, leaving, overdue}
 *                                                       `profiles` maps names to their settings.
 *   From the gateway   welcome {timeout}                Seconds of silence after which either side gives up.
 *                      declined {message}               Why one of the profiles will get no job.
 *                      dismiss {message}                Last. Without a message, the worker had asked to
 * leave. Both               ping
 *
 * A connection is never resumed: when it breaks, the service ends its jobs as `lost`, the worker destroys
 * their sandboxes, and it joins again as a stranger. So no message is lost or repeated unnoticed.
 */
#pragma once

#include "broker/frames.h"
#include "protocol/link.h"

enum {
    TRUNK_PROTOCOL = 1,
    /* Silence is counted in pings, not in time, so that a pause of this host does not look like the peer's.
     */
    TRUNK_PINGS_PER_TIMEOUT = 10,
    TRUNK_MAX_FRAMES = MESSAGE_MAX_PARTS,
    TRUNK_READS_PER_TURN = 64
};

/* The largest message that a job of one of these profiles can make. */
size_t trunk_message_size(json_t *profiles);
/* Consumes `header`. `route` is NULL on the uplink. False when the peer is gone. */
bool trunk_send(void *socket, const struct bytes *route, json_t *header, const struct bytes *parts,
                size_t part_count);
/* The JSON object in frame `index`; NULL if the message is malformed. */
json_t *trunk_header(const struct frames *message, size_t index);
/* Whether the header's type is in the NULL-ended list. */
bool trunk_type_is(const json_t *header, const char *const *types);
void trunk_start_pings(struct event *timer, double timeout_seconds);

#define TYPES(...) ((const char *const[]){__VA_ARGS__, NULL})
