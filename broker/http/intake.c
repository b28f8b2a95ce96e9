#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/http/access.h"
#include "broker/http/http.h"
#include "broker/http/requests.h"
#include "broker/http/routes.h"

#define TOO_LARGE "the body is too large: the limit is %zu bytes"

enum {
    /* The part of queue.mib that bodies may take up. */
    INPUT_SHARE = 4,
    /* Bodies that state a size up to this have a further part, so that they wait for no large one. */
    MEDIUM_BODY_SIZE = MIB,
    MEDIUM_SHARE = 16,
    /* Beyond the code and the files: `meta`, the list of files, and the other fields. */
    OTHER_FIELDS_SIZE = 8 * MIB,
    /* Both the files, in base64, and stdin can be of the full size. */
    FILES_GROWTH = 3,
    ESCAPE_GROWTH = 6 /* a byte written as \u0001 */
};

/* The head */

static size_t max_body_size(const struct route *route, const struct settings *settings)
{
    struct request_limits limits = submission_limits(settings);

    if (route->body == BODY_JSON)
        return FILES_GROWTH * limits.files_size + ESCAPE_GROWTH * limits.code_size + OTHER_FIELDS_SIZE;
    return route->body == BODY_RAW ? limits.files_size : 0;
}

/* A web page can send a form or plain text to any address, but JSON only where it is invited to. */
static unsigned check_body(const struct http_head *head, const struct call *call, int64_t size,
                           struct error *err)
{
    const char *coding = http_head_get(head, "Content-Encoding");
    bool is_given = size != 0 || http_head_get(head, "Content-Type");

    if (call->route->body == BODY_JSON && is_given && !http_head_has_type(head, "Content-Type", JSON_TYPE)) {
        error_format(err, 0, "this route takes JSON: send the header \"Content-Type: " JSON_TYPE "\"");
        return MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
    }
    if (coding && strcasecmp(coding, "identity") != 0) {
        error_format(err, 0, "a body cannot be compressed: send it without a Content-Encoding");
        return MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
    }
    if (http_head_get(head, "Content-Range")) {
        error_format(err, 0, "a body must be whole: send it without a Content-Range");
        return MHD_HTTP_BAD_REQUEST;
    }
    if (size > (int64_t)call->body.cap) {
        error_format(err, 0, TOO_LARGE, call->body.cap);
        return MHD_HTTP_CONTENT_TOO_LARGE;
    }
    return 0;
}

/* Returns 0, or the HTTP status of a refusal. */
static unsigned check_head(const struct http_tenant *tenant, const struct http_head *head, struct call *call,
                           int64_t size, char token[HTTP_TOKEN_DIGEST_SIZE], struct buffer *allowed,
                           struct error *err)
{
    unsigned status = access_check(tenant->settings, head, token, err);

    if (status)
        return status;
    if (!routes_find(head, call, allowed)) {
        if (allowed->length > 0)
            error_format(err, 0, "this path takes only %s", allowed->data);
        else
            error_format(err, 0, "there is no such route: try POST /v1/run, or see GET /v1/openapi.json");
        return allowed->length > 0 ? MHD_HTTP_METHOD_NOT_ALLOWED : MHD_HTTP_NOT_FOUND;
    }
    /* A cap of 0 would be none. Some clients send {} with every request. */
    call->body.cap = MAX(max_body_size(call->route, tenant->frontend->settings), SMALL_BODY_SIZE);
    call->accepts_events = http_head_has_type(head, "Accept", EVENTS_TYPE);
    return check_body(head, call, size, err);
}

static void *on_head(void *owner, struct http_connection *connection, const struct http_head *head)
{
    struct http_tenant *tenant = owner;
    AUTO_BUFFER struct buffer allowed = {0};
    struct call call = {0};
    char token[HTTP_TOKEN_DIGEST_SIZE];
    struct error err;
    int64_t size = 0;
    unsigned status = http_head_check(head, &size, &err) < 0
                          ? MHD_HTTP_BAD_REQUEST
                          : check_head(tenant, head, &call, size, token, &allowed, &err);
    const struct http_pair challenge = {"WWW-Authenticate",
                                        "Basic realm=\"lockgate\", Bearer realm=\"lockgate\""};
    const struct http_pair methods = {"Allow", allowed.data};

    if (status == 0) {
        struct exchange *exchange = exchange_new(tenant, connection, &call, token);

        exchange->stated_size = size;
        return exchange;
    }
    exchange_turn_away(tenant, connection, status, err.message,
                       status == MHD_HTTP_UNAUTHORIZED         ? &challenge
                       : status == MHD_HTTP_METHOD_NOT_ALLOWED ? &methods
                                                               : NULL);
    arena_release(&call.memory);
    return NULL;
}

/* The body */

static size_t queue_size(const struct http_tenant *tenant)
{
    return (size_t)tenant->frontend->settings->queue.mib * MIB;
}

/* All of its size at once, so that it never has to wait again. */
static bool reserve_medium(struct exchange *exchange)
{
    struct http_tenant *tenant = exchange->tenant;

    if (exchange->reserved_size == 0 && exchange->stated_size != HTTP_CHUNKED &&
        exchange->stated_size <= MEDIUM_BODY_SIZE &&
        tenant->reserved_size <= queue_size(tenant) / MEDIUM_SHARE) {
        exchange->reserved_size = (size_t)exchange->stated_size;
        tenant->reserved_size += exchange->reserved_size;
    }
    return exchange->reserved_size > 0;
}

/* Over the budget one body at a time is still read, or all could be left waiting for each other. */
static bool may_read_on(struct exchange *exchange)
{
    struct http_tenant *tenant = exchange->tenant;

    if (exchange->input_size <= SMALL_BODY_SIZE || tenant->input_size <= queue_size(tenant) / INPUT_SHARE ||
        reserve_medium(exchange))
        return true;
    if (!tenant->favoured)
        tenant->favoured = exchange;
    return tenant->favoured == exchange;
}

static void update_shortage(struct http_tenant *tenant)
{
    struct http_port *port;

    LIST_FOREACH (port, &tenant->ports, next)
        port->server->input_is_short = !TAILQ_EMPTY(&tenant->paused);
}

/* A chunked body cannot be answered before its end, so the rest is dropped, up to as much again. */
static void drop_surplus(struct exchange *exchange, size_t size)
{
    if (exchange->list)
        http_connection_pause(exchange->connection, false);
    exchange_release_input(exchange);
    buffer_release(&exchange->call.body);
    exchange->surplus_size += size;
    if (exchange->surplus_size > exchange->call.body.cap)
        exchange_cut(exchange);
}

static void on_body(void *request, struct bytes piece)
{
    struct exchange *exchange = request;
    struct http_tenant *tenant = exchange->tenant;

    if (exchange->surplus_size > 0 || !buffer_append(&exchange->call.body, piece.data, piece.length)) {
        drop_surplus(exchange, piece.length);
        return;
    }
    exchange->input_size += piece.length;
    tenant->input_size += piece.length;
    if (exchange->list || (int64_t)exchange->input_size == exchange->stated_size || may_read_on(exchange))
        return;
    exchange_move(exchange, &tenant->paused);
    http_connection_pause(exchange->connection, true);
    update_shortage(tenant);
}

static void on_whole(void *request)
{
    struct exchange *exchange = request;
    const struct route *route = exchange->call.route;

    if (exchange->surplus_size > 0) {
        AUTO_FREE char *why = xasprintf(TOO_LARGE, exchange->call.body.cap);

        exchange_turn_away(exchange->tenant, exchange->connection, MHD_HTTP_CONTENT_TOO_LARGE, why, NULL);
    } else if (!route->read) {
        route->write(&exchange->call, NULL, &exchange->answer);
        exchange_respond(exchange->connection, &exchange->answer, NULL);
    } else {
        exchange_move(exchange, &exchange->tenant->queue);
        exchange_wake_tenant(exchange->tenant);
    }
}

static void on_done(void *request)
{
    exchange_end(request);
}

const struct http_handlers http_intake_handlers = {on_head, on_body, on_whole, on_done};

/* Passing it on */

static void decode(void *context)
{
    struct exchange *exchange = context;
    struct call *call = &exchange->call;
    CLEANUP(wire_request_release) struct wire_request wire = {0};
    const struct request_limits limits = submission_limits(call->settings);
    struct error err;

    if (call->route->read(call, &wire, &err) < 0)
        submission_fail(&exchange->submission,
                        call->route->body == BODY_JSON ? buffer_bytes(&call->body) : bytes_of(""),
                        err.message);
    else
        submission_decode(&exchange->submission, wire.frames.items, wire.frames.count, SENDER_DEALER,
                          &limits);
    buffer_release(&call->body);
}

static void on_decoded(void *context)
{
    struct exchange *exchange = context;

    background_free(exchange->background);
    exchange->background = NULL;
    exchange->is_decoded = true;
    exchange_wake_tenant(exchange->tenant);
    if (!exchange->connection)
        exchange_delete(exchange);
}

/* A large one is decoded in the background, so that it holds up no other tenant. */
static bool finish_decoding(struct exchange *exchange)
{
    if (exchange->is_decoded || exchange->background)
        return exchange->is_decoded;
    if (exchange->call.body.length > SUBMISSION_INLINE_SIZE) {
        exchange->background =
            background_start(role_loop(exchange->tenant->frontend->role), decode, on_decoded, exchange);
        return false;
    }
    decode(exchange);
    return true;
}

static void forward(struct exchange *exchange)
{
    struct http_tenant *tenant = exchange->tenant;
    struct http_frontend *frontend = tenant->frontend;
    struct submission *submission = &exchange->submission;

    exchange->wants_events = json_get_bool(submission->fields, "stream") ||
                             json_array_size(json_object_get(submission->fields, "tools")) > 0;
    exchange->silent_since_us = clock_monotonic_us();
    if (submission->op == OP_TOOL_RESULT) {
        exchange_respond(exchange->connection, &(struct answer){.status = MHD_HTTP_ACCEPTED}, NULL);
    } else {
        exchange->ref = ++frontend->last_ref;
        table_put(&frontend->pending_by_ref, TABLE_KEY(exchange->ref), exchange);
    }
    submission_send(submission,
                    (struct submission_route){frontend->scheduler, tenant->name, .ref = exchange->ref}, 0,
                    &tenant->unsettled);
}

static bool may_pass_on(const struct http_tenant *tenant)
{
    if (!tenant->frontend->scheduler)
        return tenant->frontend->drain_timer != NULL;
    return tenant->unsettled.count < WINDOW_REQUESTS && tenant->unsettled.size < WINDOW_SIZE;
}

void http_intake_advance(void *context)
{
    struct http_tenant *tenant = context;
    struct exchange *exchange;

    /* One at a time, and then the loop's other work: a malformed one uses up none of the window. */
    if ((exchange = TAILQ_FIRST(&tenant->queue)) && may_pass_on(tenant) && finish_decoding(exchange)) {
        exchange_release_input(exchange);
        if (exchange->submission.fault)
            exchange_refuse(exchange, result_invalid("%s", exchange->submission.fault));
        else if (!tenant->frontend->scheduler)
            exchange_refuse(exchange, result_unavailable("the service is stopping"));
        else
            forward(exchange);
    }
    for (struct exchange *following = TAILQ_FIRST(&tenant->paused); (exchange = following);) {
        following = TAILQ_NEXT(exchange, in_list);
        if (!may_read_on(exchange))
            continue;
        exchange_move(exchange, NULL);
        http_connection_pause(exchange->connection, false);
    }
    update_shortage(tenant);
}
