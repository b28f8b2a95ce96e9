#include "protocol/framing/message_reader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void forget_lane(struct message_reader *reader, struct partial_message *partial)
{
    table_remove(&reader->lanes, TABLE_KEY(partial->lane_number));
    free(partial->body);
    free(partial);
}

void message_reader_release(struct message_reader *reader)
{
    for (struct partial_message *partial; (partial = table_any(&reader->lanes));)
        forget_lane(reader, partial);
    fd_list_close(&reader->fds);
    free(reader->unsliced.body);
}

static bool header_is_affordable(const struct message_reader *reader, const struct partial_message *partial)
{
    if (reader->trusted || partial->body_size < MESSAGE_NUMBER_SIZE)
        return true;
    size_t length = MIN(message_read_number(partial->body), partial->body_size - MESSAGE_NUMBER_SIZE);
    return length <= reader->max_header_size &&
           json_is_modest((struct bytes){partial->body + MESSAGE_NUMBER_SIZE, length});
}

static int take_body(struct message_reader *reader, struct partial_message *partial, struct message **whole,
                     struct error *err)
{
    if (!header_is_affordable(reader, partial))
        return error_set(err, "a message's header is too large");

    size_t fd_count = message_read_number(partial->prefix + MESSAGE_NUMBER_SIZE);
    struct fd_list *received = &reader->fds;
    struct message *message = message_decode(partial->body, partial->body_size, err);

    partial->body = NULL;
    if (!message)
        return -1;
    if (fd_count > received->count) {
        message_delete(message);
        return error_set(err, "a message came without its descriptors");
    }
    message->fds = *received;
    message->fds.count = fd_count;
    received->count -= fd_count;
    memmove(received->fds, received->fds + fd_count, received->count * sizeof(int));
    *whole = message;
    return 0;
}

static void begin_slice(struct message_reader *reader, uint32_t lane_number, size_t size)
{
    reader->slice_left = size;
    reader->sliced = table_get(&reader->lanes, TABLE_KEY(lane_number));
    if (reader->sliced)
        return;
    reader->sliced = xmalloc(sizeof(*reader->sliced));
    *reader->sliced = (struct partial_message){.lane_number = lane_number};
    table_put(&reader->lanes, TABLE_KEY(lane_number), reader->sliced);
}

static int take_prefix(struct message_reader *reader, struct partial_message *partial, struct error *err)
{
    size_t size = message_read_number(partial->prefix);
    uint32_t second = message_read_number(partial->prefix + MESSAGE_NUMBER_SIZE);

    if (size == 0 || size > reader->max_message_size)
        return error_set(err, "a message of %zu bytes is not between 1 and %zu", size,
                         reader->max_message_size);
    if (second & MESSAGE_SLICE_FLAG && reader->trusted && partial == &reader->unsliced) {
        begin_slice(reader, second, size);
        return 0;
    }
    partial->body_size = size;
    partial->body = xmalloc(size);
    return 0;
}

int message_reader_take(struct message_reader *reader, struct bytes *input, struct message **message,
                        struct error *err)
{
    *message = NULL;
    while (input->length > 0 && !*message) {
        bool in_slice = reader->slice_left > 0;
        struct partial_message *partial = in_slice ? reader->sliced : &reader->unsliced;
        char *target = partial->body ? partial->body : partial->prefix;
        size_t wanted = partial->body ? partial->body_size : MESSAGE_PREFIX_SIZE;
        size_t count =
            MIN(MIN(input->length, wanted - partial->filled), in_slice ? reader->slice_left : SIZE_MAX);

        memcpy(target + partial->filled, input->data, count);
        *input = (struct bytes){input->data + count, input->length - count};
        reader->slice_left -= in_slice ? count : 0;
        partial->filled += count;
        if (partial->filled < wanted)
            continue;
        partial->filled = 0;
        if ((partial->body ? take_body(reader, partial, message, err) : take_prefix(reader, partial, err)) <
            0)
            return -1;
        if (in_slice && reader->slice_left == 0 && !partial->body)
            forget_lane(reader, partial);
    }
    return 0;
}
