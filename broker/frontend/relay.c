#include <stdlib.h>
#include <string.h>

#include "broker/frontend/frontend.h"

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
    bool output_cut; /* a chunk was dropped, so later ones are too: a stream has no gaps */
};

static struct pending *pending_new(struct tenant_listener *listener, const struct envelope *from,
                                   const struct decoded_request *request)
{
    struct frontend *frontend = listener->frontend;
    struct pending *pending = xmalloc(sizeof(*pending));

    *pending = (struct pending){.ref = ++frontend->last_ref, .listener = listener};
    struct bytes *frames = arena_allocate(&pending->memory, from->count * sizeof(*frames));
    for (size_t i = 0; i < from->count; i++)
        frames[i] = arena_copy(&pending->memory, from->frames[i]);
    pending->client =
        (struct envelope){frames, from->count, arena_copy(&pending->memory, bytes_of(from->key)).data};
    pending->meta = arena_copy(&pending->memory, request->meta);
    if (operation_is_job(request->op)) {
        request_digest(request, pending->digest);
        pending->fields = json_pack("{sO sO sO}", "op", json_object_get(request->fields, "op"), "id",
                                    json_object_get(request->fields, "id"), "user",
                                    json_object_get(request->fields, "user"));
    } else {
        pending->fields = json_incref(request->fields);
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
    tenant_listener_send(listener, to, &frame, 1, false);
}

static void forward(struct tenant_socket *socket, const struct envelope *from,
                    const struct decoded_request *request, bool named)
{
    struct pending *pending =
        request->op == OP_TOOL_RESULT ? NULL : pending_new(socket->listener, from, request);
    size_t count = PART_FIRST_FILE + request->file_count;
    AUTO_FREE struct bytes *parts = xcalloc(count, sizeof(*parts));
    int64_t size = (int64_t)json_dumpb(request->fields, NULL, 0, JSON_COMPACT);

    parts[PART_CODE] = buffer_bytes(&request->code);
    parts[PART_STDIN] = buffer_bytes(&request->input);
    parts[PART_META] = request->meta;
    memcpy(parts + PART_FIRST_FILE, request->files, request->file_count * sizeof(*parts));
    for (size_t i = 0; i < count; i++)
        size += (int64_t)parts[i].length;
    window_add(&socket->unsettled, size);
    link_send(socket->listener->frontend->scheduler,
              HEADER(request_message, .ref = pending ? pending->ref : 0, .tenant = socket->listener->name,
                     .pushed = from->count == 0, .named = named, .size = size,
                     .digest = pending ? pending->digest : "", .fields = request->fields),
              parts, count);
}

void relay_request(struct tenant_socket *socket, const struct envelope *from, enum sender sender,
                   const struct bytes *frames, size_t count)
{
    struct tenant_listener *listener = socket->listener;
    AUTO_REQUEST struct decoded_request request = {0};
    struct error err;
    bool valid = request_decode(frames, count, sender, &listener->frontend->limits, &request, &err) == 0;
    bool named = json_object_get(request.fields, "id");

    if (!named && (!valid || operation_is_job(request.op))) {
        char id[TOKEN_SIZE];

        token_make(id);
        json_object_set_new(request.fields, "id", json_string(id));
    }
    /* With its id, the refusal of a tool's answer would pass for the result of the job. */
    if (!valid)
        refuse(listener, from, request.op == OP_TOOL_RESULT ? NULL : request.fields, request.meta,
               result_invalid("%s", err.message));
    else if (listener->frontend->scheduler)
        forward(socket, from, &request, named);
    else if (request.op != OP_TOOL_RESULT)
        refuse(listener, from, request.fields, request.meta, result_unavailable("the service is stopping"));
}

static void on_reply(struct frontend *frontend, const struct reply_message *reply,
                     const struct message *message)
{
    struct pending *pending = table_get(&frontend->pending_by_ref, TABLE_KEY(reply->ref));

    if (!pending || (reply->droppable && pending->output_cut))
        return;
    if (message->part_count > 0 && !tenant_listener_send(pending->listener, &pending->client, message->parts,
                                                         message->part_count, reply->droppable))
        pending->output_cut = true;
    if (!reply->more)
        pending_delete(frontend, pending);
}

static void on_delivery(struct frontend *frontend, const struct delivery_message *delivery,
                        const struct message *message)
{
    struct tenant_listener *listener = tenant_listener_find(frontend, delivery->tenant);
    bool sent = listener && tenant_listener_deliver(listener, message->parts, message->part_count);

    link_send(frontend->scheduler, HEADER(delivery_message, delivery->tenant, delivery->cursor, sent), NULL,
              0);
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

        link_send(frontend->scheduler,
                  HEADER(request_message, .ref = pending->ref, .tenant = pending->listener->name,
                         .pushed = pending->client.count == 0, .resumed = true, .digest = pending->digest,
                         .fields = pending->fields),
                  parts, COUNT_OF(parts));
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
