#include "protocol/message.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

uint32_t message_read_number(const char *bytes)
{
    uint32_t number;

    memcpy(&number, bytes, sizeof(number));
    return le32toh(number);
}

void message_write_number(char *bytes, size_t number)
{
    uint32_t encoded = htole32((uint32_t)number);

    memcpy(bytes, &encoded, sizeof(encoded));
}

static bool take_piece(struct bytes *rest, struct bytes *piece)
{
    if (rest->length < MESSAGE_NUMBER_SIZE)
        return false;
    size_t length = message_read_number(rest->data);
    size_t available = rest->length - MESSAGE_NUMBER_SIZE;
    if (length > available)
        return false;
    *piece = (struct bytes){rest->data + MESSAGE_NUMBER_SIZE, length};
    *rest = (struct bytes){piece->data + length, available - length};
    return true;
}

static int decode_body(struct message *message, struct bytes rest, struct error *err)
{
    struct bytes header;
    struct bytes piece;
    size_t count = 0;

    if (!take_piece(&rest, &header))
        return error_set(err, "a message has no header");
    for (struct bytes scan = rest; scan.length > 0; count++)
        if (count == MESSAGE_MAX_PARTS || !take_piece(&scan, &piece))
            return error_set(err, "a message's parts do not fit its size");
    message->parts = xcalloc(count, sizeof(*message->parts));
    while (message->part_count < count)
        take_piece(&rest, &message->parts[message->part_count++]);

    message->header = json_parse(header, err);
    if (!message->header)
        return error_prefix(err, "a message's header");
    message->type = json_get_string(message->header, "type");
    return *message->type ? 0 : error_set(err, "a message has no type");
}

struct message *message_wrap(char *body, size_t size)
{
    struct message *message = xcalloc(1, sizeof(*message));

    message->body = body;
    message->body_size = size;
    return message;
}

size_t parts_size(const struct bytes *parts, size_t count)
{
    size_t size = 0;

    for (size_t i = 0; i < count; i++)
        size += parts[i].length;
    return size;
}

struct message *message_of_parts(const struct bytes *parts, size_t count)
{
    size_t size = parts_size(parts, count);
    struct message *message = message_wrap(xmalloc(size + 1), size);
    char *next = message->body;

    message->parts = xcalloc(count, sizeof(*message->parts));
    message->part_count = count;
    for (size_t i = 0; i < count; i++) {
        message->parts[i] = (struct bytes){next, parts[i].length};
        if (parts[i].length > 0)
            next = mempcpy(next, parts[i].data, parts[i].length);
    }
    return message;
}

struct message *message_lend(struct message *message)
{
    message->borrowers++;
    return message;
}

bool message_holds(const struct message *message, struct bytes bytes)
{
    if (!message || !message->body || bytes.length > message->body_size)
        return false;
    return (uintptr_t)bytes.data - (uintptr_t)message->body <= message->body_size - bytes.length;
}

struct message *message_decode(char *body, size_t size, struct error *err)
{
    struct message *message = message_wrap(body, size);

    if (decode_body(message, (struct bytes){body, size}, err) < 0)
        message_release(&message);
    return message;
}

struct bytes message_part(const struct message *message, size_t index)
{
    return index < message->part_count ? message->parts[index] : bytes_of("");
}

bool message_is(const struct message *message, const char *type)
{
    return strcmp(message->type, type) == 0;
}

json_t *message_bare_header(const char *type)
{
    return json_pack("{ss}", "type", type);
}

json_t *message_header(const struct message_type *type, const void *fields)
{
    return fields_write(type->fields, fields, message_bare_header(type->name));
}

void *message_parse(struct message *message, const struct message_type *type)
{
    struct error err;

    if (!message_is(message, type->name))
        return NULL;

    void *parsed = arena_allocate(&message->memory, type->size);
    return fields_read(type->fields, message->header, parsed, &message->memory, &err) < 0 ? NULL : parsed;
}

void message_delete(struct message *message)
{
    if (!message || message->borrowers-- > 0)
        return;
    json_decref(message->header);
    fd_list_close(&message->fds);
    arena_release(&message->memory);
    free(message->parts);
    free(message->body);
    free(message);
}

void message_release(struct message **message)
{
    message_delete(*message);
    *message = NULL;
}
