#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "broker/http/answers.h"
#include "broker/http/http.h"

enum {
    HEARTBEAT_US = 15 * US_PER_SECOND,
    /* The part of queue.mib that a client may lag by and still get output. */
    STREAM_SHARE = 16
};

struct exchange *exchange_new(struct http_tenant *tenant, struct http_connection *connection,
                              struct call *call, const char *token)
{
    struct http_frontend *frontend = tenant->frontend;
    struct exchange *exchange = xmalloc(sizeof(*exchange));

    *exchange = (struct exchange){.tenant = tenant, .connection = connection, .call = *call};
    *call = (struct call){0};
    exchange->call.settings = settings_hold(frontend->settings);
    exchange->call.tenant = tenant->settings;
    exchange->call.openapi = frontend->openapi;
    snprintf(exchange->token, sizeof(exchange->token), "%s", token);
    TAILQ_INSERT_TAIL(&frontend->exchanges, exchange, next);
    if (!timer_is_running(frontend->tick))
        timer_fire_soon(frontend->tick);
    return exchange;
}

void exchange_move(struct exchange *exchange, struct exchange_list *list)
{
    if (exchange->list)
        TAILQ_REMOVE(exchange->list, exchange, in_list);
    exchange->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, exchange, in_list);
}

/* With timer_fire_soon, a flood of requests that are refused here would keep the loop from all else. */
void exchange_wake_tenant(struct http_tenant *tenant)
{
    if (!timer_is_running(tenant->wake))
        timer_start(tenant->wake, 0);
}

void exchange_release_input(struct exchange *exchange)
{
    struct http_tenant *tenant = exchange->tenant;

    exchange_move(exchange, NULL);
    tenant->input_size -= exchange->input_size;
    tenant->reserved_size -= exchange->reserved_size;
    exchange->input_size = exchange->reserved_size = 0;
    if (tenant->favoured == exchange)
        tenant->favoured = NULL;
    if (!TAILQ_EMPTY(&tenant->paused) || !TAILQ_EMPTY(&tenant->queue))
        exchange_wake_tenant(tenant);
}

static void stop_waiting(struct exchange *exchange)
{
    if (exchange->ref)
        table_remove(&exchange->tenant->frontend->pending_by_ref, TABLE_KEY(exchange->ref));
    exchange->ref = 0;
}

static void release_result(struct exchange *exchange)
{
    background_free(exchange->background);
    exchange->background = NULL;
    if (exchange->result)
        exchange->tenant->encoding_size -= exchange->result->body_size;
    message_release(&exchange->result);
}

void exchange_cut(struct exchange *exchange)
{
    exchange_release_input(exchange);
    stop_waiting(exchange);
    if (exchange->connection)
        http_connection_cut(exchange->connection);
}

void exchange_delete(struct exchange *exchange)
{
    release_result(exchange);
    exchange_release_input(exchange);
    stop_waiting(exchange);
    TAILQ_REMOVE(&exchange->tenant->frontend->exchanges, exchange, next);
    submission_release(&exchange->submission);
    buffer_release(&exchange->answer.body);
    buffer_release(&exchange->call.body);
    arena_release(&exchange->call.memory);
    settings_release(&exchange->call.settings);
    free(exchange);
}

/* To wait for the thread would hold up every tenant. A body keeps its turn and its budget meanwhile. */
void exchange_end(struct exchange *exchange)
{
    exchange->connection = NULL;
    if (!exchange->background)
        exchange_delete(exchange);
}

/* Unread answers */

static size_t output_budget(const struct http_tenant *tenant)
{
    return (size_t)tenant->frontend->settings->queue.mib * MIB;
}

static size_t count_output(const struct http_tenant *tenant)
{
    size_t size = tenant->encoding_size;
    const struct http_port *port;

    LIST_FOREACH (port, &tenant->ports, next)
        size += port->server->connections.held_size;
    return size;
}

void exchange_update_congestion(struct http_tenant *tenant)
{
    bool congested = count_output(tenant) > output_budget(tenant);
    struct http_port *port;

    LIST_FOREACH (port, &tenant->ports, next)
        port->server->output_is_short = congested;
    if (congested != tenant->congested)
        link_send_in_lane(tenant->frontend->scheduler, tenant->name,
                          HEADER(congestion_message, tenant->name, congested), NULL, 0, NULL);
    tenant->congested = congested;
}

/* Congestion stops new jobs, but any number of requests can be waiting for the result of one. */
static bool has_room_for(const struct exchange *exchange, const struct message *message)
{
    return message->body_size + exchange->connection->held_size <= SMALL_BODY_SIZE ||
           count_output(exchange->tenant) <= 2 * output_budget(exchange->tenant);
}

/* Answers */

static void respond(struct http_connection *connection, struct answer *answer, const struct http_pair *header,
                    bool more)
{
    AUTO_ARENA struct arena memory = {0};
    struct http_pairs headers = {0};
    /* An answer holds what a job wrote, so a browser must not run it, and a proxy must not keep it. */
    const struct http_pair always[] = {{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}};

    for (size_t i = 0; i < COUNT_OF(always); i++)
        *ARENA_APPEND(&memory, &headers) = always[i];
    if (answer->content_type)
        *ARENA_APPEND(&memory, &headers) = (struct http_pair){"Content-Type", answer->content_type};
    if (answer->retry_after > 0)
        *ARENA_APPEND(&memory, &headers) =
            (struct http_pair){"Retry-After", arena_printf(&memory, "%.0f", ceil(answer->retry_after))};
    if (header)
        *ARENA_APPEND(&memory, &headers) = *header;
    http_connection_respond(connection, answer->status, headers, &answer->body, more);
}

void exchange_respond(struct http_connection *connection, struct answer *answer,
                      const struct http_pair *header)
{
    respond(connection, answer, header, false);
}

void exchange_turn_away(const struct http_tenant *tenant, struct http_connection *connection, unsigned status,
                        const char *why, const struct http_pair *header)
{
    AUTO_MESSAGE struct message *message = submission_refuse(
        &(struct submission){0}, result_invalid("%s", why), tenant->frontend->settings->gate);
    struct answer answer;

    answer_as_on_the_wire(NULL, &(struct wire_reply){.message = message}, &answer);
    answer.status = status;
    respond(connection, &answer, header, false);
}

/* The stream begins with its first event, so that a refusal can still have its own status. */
static void send_events(struct exchange *exchange, struct buffer *events, bool more)
{
    struct answer first = {MHD_HTTP_OK, EVENTS_TYPE, .body = *events};

    if (exchange->is_streaming)
        http_connection_send(exchange->connection, &first.body, more);
    else /* nginx would hold the events back */
        respond(exchange->connection, &first, &(struct http_pair){"X-Accel-Buffering", "no"}, more);
    *events = (struct buffer){0};
    exchange->is_streaming = true;
    exchange->silent_since_us = clock_monotonic_us();
}

static void encode(void *context)
{
    struct exchange *exchange = context;
    struct answer *answer = &exchange->answer;

    exchange->call.route->write(
        &exchange->call, &(struct wire_reply){exchange->result, exchange->not_found, exchange->conflict},
        answer);
    exchange->wants_events &= exchange->is_streaming || answer->status == MHD_HTTP_OK;
    if (exchange->wants_events) {
        AUTO_BUFFER struct buffer result = answer->body;

        answer->body = (struct buffer){0};
        answer_append_event(&answer->body, buffer_bytes(&result));
    }
}

static void on_encoded(void *context)
{
    struct exchange *exchange = context;

    if (!exchange->connection) {
        exchange_delete(exchange);
        return;
    }
    release_result(exchange);
    if (exchange->wants_events)
        send_events(exchange, &exchange->answer.body, false);
    else
        respond(exchange->connection, &exchange->answer, NULL, false);
    exchange_update_congestion(exchange->tenant);
}

static void finish(struct exchange *exchange, struct message *result)
{
    stop_waiting(exchange);
    submission_release(&exchange->submission);
    if (!has_room_for(exchange, result)) {
        exchange_cut(exchange);
        return;
    }
    exchange->result = message_lend(result);
    exchange->tenant->encoding_size += result->body_size;
    if (result->body_size > SUBMISSION_INLINE_SIZE) {
        exchange->background =
            background_start(role_loop(exchange->tenant->frontend->role), encode, on_encoded, exchange);
        return;
    }
    encode(exchange);
    on_encoded(exchange);
}

void exchange_refuse(struct exchange *exchange, struct result *result)
{
    AUTO_MESSAGE struct message *message =
        submission_refuse(&exchange->submission, result, exchange->call.settings->gate);

    finish(exchange, message);
}

static void on_event(struct exchange *exchange, const struct message *message, bool droppable)
{
    struct buffer event = {0};

    exchange->output_cut |=
        droppable && (exchange->connection->held_size > output_budget(exchange->tenant) / STREAM_SHARE ||
                      !has_room_for(exchange, message));
    if (!exchange->wants_events || (droppable && exchange->output_cut))
        return;
    if (!has_room_for(exchange, message)) {
        exchange_cut(exchange);
        return;
    }
    answer_append_event(&event, message->parts[0]);
    send_events(exchange, &event, true);
    exchange_update_congestion(exchange->tenant);
}

void exchange_on_reply(struct exchange *exchange, const struct reply_message *reply, struct message *message)
{
    exchange->not_found = reply->not_found;
    exchange->conflict = reply->conflict;
    if (message->part_count == 0)
        exchange_cut(exchange);
    else if (reply->more)
        on_event(exchange, message, reply->droppable);
    else
        finish(exchange, message);
}

void exchange_tick(struct exchange *exchange, int64_t now_us)
{
    struct buffer comment = {0};

    if (!exchange->ref || !exchange->wants_events || now_us - exchange->silent_since_us < HEARTBEAT_US)
        return;
    buffer_append_string(&comment, ":\n\n");
    send_events(exchange, &comment, true);
}
