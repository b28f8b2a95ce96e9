/*
 * The executor's part in the network of a sandbox that has a relay. The relay listens at the proxy's port,
 * and puts all connections into one run of bytes each way (tunnel_streams.h). The executor copies those
 * between the sandbox's stream and two pipes to the proxy. It does not read them, and knows of no connection.
 *
 *   From the relay    tunnel_wanted   A connection waits, and no proxy is attached.
 *                     tunnel          Bytes, with the number of the proxy that they are for.
 *   To the relay      tunnel_open     A proxy is attached. It has the next number, and there is `room`.
 *                     tunnel          Bytes.
 *                     tunnel_room     The proxy has taken so many, so as many more may be sent.
 *                     tunnel_close    The proxy has gone, and its connections with it.
 *                     tunnel_forbid   None will ever come.
 */
#pragma once

#include "common/loop.h"
#include "protocol/link.h"

/* The proxy's ends. */
enum tunnel_pipe {
    TUNNEL_FROM_JOB,
    TUNNEL_TO_JOB,
    TUNNEL_PIPE_COUNT
};

struct tunnel;

/* For the back end. `stream` must outlive it. */
struct tunnel *tunnel_new(struct event_base *loop, struct link *stream);
/* These three accept NULL. */
void tunnel_delete(struct tunnel *tunnel);
/* The message is hostile. False unless it is one of the above, and keeps to the rules. */
bool tunnel_take(struct tunnel *tunnel, struct message *message);
/* Call it when the stream has written all that it had queued. */
void tunnel_resume(struct tunnel *tunnel);

/* For egress.c. Calls back once, from the loop, when a connection waits. NULL calls that off. */
void tunnel_await(struct tunnel *tunnel, loop_callback *callback, void *context);
/* `far` gets the pipes, also some after a failure. */
int tunnel_open(struct tunnel *tunnel, struct fd_list *far, struct error *err);
/* Cuts every connection. Accepts a tunnel that is not open. */
void tunnel_close(struct tunnel *tunnel);
/* Has the relay close its port. */
void tunnel_forbid(struct tunnel *tunnel);
