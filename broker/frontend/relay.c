#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/frontend/frontend.h"
#include "common/log.h"

enum {
    PARTING_POLL_US = 2 * US_PER_MS,
    /* How long senders get to reach a pause between messages, and how long they may then be silent. */
    PARTING_US = 2 * US_PER_SECOND,
    HANG_UP_US = 5 * US_PER_SECOND
};

/* A request that the scheduler has yet to answer. It holds enough to ask the next scheduler, but no payload.
 */
struct pending {
    TAILQ_ENTRY(pending) next;
    int64_t ref;
    struct tenant_listener *listener;
    struct envelope client; /* no frames: it was pushed */
    json_t *fields;
    struct bytes meta;
    struct arena memory; /* for `client` and `meta` */
    char digest[DIGEST_SIZE];
    const char *fault; /* or NULL */
    bool output_cut;   /* a chunk was dropped, so later ones are too: a stream has no gaps */
};

static struct pending *pending_new(struct tenant_listener *listener, const struct arrival *arrival)
{
    struct frontend *frontend = listener->frontend;
    const struct envelope *from = &arrival->from;
    struct pending *pending = xmalloc(sizeof(*pending));

    *pending = (struct pending){.ref = ++frontend->last_ref, .listener = listener};
    struct bytes *frames = arena_allocate(&pending->memory, from->count * sizeof(*frames));
    for (size_t i = 0; i < from->count; i++)
        frames[i] = arena_copy(&pending->memory, from->frames[i]);
    pending->client = (struct envelope){
        frames, from->count, arena_copy(&pending->memory, bytes_of(from->key)).data, from->connection};
    pending->meta = arena_copy(&pending->memory, arrival->payload->parts[PART_META]);
    memcpy(pending->digest, arrival->digest, sizeof(pending->digest));
    if (!arrival->valid)
        pending->fault = arena_take(&pending->memory, xstrdup(arrival->fault.message));
    if (!arrival->valid || operation_is_job(arrival->op)) {
        bool has_op = arrival->op < OP_COUNT && operation_is_job(arrival->op);

        pending->fields = json_pack("{ss sO sO}", "op", operation_names[has_op ? arrival->op : OP_RUN], "id",
                                    json_object_get(arrival->fields, "id"), "user",
                                    json_object_get(arrival->fields, "user"));
    } else {
        pending->fields = json_incref(arrival->fields);
    }
    TAILQ_INSERT_TAIL(&frontend->pending, pending, next);
    table_put(&frontend->pending_by_ref, TABLE_KEY(pending->ref), pending);
    return pending;
}

static void pending_delete(struct frontend *frontend, struct pending *pending)
{
    TAILQ_REMOVE(&frontend->pending, pending, next);
    table_remove(&frontend->pending_by_ref, TABLE_KEY(pending->ref));
    arena_release(&pending->memory);
    json_decref(pending->fields);
    free(pending);
}

/* Consumes `result`. */
static void refuse(struct tenant_listener *listener, const struct envelope *to, const json_t *fields,
                   struct bytes meta, struct result *result)
{
    AUTO_BUFFER struct buffer encoded = {0};

    result_encode_reply(&encoded, result, json_string_value(json_object_get(fields, "id")),
                        listener->frontend->settings->gate, meta);
    result_delete(result);

    struct bytes frame = buffer_bytes(&encoded);
    AUTO_MESSAGE struct message *message = message_of_parts(&frame, 1);
    tenant_listener_send(listener, to, message, false);
}

static void forward(struct tenant_socket *socket, const struct arrival *arrival)
{
    struct tenant_listener *listener = socket->listener;
    struct pending *pending =
        arrival->valid && arrival->op == OP_TOOL_RESULT ? NULL : pending_new(listener, arrival);
    json_t *fields = arrival->valid ? arrival->fields : pending->fields;
    struct message *payload = arrival->payload;
    int64_t size = (int64_t)(json_dumpb(fields, NULL, 0, JSON_COMPACT) + payload->body_size +
                             parts_size(arrival->from.frames, arrival->from.count));

    window_add(&socket->unsettled, size);
    if (arrival->sender == SENDER_PUSH)
        listener->last_push_us = clock_monotonic_us();
    link_send_in_lane(listener->frontend->scheduler, listener->name,
                      HEADER(request_message, .ref = pending ? pending->ref : 0, .tenant = listener->name,
                             .pushed = arrival->from.count == 0, .named = arrival->named, .size = size,
                             .digest = arrival->digest, .fault = pending ? pending->fault : NULL,
                             .fields = fields),
                      payload->parts, payload->part_count, payload);
}

void relay_request(struct tenant_socket *socket, struct arrival *arrival)
{
    struct tenant_listener *listener = socket->listener;
    struct bytes meta = arrival->payload->parts[PART_META];
    bool is_answer = arrival->op == OP_TOOL_RESULT;

    /* The refusal of a pushed request is recorded, since nobody may be there to hear it. */
    if (listener->frontend->scheduler && (arrival->valid || arrival->sender == SENDER_PUSH))
        forward(socket, arrival);
    /* With its id, the refusal of a tool's answer would pass for the result of the job. */
    else if (!arrival->valid)
        refuse(listener, &arrival->from, is_answer ? NULL : arrival->fields, meta,
               result_invalid("%s", arrival->fault.message));
    else if (!is_answer)
        refuse(listener, &arrival->from, arrival->fields, meta,
               result_unavailable("the service is stopping"));
}

static void on_reply(struct frontend *frontend, const struct reply_message *reply, struct message *message)
{
    struct pending *pending = table_get(&frontend->pending_by_ref, TABLE_KEY(reply->ref));

    if (!pending || (reply->droppable && pending->output_cut))
        return;
    if (message->part_count > 0 &&
        !tenant_listener_send(pending->listener, &pending->client, message, reply->droppable))
        pending->output_cut = true;
    if (!reply->more)
        pending_delete(frontend, pending);
}

static void on_delivery(struct frontend *frontend, const struct delivery_message *delivery,
                        struct message *message)
{
    struct tenant_listener *listener = tenant_listener_find(frontend, delivery->tenant);
    bool sent = listener && tenant_listener_deliver(listener, message);

    link_send_in_lane(frontend->scheduler, delivery->tenant,
                      HEADER(delivery_message, delivery->tenant, delivery->cursor, sent), NULL, 0, NULL);
}

static void on_parting_timer(void *context)
{
    struct frontend *frontend = context;
    int64_t now_us = clock_monotonic_us();
    bool all_read = true;
    struct tenant_listener *listener;

    LIST_FOREACH (listener, &frontend->tenants, next) {
        struct port *port = listener->sockets[SOCKET_PUSH].port;
        bool is_silent = now_us - MAX(listener->last_push_us, frontend->parting_since_us) > HANG_UP_US;

        if (port && is_silent && !port_has_message(port) &&
            connections_cut(port_connections(port), NULL, NULL) > 0)
            log_warning("a sender of tenant %s did not hang up in time; jobs that it pushed may be lost",
                        listener->name);
        all_read &= tenant_listener_stop_pushes(listener, now_us - frontend->parting_since_us > PARTING_US);
    }
    /* Once the link is empty, this cannot overtake a job in its lane. */
    if (all_read && link_backlog(frontend->scheduler) == 0)
        link_send(frontend->scheduler, message_bare_header("pushes_stopped"), NULL, 0);
    else
        timer_start(frontend->parting_timer, PARTING_POLL_US);
}

static void stop_pushes(struct frontend *frontend)
{
    if (!frontend->parting_timer)
        frontend->parting_timer = timer_new(role_loop(frontend->role), on_parting_timer, frontend);
    frontend->parting_since_us = clock_monotonic_us();
    on_parting_timer(frontend);
}

static void on_credit(struct frontend *frontend, const struct credit_message *credit)
{
    struct tenant_listener *listener = tenant_listener_find(frontend, credit->tenant);

    if (!listener)
        return;

    struct tenant_socket *socket = &listener->sockets[credit->pushed ? SOCKET_PUSH : SOCKET_JOBS];
    socket->unsettled.count -= credit->count;
    socket->unsettled.size -= credit->size;
    port_wake(socket->port, 0);
}

static void on_message(void *context, struct message *received)
{
    AUTO_MESSAGE struct message *message = received;
    const struct reply_message *reply = MESSAGE_AS(message, reply_message);
    const struct delivery_message *delivery = MESSAGE_AS(message, delivery_message);
    const struct credit_message *credit = MESSAGE_AS(message, credit_message);

    if (reply)
        on_reply(context, reply, message);
    else if (delivery)
        on_delivery(context, delivery, message);
    else if (credit)
        on_credit(context, credit);
    else if (message_is(message, "stop_pushes"))
        stop_pushes(context);
}

static void on_close(void *context, const struct error *why)
{
    link_drop(&((struct frontend *)context)->scheduler, "scheduler", why);
}

void relay_attach(struct frontend *frontend, int fd)
{
    struct tenant_listener *listener;
    struct pending *pending;

    link_delete(frontend->scheduler);
    frontend->scheduler = link_to_role(role_loop(frontend->role), fd, on_message, on_close, frontend);
    LIST_FOREACH (listener, &frontend->tenants, next)
        tenant_listener_restart(listener);
    TAILQ_FOREACH (pending, &frontend->pending, next) {
        const struct bytes parts[] = {
            [PART_CODE] = bytes_of(""), [PART_STDIN] = bytes_of(""), [PART_META] = pending->meta};

        link_send_in_lane(frontend->scheduler, pending->listener->name,
                          HEADER(request_message, .ref = pending->ref, .tenant = pending->listener->name,
                                 .pushed = pending->client.count == 0, .resumed = true,
                                 .digest = pending->digest, .fault = pending->fault,
                                 .fields = pending->fields),
                          parts, COUNT_OF(parts), NULL);
    }
}

void relay_abandon(struct frontend *frontend)
{
    on_close(frontend, NULL);
    for (struct pending *pending; (pending = TAILQ_FIRST(&frontend->pending));) {
        /* Not `lost`: that is a final answer, and only the audit log can give one. */
        refuse(
            pending->listener, &pending->client, pending->fields, pending->meta,
            result_unavailable("the service stopped before it could answer; send the request again with the "
                               "same id, which never runs a job twice"));
        pending_delete(frontend, pending);
    }
}
