/*
 * What lockgate's processes say to each other: a JSON object, then raw parts, so that code, output and files
 * are never escaped or parsed on the way. On a byte stream, with little-endian 32-bit numbers:
 *
 *     body size | descriptor count | body        body = (size | bytes)...    the first piece is the JSON
 */
#pragma once

#include "common/io.h"
#include "common/json.h"

#define AUTO_MESSAGE CLEANUP(message_release)

enum {
    MESSAGE_NUMBER_SIZE = 4,
    MESSAGE_PREFIX_SIZE = 8,
    MESSAGE_MAX_PARTS = 16384
};

struct message {
    json_t *header;
    const char *type; /* the header's "type" */
    struct bytes *parts;
    size_t part_count;
    struct fd_list fds; /* closed with the message unless taken */
    char *body;         /* what the parts point into */
};

uint32_t message_read_number(const char *bytes);
void message_write_number(char *bytes, size_t number);

/* Takes over `body`, which is untrusted, also on failure. */
struct message *message_decode(char *body, size_t size, struct error *err);
/* Empty when there is no such part. */
struct bytes message_part(const struct message *message, size_t index);
bool message_is(const struct message *message, const char *type);
void message_delete(struct message *message);
void message_release(struct message **message);
