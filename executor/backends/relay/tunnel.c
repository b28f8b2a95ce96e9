#include "executor/backends/relay/tunnel.h"

#include <sys/param.h>

static void append_number(struct buffer *out, size_t number)
{
    char encoded[MESSAGE_NUMBER_SIZE];

    message_write_number(encoded, number);
    buffer_append(out, encoded, sizeof(encoded));
}

void tunnel_send(struct link *link, json_t *header, const struct bytes *parts, size_t part_count)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer framed = {0};

    json_append(&text, header);
    json_decref(header);
    append_number(&framed, 0); /* the body's size, below */
    append_number(&framed, 0);
    for (size_t i = 0; i <= part_count; i++) {
        struct bytes piece = i == 0 ? buffer_bytes(&text) : parts[i - 1];

        append_number(&framed, piece.length);
        buffer_append(&framed, piece.data, piece.length);
    }
    message_write_number(framed.data, framed.length - MESSAGE_PREFIX_SIZE);
    for (size_t sent = 0; sent < framed.length; sent += TUNNEL_CHUNK_SIZE) {
        struct bytes chunk = {framed.data + sent, MIN(framed.length - sent, TUNNEL_CHUNK_SIZE)};

        link_send(link, message_bare_header("channel"), &chunk, 1);
    }
}

/* True once the buffer holds `size` bytes. */
static bool fill(struct buffer *buffer, size_t size, struct bytes *input)
{
    size_t count = MIN(input->length, size - buffer->length);

    buffer_append(buffer, input->data, count);
    *input = (struct bytes){input->data + count, input->length - count};
    return buffer->length == size;
}

int tunnel_receive(struct tunnel *tunnel, struct bytes *input, struct message **message, struct error *err)
{
    *message = NULL;
    if (!fill(&tunnel->prefix, MESSAGE_PREFIX_SIZE, input))
        return 0;
    size_t size = message_read_number(tunnel->prefix.data);
    if (size < MESSAGE_NUMBER_SIZE || size > tunnel->max_message_size ||
        message_read_number(tunnel->prefix.data + MESSAGE_NUMBER_SIZE) != 0)
        return error_set(err, "a message has a bad prefix");
    if (!fill(&tunnel->body, size, input))
        return 0;
    struct bytes header = {tunnel->body.data + MESSAGE_NUMBER_SIZE,
                           MIN(message_read_number(tunnel->body.data), size - MESSAGE_NUMBER_SIZE)};
    if (header.length > tunnel->max_header_size || !json_is_modest(header))
        return error_set(err, "a message's header is too large");
    buffer_clear(&tunnel->prefix);
    *message = message_decode(buffer_take(&tunnel->body), size, err);
    return *message ? 0 : -1;
}

void tunnel_release(struct tunnel *tunnel)
{
    buffer_release(&tunnel->prefix);
    buffer_release(&tunnel->body);
}
