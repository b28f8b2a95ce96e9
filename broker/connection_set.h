/*
 * The connections of one ZeroMQ socket, and the memory that libzmq holds for them. Its high-water marks count
 * only whole messages, and only for one connection, so the bytes are counted here.
 *
 *   Input    Over the budget, a connection may still send a little, and one may finish its message. The
 * others wait. While they do, one that holds memory and has stalled is cut. Output   Over the budget the
 * socket is congested, and one that has stalled is cut. Well over it, so is the one with the most unread.
 */
#pragma once

#include "broker/connection.h"
#include "common/table.h"

struct connection_limits {
    size_t count;
    size_t message_size; /* a longer one ends its connection */
    size_t input_size;
    size_t output_size;
    bool keeps_output; /* nobody is cut for not reading: the owner waits */
};

struct metered_connection {
    struct connection connection; /* first */
    TAILQ_ENTRY(metered_connection) next;
    struct connection_set *set;
    int64_t number; /* never used again in this process */
    int zmq_fd;
    enum {
        CONNECTION_OPEN,
        CONNECTION_CUT,  /* libzmq has yet to close its end */
        CONNECTION_ENDED /* it has, and may still hold whole messages */
    } state;
    char *key; /* from its first message; or NULL */
    struct flow_usage {
        size_t held;
        size_t moved; /* since `moved_at_us` */
        int64_t moved_at_us;
    } input, output;
};

struct connection_set {
    struct connection_limits limits;
    bool encrypted;
    const char *name; /* for the log */
    /* Something has changed that the owner may be waiting for. */
    void (*on_change)(void *context);
    void *context;

    TAILQ_HEAD(, metered_connection) all; /* oldest first */
    size_t count;
    struct table by_fd;
    struct table by_number;
    struct timer *patrol;
    int64_t quiet_until_us; /* of the log */

    size_t input_size;
    size_t paused_count;
    struct metered_connection *favoured; /* may go on over the budget */
    bool dry;                            /* libzmq had no whole message when the owner last looked */
    size_t ended_count;

    size_t output_size;
    size_t unaddressed_output; /* the part of that for which libzmq chose the connection */
    bool output_moved;         /* since the last patrol */
};

/* Fill the first five members before this. */
void connections_init(struct connection_set *set, struct event_base *loop);
/* First waits until the deadline for their output to be written. The ZeroMQ socket must be closed. */
void connections_release(struct connection_set *set, int64_t deadline_us);
/* Takes over the first two descriptors. `zmq_fd` is libzmq's end of `inner_fd`. */
void connections_add(struct connection_set *set, struct event_base *loop, int64_t number, int client_fd,
                     int inner_fd, int zmq_fd);
/* Ends the oldest connection that has not shown a key yet. False if there is none. */
bool connections_drop_stranger(struct connection_set *set);
/* As connection_part, for each. */
void connections_part(struct connection_set *set, bool overdue);
/* Cuts all but those that have used a key which `keeps` accepts, and counts them. `keeps` may be NULL. */
size_t connections_cut(struct connection_set *set, bool (*keeps)(const void *context, const char *key),
                       const void *context);

/* The owner has taken a message of this cost from libzmq. Returns its connection's number, or 0. */
int64_t connections_on_message(struct connection_set *set, int zmq_fd, size_t cost, const char *key);
/* The owner has looked whether libzmq has a whole message. */
void connections_on_poll(struct connection_set *set, bool has_message);
/* The owner has given libzmq this much for the connection with this number, or with 0 for any. */
void connections_on_send(struct connection_set *set, int64_t number, size_t size);
size_t connections_count_unread(const struct connection_set *set, int64_t number);
bool connections_are_congested(const struct connection_set *set);
