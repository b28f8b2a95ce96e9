/*
 * Between the broker and the scheduler. A `ref` is the broker's number for one request, on this link only.
 * All that is about a tenant travels in its lane (link.h). The http role has a link of its own, and uses it
 * as a broker with no push and no results sockets would.
 */
#pragma once

#include "protocol/message.h"
#include "protocol/request.h"

/*
 * The broker stops reading a socket while this much of it is uncredited, so a flood waits in ZeroMQ and not
 * on the link, in front of other tenants. Credit comes at half of either, to spare a wake-up per request.
 */
enum {
    WINDOW_REQUESTS = 32,
    WINDOW_SIZE = 8 * MIB
};

struct window {
    int64_t count;
    int64_t size;
};

void window_add(struct window *window, int64_t size);
void window_remove(struct window *window, int64_t size);

/* The roles that bring requests. */
enum frontend_kind {
    FRONTEND_BROKER,
    FRONTEND_HTTP,
    FRONTEND_COUNT
};

/* From the broker */

/* For op tool_result, which gets no reply, the first is the answer's JSON. */
enum request_part {
    PART_CODE,
    PART_STDIN,
    PART_META,
    PART_FIRST_FILE
};

struct request_message {
    int64_t ref;
    const char *tenant;
    bool pushed;
    bool named;   /* the client chose its id */
    bool resumed; /* the previous scheduler left it unanswered; of a job, only op, id, user and meta are left
                   */
    int64_t size;
    const char *digest;
    const char *fault; /* why it is malformed, if it is; then it was pushed, and only id and meta are left */
    json_t *fields;    /* the checked request without its raw parts */
    struct request request;      /* those and the parts, once read */
    enum frontend_kind frontend; /* not sent: the scheduler knows it by the link */
};
extern const struct message_type request_message;
/* As MESSAGE_AS, and fills `request`. */
struct request_message *request_message_read(struct message *message);

/* Whether the tenant's results socket can take a message. */
struct consumer_message {
    const char *tenant;
    bool ready;
};
extern const struct message_type consumer_message;

/* Whether the tenant's clients leave more replies unread than they may. While they do, no more are made. */
struct congestion_message {
    const char *tenant;
    bool congested;
};
extern const struct message_type congestion_message;

/*
 * With no fields: a draining scheduler sends `stop_pushes`. The broker has the senders hang up, passes on all
 * that they had handed over, and then answers `pushes_stopped`.
 */

/* Both ways. The scheduler's has a stored result and its files as parts; the broker's says if it was `sent`.
 */
struct delivery_message {
    const char *tenant;
    int64_t cursor;
    bool sent;
};
extern const struct message_type delivery_message;

/* From the scheduler */

/* Parts: frames for the client, as they are. A pushed job's has none, since its result comes as a delivery.
 */
struct reply_message {
    int64_t ref;
    bool more; /* it is output or a tool call, and the request goes on */
    bool droppable;
    bool not_found; /* if it is `invalid`, then because there is no such job or session */
    bool conflict;  /* or because its id is taken, or its session cannot do it */
};
extern const struct message_type reply_message;

/*
 * That many requests have left the window. Credit for pushed ones is held back while the tenant's queue is
 * full. All credit comes slowly while the tenant is being refused, and pauses while it gives way to another.
 */
struct credit_message {
    const char *tenant;
    bool pushed;
    int64_t count;
    int64_t size;
};
extern const struct message_type credit_message;
