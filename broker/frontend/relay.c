#include <stdlib.h>
#include <string.h>

#include "broker/frontend/frontend.h"
#include "common/log.h"
#include "protocol/refusal.h"

/* A request that the scheduler has yet to answer. It holds enough to ask the next scheduler, but no payload.
 */
struct pending {
    TAILQ_ENTRY(pending) next;
    int64_t ref;
    struct entrance *entrance;
    struct envelope client; /* no frames: it was pushed */
    enum operation op;
    json_t *fields;
    struct bytes meta;
    char digest[DIGEST_SIZE];
    bool output_cut; /* a chunk was dropped, so later ones are too: a stream has no gaps */
};

static struct bytes bytes_copy(struct bytes bytes)
{
    return (struct bytes){xmemdup(bytes), bytes.length};
}

static struct pending *pending_new(struct entrance *entrance, const struct envelope *from,
                                   const struct decoded_request *request)
{
    struct front *front = entrance->front;
    struct pending *pending = xmalloc(sizeof(*pending));
    struct bytes *frames = xcalloc(from->count, sizeof(*frames));

    for (size_t i = 0; i < from->count; i++)
        frames[i] = bytes_copy(from->frames[i]);
    *pending = (struct pending){
        .ref = ++front->last_ref,
        .entrance = entrance,
        .client = {frames, from->count, xstrdup(from->key)},
        .op = request->op,
        .meta = bytes_copy(request->meta),
    };
    if (operation_is_job(request->op)) {
        request_digest(request, pending->digest);
        pending->fields = json_pack("{sO sO sO}", "op", json_object_get(request->fields, "op"), "id",
                                    json_object_get(request->fields, "id"), "user",
                                    json_object_get(request->fields, "user"));
    } else {
        pending->fields = json_incref(request->fields);
    }
    TAILQ_INSERT_TAIL(&front->pending, pending, next);
    table_put(&front->pending_by_ref, TABLE_KEY(pending->ref), pending);
    return pending;
}

static void pending_delete(struct front *front, struct pending *pending)
{
    TAILQ_REMOVE(&front->pending, pending, next);
    table_remove(&front->pending_by_ref, TABLE_KEY(pending->ref));
    for (size_t i = 0; i < pending->client.count; i++)
        free((void *)pending->client.frames[i].data);
    free((void *)pending->client.frames);
    free((void *)pending->client.key);
    free((void *)pending->meta.data);
    json_decref(pending->fields);
    free(pending);
}

/* Consumes `result`. */
static void refuse(struct entrance *entrance, const struct envelope *to, const json_t *fields,
                   struct bytes meta, json_t *result)
{
    AUTO_BUFFER struct buffer encoded = {0};

    json_reply_encode(&encoded, result, json_string_value(json_object_get(fields, "id")),
                      json_get_bool(entrance->front->settings, "gate"), meta);
    json_decref(result);

    struct bytes frame = buffer_bytes(&encoded);
    entrance_send(entrance, to, &frame, 1, false);
}

static void forward(struct door *door, const struct envelope *from, const struct decoded_request *request,
                    bool named)
{
    struct pending *pending =
        request->op == OP_TOOL_RESULT ? NULL : pending_new(door->entrance, from, request);
    size_t count = PART_FIRST_FILE + request->file_count;
    AUTO_FREE struct bytes *parts = xcalloc(count, sizeof(*parts));
    int64_t size = (int64_t)json_dumpb(request->fields, NULL, 0, JSON_COMPACT);

    parts[PART_CODE] = buffer_bytes(&request->code);
    parts[PART_STDIN] = buffer_bytes(&request->input);
    parts[PART_META] = request->meta;
    memcpy(parts + PART_FIRST_FILE, request->files, request->file_count * sizeof(*parts));
    for (size_t i = 0; i < count; i++)
        size += (int64_t)parts[i].length;
    window_add(&door->unsettled, size);
    link_send(door->entrance->front->scheduler,
              json_pack("{ss sI ss sb sI ss sO sb}", "type", "request", "ref",
                        (json_int_t)(pending ? pending->ref : 0), "tenant", door->entrance->name, "pushed",
                        from->count == 0, "size", (json_int_t)size, "digest", pending ? pending->digest : "",
                        "fields", request->fields, "named", named),
              parts, count);
}

void relay_request(struct door *door, const struct envelope *from, enum sender sender,
                   const struct bytes *frames, size_t count)
{
    struct entrance *entrance = door->entrance;
    AUTO_REQUEST struct decoded_request request = {0};
    struct error err;
    bool valid = request_decode(frames, count, sender, &entrance->front->limits, &request, &err) == 0;
    bool named = json_object_get(request.fields, "id");

    if (!named && (!valid || operation_is_job(request.op))) {
        char id[TOKEN_SIZE];

        token_make(id);
        json_object_set_new(request.fields, "id", json_string(id));
    }
    /* With its id, the refusal of a tool's answer would pass for the result of the job. */
    if (!valid)
        refuse(entrance, from, request.op == OP_TOOL_RESULT ? NULL : request.fields, request.meta,
               json_refusal_invalid("%s", err.message));
    else if (entrance->front->scheduler)
        forward(door, from, &request, named);
    else if (request.op != OP_TOOL_RESULT)
        refuse(entrance, from, request.fields, request.meta,
               json_refusal_unavailable("the service is stopping"));
}

static void on_answer(struct front *front, const struct message *message)
{
    int64_t ref = json_get_integer(message->header, "ref");
    struct pending *pending = table_get(&front->pending_by_ref, TABLE_KEY(ref));
    bool droppable = json_get_bool(message->header, "droppable");

    if (!pending || (droppable && pending->output_cut))
        return;
    if (message->part_count > 0 &&
        !entrance_send(pending->entrance, &pending->client, message->parts, message->part_count, droppable))
        pending->output_cut = true;
    if (!message_is(message, "event"))
        pending_delete(front, pending);
}

static void on_deliver(struct front *front, const struct message *message)
{
    const char *tenant = json_get_string(message->header, "tenant");
    struct entrance *entrance = entrance_find(front, tenant);
    bool sent = entrance && entrance_deliver(entrance, message->parts, message->part_count);

    link_send(front->scheduler,
              json_pack("{ss ss sI sb}", "type", "handed", "tenant", tenant, "cursor",
                        (json_int_t)json_get_integer(message->header, "cursor"), "sent", sent),
              NULL, 0);
}

static void on_credit(struct front *front, const json_t *header)
{
    struct entrance *entrance;

    /* A removed tenant is credited too, since it may come back. */
    LIST_FOREACH (entrance, &front->entrances, next) {
        struct door *door = &entrance->doors[json_get_bool(header, "pushed") ? DOOR_PUSH : DOOR_JOBS];

        if (strcmp(entrance->name, json_get_string(header, "tenant")) != 0)
            continue;
        door->unsettled.count -= json_get_integer(header, "count");
        door->unsettled.size -= json_get_integer(header, "size");
        port_wake(door->port, 0);
    }
}

static void on_message(void *context, struct message *received)
{
    AUTO_MESSAGE struct message *message = received;

    if (message_is(message, "credit"))
        on_credit(context, message->header);
    else if (message_is(message, "deliver"))
        on_deliver(context, message);
    else
        on_answer(context, message);
}

static void on_close(void *context, const struct error *why)
{
    struct front *front = context;

    if (why)
        log_error("link to the scheduler: %s", why->message);
    link_delete(front->scheduler);
    front->scheduler = NULL;
}

void relay_attach(struct front *front, int fd)
{
    struct link_options options = {
        .max_message_size = LINK_TRUSTED_SIZE,
        .on_message = on_message,
        .on_close = on_close,
        .context = front,
    };
    struct entrance *entrance;
    struct pending *pending;

    link_delete(front->scheduler);
    front->scheduler = link_new(role_loop(front->role), fd, &options);
    LIST_FOREACH (entrance, &front->entrances, next)
        entrance_restart(entrance);
    TAILQ_FOREACH (pending, &front->pending, next) {
        const struct bytes parts[] = {
            [PART_CODE] = bytes_of(""), [PART_STDIN] = bytes_of(""), [PART_META] = pending->meta};

        link_send(front->scheduler,
                  json_pack("{ss sI ss sb ss sO}", "type", "resume", "ref", (json_int_t)pending->ref,
                            "tenant", pending->entrance->name, "pushed", pending->client.count == 0, "digest",
                            pending->digest, "fields", pending->fields),
                  parts, COUNT_OF(parts));
    }
}

void relay_abandon(struct front *front)
{
    on_close(front, NULL);
    for (struct pending *pending; (pending = TAILQ_FIRST(&front->pending));) {
        /* Not `lost`: that is a final answer, and only the audit log can give one. */
        refuse(pending->entrance, &pending->client, pending->fields, pending->meta,
               json_refusal_unavailable(
                   "the service stopped before it could answer; send the request again with the "
                   "same id, which never runs a job twice"));
        pending_delete(front, pending);
    }
}
