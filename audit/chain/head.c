#include "audit/chain/head.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

#define MAX_FILE_SIZE (1024 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A stored format: heads of every release must keep verifying. */
static void append_signed_text(struct buffer *out, const char *writer, const struct tip *tip, int64_t time_us)
{
    buffer_printf(out, "lockgate head 1\n%s\n%" PRId64 "\n", writer, tip->sequence);
    text_append_hex(out, (struct bytes){tip->hash, HASH_SIZE});
    buffer_printf(out, "\n%" PRId64 "\n", time_us);
}

static json_t *to_hex(const void *data, size_t size)
{
    AUTO_BUFFER struct buffer hex = {0};

    text_append_hex(&hex, (struct bytes){data, size});
    return json_string(hex.data);
}

static bool from_hex(const json_t *object, const char *key, void *out, size_t size)
{
    struct bytes hex = json_get_bytes(object, key);

    return hex.length == size * 2 && sodium_hex2bin(out, size, hex.data, hex.length, NULL, NULL, NULL) == 0;
}

struct head head_sign(const struct keys *keys, const char *writer, const struct tip *tip, int64_t time_us)
{
    struct head head = {.tip = *tip, .time_us = time_us};
    AUTO_BUFFER struct buffer text = {0};

    snprintf(head.writer, sizeof(head.writer), "%s", writer);
    memcpy(head.public_key, keys->public_key, sizeof(head.public_key));
    append_signed_text(&text, writer, tip, time_us);
    crypto_sign_detached(head.signature, NULL, (const uint8_t *)text.data, text.length, keys->signing_key);
    return head;
}

void head_append(struct buffer *out, const struct head *head)
{
    AUTO_JSON json_t *object =
        json_pack("{ss sI so sI so so}", "writer", head->writer, "sequence", (json_int_t)head->tip.sequence,
                  "hash", to_hex(head->tip.hash, HASH_SIZE), "time_us", (json_int_t)head->time_us, "key",
                  to_hex(head->public_key, sizeof(head->public_key)), "signature",
                  to_hex(head->signature, sizeof(head->signature)));

    json_append(out, object);
    buffer_append_string(out, "\n");
}

int head_parse(struct bytes line, struct head *head, struct error *err)
{
    AUTO_JSON json_t *object = json_parse(line, err);
    AUTO_BUFFER struct buffer text = {0};

    if (!object)
        return -1;
    *head = (struct head){.tip.sequence = json_get_integer(object, "sequence"),
                          .time_us = json_get_integer(object, "time_us")};
    snprintf(head->writer, sizeof(head->writer), "%s", json_get_string(object, "writer"));
    if (head->tip.sequence < 1 || !from_hex(object, "hash", head->tip.hash, HASH_SIZE) ||
        !from_hex(object, "key", head->public_key, sizeof(head->public_key)) ||
        !from_hex(object, "signature", head->signature, sizeof(head->signature)))
        return error_set(err, "not a signed head");
    append_signed_text(&text, head->writer, &head->tip, head->time_us);
    if (crypto_sign_verify_detached(head->signature, (const uint8_t *)text.data, text.length,
                                    head->public_key) != 0)
        return error_set(err, "the head's signature does not match it");
    return 0;
}

int heads_load(struct heads *heads, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer file = {.cap = MAX_FILE_SIZE};

    if (buffer_read_file(&file, AT_FDCWD, path, err) < 0)
        return -1;

    const char *line = buffer_bytes(&file).data;
    const char *file_end = line + file.length;
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    for (size_t number = 1; line < file_end; number++) {
        const char *newline = memchr(line, '\n', (size_t)(file_end - line));
        size_t length = (size_t)((newline ? newline : file_end) - line);

        if (strspn(line, " \t\r") < length) {
            heads->items = xreallocarray(heads->items, heads->count + 1, sizeof(*heads->items));
            if (head_parse((struct bytes){line, length}, &heads->items[heads->count], err) < 0) {
                err->number = EBADMSG;
                return error_prefix(err, "%s:%zu", path, number);
            }
            heads->count++;
        }
        line += length + 1;
    }
    return 0;
}

void heads_release(struct heads *heads)
{
    free(heads->items);
    *heads = (struct heads){0};
}
