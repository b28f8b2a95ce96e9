/*
 * What lockgate's processes say to each other: a JSON object, then raw parts, so that code, output and files
 * are never escaped or parsed on the way. On a byte stream, with little-endian 32-bit numbers:
 *
 *     body size | descriptor count | body        body = (size | bytes)...    the first piece is the JSON
 *
 * Between roles, such streams are also sent in slices, which take turns (link_send_in_lane):
 *
 *     slice size | the top bit, and a number for the stream | slice
 */
#pragma once

#include <stdatomic.h>

#include "common/io.h"
#include "protocol/field.h"

#define AUTO_MESSAGE CLEANUP(message_release)
/* In place of a descriptor count. */
#define MESSAGE_SLICE_FLAG (UINT32_C(1) << 31)

enum {
    MESSAGE_NUMBER_SIZE = 4,
    MESSAGE_PREFIX_SIZE = 8,
    MESSAGE_MAX_PARTS = 16384,
    /* A smaller part costs less to copy than to keep track of. */
    MESSAGE_MIN_BORROWED_SIZE = 1024
};

struct message {
    json_t *header;
    const char *type; /* the header's "type" */
    struct bytes *parts;
    size_t part_count;
    struct fd_list fds; /* closed with the message unless taken */
    char *body;         /* what the parts point into */
    size_t body_size;
    struct arena memory;     /* for the structs parsed from the header */
    atomic_size_t borrowers; /* see message_lend */
};

/* Ties a `type` to a struct. Each *_messages.h declares one for each struct, under the same name. */
struct message_type {
    const char *name;
    const struct field *fields;
    size_t size;
};

#define MESSAGE_TYPE(type, name, ...) \
    const struct message_type type = {name, FIELDS(__VA_ARGS__), sizeof(struct type)}
/* A new header for link_send, as in HEADER(cancel_message, .job = 7). */
#define HEADER(type, ...) message_header(&(type), &(struct type){__VA_ARGS__})
/* The header as that struct, which lasts as long as the message; NULL if it is of another type or malformed.
 */
#define MESSAGE_AS(message, type) ((const struct type *)message_parse(message, &(type)))

json_t *message_header(const struct message_type *type, const void *fields);
/* For a message with no fields, such as `ping`. */
json_t *message_bare_header(const char *type);
void *message_parse(struct message *message, const struct message_type *type);

uint32_t message_read_number(const char *bytes);
void message_write_number(char *bytes, size_t number);

/* Takes over `body`, which is untrusted, also on failure. */
struct message *message_decode(char *body, size_t size, struct error *err);
/* Takes over `body`, which is from malloc. With no header and no parts, it only owns what it is sent with. */
struct message *message_wrap(char *body, size_t size);
/* The same, with a copy of these as its parts. */
struct message *message_of_parts(const struct bytes *parts, size_t count);
/* Keeps the message until one more message_delete, which any thread may call. */
struct message *message_lend(struct message *message);
/* Whether the bytes lie in the message's body. Accepts NULL. */
bool message_holds(const struct message *message, struct bytes bytes);
size_t parts_size(const struct bytes *parts, size_t count);
/* Empty when there is no such part. */
struct bytes message_part(const struct message *message, size_t index);
bool message_is(const struct message *message, const char *type);
void message_delete(struct message *message);
void message_release(struct message **message);
