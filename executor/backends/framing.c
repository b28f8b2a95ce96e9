#include "executor/backends/framing.h"

#include <sys/param.h>

enum {
    MIN_BORROWED_SIZE = 4096
};

static void append_number(struct buffer *out, size_t number)
{
    char encoded[MESSAGE_NUMBER_SIZE];

    message_write_number(encoded, number);
    buffer_append(out, encoded, sizeof(encoded));
}

void frame_write(json_t *header, const struct bytes *parts, size_t part_count, struct message *owner,
                 frame_sink *sink, void *context)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer copied = {0};

    json_append(&text, header);
    json_decref(header);
    append_number(&copied,
                  (1 + part_count) * MESSAGE_NUMBER_SIZE + text.length + parts_size(parts, part_count));
    append_number(&copied, 0);
    for (size_t i = 0; i <= part_count; i++) {
        struct bytes piece = i == 0 ? buffer_bytes(&text) : parts[i - 1];

        append_number(&copied, piece.length);
        if (piece.length < MIN_BORROWED_SIZE || !message_holds(owner, piece)) {
            buffer_append(&copied, piece.data, piece.length);
            continue;
        }
        sink(context, buffer_bytes(&copied), NULL);
        buffer_clear(&copied);
        sink(context, piece, owner);
    }
    if (copied.length > 0)
        sink(context, buffer_bytes(&copied), NULL);
}

/* True once the buffer holds `size` bytes. */
static bool fill(struct buffer *buffer, size_t size, struct bytes *input)
{
    size_t count = MIN(input->length, size - buffer->length);

    buffer_append(buffer, input->data, count);
    *input = (struct bytes){input->data + count, input->length - count};
    return buffer->length == size;
}

static struct bytes header_of(const struct message *undecoded)
{
    return (struct bytes){
        undecoded->body + MESSAGE_NUMBER_SIZE,
        MIN(message_read_number(undecoded->body), undecoded->body_size - MESSAGE_NUMBER_SIZE)};
}

struct message *frame_decode(struct message *undecoded, struct error *err)
{
    char *body = undecoded->body;

    if (!json_is_modest(header_of(undecoded))) {
        error_format(err, 0, "a message's header is too large");
        return NULL;
    }
    undecoded->body = NULL;
    return message_decode(body, undecoded->body_size, err);
}

int frame_read(struct frame_reader *reader, struct bytes *input, struct message **message, struct error *err)
{
    *message = NULL;
    if (!fill(&reader->prefix, MESSAGE_PREFIX_SIZE, input))
        return 0;
    size_t size = message_read_number(reader->prefix.data);
    if (size < MESSAGE_NUMBER_SIZE || size > reader->max_message_size ||
        message_read_number(reader->prefix.data + MESSAGE_NUMBER_SIZE) > reader->max_fds)
        return error_set(err, "a message has a bad prefix");
    if (!fill(&reader->body, size, input))
        return 0;
    buffer_clear(&reader->prefix);

    AUTO_MESSAGE struct message *undecoded = message_wrap(buffer_take(&reader->body), size);
    size_t header_size = header_of(undecoded).length;
    undecoded->type = "";
    if (header_size > reader->max_header_size)
        return error_set(err, "a message's header is too large");
    *message = header_size > LARGE_JSON_SIZE ? message_lend(undecoded) : frame_decode(undecoded, err);
    return *message ? 0 : -1;
}

size_t frame_bytes_due(const struct frame_reader *reader)
{
    if (reader->prefix.length < MESSAGE_PREFIX_SIZE)
        return MESSAGE_PREFIX_SIZE - reader->prefix.length;
    return message_read_number(reader->prefix.data) - reader->body.length;
}

void frame_reader_release(struct frame_reader *reader)
{
    buffer_release(&reader->prefix);
    buffer_release(&reader->body);
}
