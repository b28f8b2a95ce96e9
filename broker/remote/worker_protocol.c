#include "broker/remote/worker_protocol.h"

#include <string.h>

bool worker_protocol_send(void *socket, const struct bytes *route, json_t *header, const struct bytes *parts,
                          size_t part_count)
{
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, header);
    json_decref(header);

    const struct bytes head[] = {route ? *route : bytes_of(""), buffer_bytes(&text)};
    return frames_send(socket, head + !route, COUNT_OF(head) - !route, parts, part_count) == 0;
}

struct message *worker_protocol_read(const struct frames *frames, size_t first)
{
    struct message *message = xcalloc(1, sizeof(*message));

    if (!frames->truncated && first < frames->count) {
        message->header = json_parse(frames->items[first], IGNORE_ERROR);
        message->part_count = frames->count - first - 1;
        message->parts = xcalloc(message->part_count, sizeof(*message->parts));
        memcpy(message->parts, frames->items + first + 1, message->part_count * sizeof(*message->parts));
    }

    struct bytes type = json_get_bytes(message->header, "type");
    message->type = strlen(type.data) == type.length ? type.data : "";
    return message;
}

bool message_is_among(const struct message *message, const char *const *types)
{
    return names_find(types, bytes_of(message->type)) >= 0;
}
