#include "broker/frontend/arrival.h"

#include <stdlib.h>
#include <string.h>

#include "common/background.h"
#include "protocol/broker_messages.h"

enum {
    /* Even as JSON of the costliest kind, this takes about a millisecond. */
    MAX_INLINE_SIZE = 32 * 1024
};

static struct message *pack(const struct decoded_request *request, bool valid)
{
    size_t file_count = valid ? request->file_count : 0;
    AUTO_FREE struct bytes *parts = xcalloc(PART_FIRST_FILE + file_count, sizeof(*parts));

    parts[PART_META] = request->meta;
    if (valid) {
        parts[PART_CODE] = buffer_bytes(&request->code);
        parts[PART_STDIN] = buffer_bytes(&request->input);
        memcpy(parts + PART_FIRST_FILE, request->files, file_count * sizeof(*parts));
    }
    return message_of_parts(parts, PART_FIRST_FILE + file_count);
}

static void decode(void *context)
{
    struct arrival *arrival = context;
    struct frames *frames = &arrival->frames;
    AUTO_REQUEST struct decoded_request request = {0};

    arrival->valid = request_decode(frames->items + arrival->body_start, frames->count - arrival->body_start,
                                    arrival->sender, &arrival->limits, &request, &arrival->fault) == 0;
    arrival->op = request.op;
    arrival->fields = json_incref(request.fields);
    arrival->named = json_object_get(request.fields, "id");
    if (!arrival->named && (!arrival->valid || operation_is_job(request.op))) {
        char id[TOKEN_SIZE];

        token_make(id);
        json_object_set_new(request.fields, "id", json_string(id));
    }
    if (arrival->valid && operation_is_job(request.op))
        request_digest(&request, arrival->digest);
    arrival->payload = pack(&request, arrival->valid);
    while (frames->count > arrival->body_start)
        zmq_msg_close(&frames->messages[--frames->count]);
}

static void on_decoded(void *context)
{
    struct arrival *arrival = context;

    background_free(arrival->decoding);
    arrival->decoding = NULL;
    arrival->decoded = true;
    port_wake(arrival->port, 0);
}

void arrival_decode(struct arrival *arrival, struct event_base *loop, struct port *port)
{
    arrival->port = port;
    if (arrival->frames.total_size > MAX_INLINE_SIZE) {
        arrival->decoding = background_start(loop, decode, on_decoded, arrival);
        return;
    }
    decode(arrival);
    arrival->decoded = true;
}

void arrival_delete(struct arrival *arrival)
{
    if (!arrival)
        return;
    background_free(arrival->decoding);
    frames_release(&arrival->frames);
    json_decref(arrival->fields);
    message_delete(arrival->payload);
    free(arrival);
}
