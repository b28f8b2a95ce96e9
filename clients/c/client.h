/*
 * A command's way into the pipeline. It speaks the public wire protocol on a DEALER socket, to a service that
 * is named, one that is up in the state folder, or a private one that it starts and stops. No call waits for
 * ever on a service that is gone.
 */
#pragma once

#include "config/pipeline_options.h"
#include "protocol/result.h"

#define AUTO_CLIENT CLEANUP(client_release)
#define AUTO_REPLY CLEANUP(reply_release)

enum {
    CLIENT_NO_TIMEOUT = -1
};

enum client_purpose {
    CLIENT_RUNS_JOBS,
    /* A session outlasts the command, so these two need a service that is up. */
    CLIENT_OPENS_SESSION,
    CLIENT_JOINS_SESSION /* whose settings were checked when it opened */
};

struct client_options {
    enum client_purpose purpose;
    struct pipeline_options pipeline;
    const char *tenant;     /* of the config; by default `local`, else the first */
    const char *profile;    /* whose settings must match a running service's; by default the tenant's usual */
    const char *connect;    /* an endpoint to use instead of the state folder */
    const char *key;        /* a key file from `lockgate keygen`, for CURVE */
    const char *server_key; /* the service's public key, or a file that holds it */
};

/* A message from the service. */
struct reply {
    json_t *header;                      /* the JSON frame, with any field that only a newer service knows */
    struct bytes text;                   /* the same, as it was sent */
    struct LIST_OF(struct bytes) frames; /* one for each entry of the header's `files` */
    bool is_result;
    /* What could be read of it. An unknown status is STATUS_COUNT, and no text of `error` is NULL. */
    struct result result;
};

struct client;

/* NULL on failure, with err->number EINVAL when the flags or the files they name are at fault. */
struct client *client_open(const struct client_options *options, struct error *err);
/* Stops a private pipeline, cancelling its jobs, and waits until it is gone. Accepts NULL in *client. */
void client_release(struct client **client);

/*
 * Does not wait for the answer, so many requests can be under way. Gives `request` an `id` if it has none,
 * and keeps a copy until the result with that id comes: if the connection is cut and comes back, the request
 * is sent again, which never runs it twice. `frames` go with the entries of its `files`.
 */
int client_send(struct client *client, json_t *request, const struct bytes *frames, size_t frame_count,
                struct error *err);
/*
 * The next message, of any type. Returns 1 with *reply set; 0 when `timeout_ms` passed or the wake descriptor
 * is readable; -1 when the service is gone.
 */
int client_receive(struct client *client, int timeout_ms, struct reply **reply, struct error *err);
/* Sends one request and waits for its result, dropping other messages. NULL on failure. */
struct reply *client_request(struct client *client, json_t *request, const struct bytes *frames,
                             size_t frame_count, struct error *err);

/* Makes client_receive return 0 while `fd`, such as a signalfd, is readable. It stays the caller's. */
void client_wake_on(struct client *client, int fd);
/* Whether the connection was ever cut, so that streamed output may have a gap. */
bool client_was_cut(const struct client *client);

/* Takes over `header`, and reads it into `result`. */
void reply_set_header(struct reply *reply, json_t *header);
void reply_release(struct reply **reply);
