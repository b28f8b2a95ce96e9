/*
 * A route turns an HTTP request into a wire request, and its result into an HTTP answer. Neither step does
 * any I/O, and either may run on a thread.
 */
#pragma once

#include "broker/http/server/head.h"
#include "config/settings.h"
#include "protocol/message.h"

#define JSON_TYPE "application/json"
#define EVENTS_TYPE "text/event-stream"

/* From the path or the query, decoded. Untrusted. */
struct parameter {
    struct bytes name;
    struct bytes value;
};

struct call {
    const struct route *route;
    struct settings *settings; /* as they were when it came */
    const struct tenant_settings *tenant;
    const struct openapi *openapi;
    struct LIST_OF(struct parameter) parameters;
    bool accepts_events;
    struct buffer body;  /* released once it has been read */
    void *state;         /* what `read` leaves for `write` */
    struct arena memory; /* lasts as long as the call */
};

/* The JSON, then a frame for each file. They may borrow from the call's body. */
struct wire_request {
    struct LIST_OF(struct bytes) frames;
    struct buffer text;  /* for the first, if it is not the body */
    struct arena memory; /* for the others */
};

/* A result in JSON, then its files. It is `invalid` if `read` has failed. */
struct wire_reply {
    const struct message *message;
    bool not_found; /* see reply_message */
    bool conflict;
};

struct answer {
    unsigned status;
    const char *content_type;
    double retry_after; /* or 0 */
    struct buffer body;
};

enum body_kind {
    BODY_NONE,
    BODY_JSON,
    BODY_RAW
};

struct route {
    const char *method;
    const char *path; /* {NAME} is a parameter. As the last part, {path} takes all that is left. */
    enum body_kind body;
    const char *op; /* for `read`; or NULL */
    /* NULL for a route that asks the scheduler nothing. `write` then gets no reply. */
    int (*read)(struct call *call, struct wire_request *out, struct error *err);
    void (*write)(const struct call *call, const struct wire_reply *reply, struct answer *out);
};
