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

/* A head as it is written down. The numbers stay JSON, since an integer's row would take 5.0 for 5. */
struct head_line {
    const char *writer;
    json_t *sequence, *time_us;
    struct bytes hash, key, signature; /* in hex */
};

static const struct field head_fields[] = {FIELD(head_line, writer),
                                           FIELD(head_line, sequence),
                                           FIELD(head_line, hash),
                                           FIELD(head_line, time_us),
                                           FIELD(head_line, key),
                                           FIELD(head_line, signature),
                                           {0}};

/* A stored format: heads of every release must keep verifying. */
static void append_signed_text(struct buffer *out, const char *writer, const struct tip *tip, int64_t time_us)
{
    buffer_printf(out, "lockgate head 1\n%s\n%" PRId64 "\n", writer, tip->sequence);
    text_append_hex(out, (struct bytes){tip->hash, HASH_SIZE});
    buffer_printf(out, "\n%" PRId64 "\n", time_us);
}

static struct bytes to_hex(struct arena *arena, const void *data, size_t size)
{
    return bytes_of(sodium_bin2hex(arena_allocate(arena, 2 * size + 1), 2 * size + 1, data, size));
}

static bool from_hex(struct bytes hex, void *out, size_t size)
{
    return hex.length == size * 2 && sodium_hex2bin(out, size, hex.data, hex.length, NULL, NULL, NULL) == 0;
}

struct head head_sign(const struct audit_keys *keys, const char *writer, const struct tip *tip,
                      int64_t time_us)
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
    AUTO_ARENA struct arena arena = {0};
    AUTO_JSON json_t *sequence = json_integer(head->tip.sequence);
    AUTO_JSON json_t *time_us = json_integer(head->time_us);
    struct head_line line = {head->writer,
                             sequence,
                             time_us,
                             to_hex(&arena, head->tip.hash, HASH_SIZE),
                             to_hex(&arena, head->public_key, sizeof(head->public_key)),
                             to_hex(&arena, head->signature, sizeof(head->signature))};
    AUTO_JSON json_t *object = fields_write(head_fields, &line, json_object());

    json_append(out, object);
    buffer_append_string(out, "\n");
}

static int parse_head(struct bytes text, struct head *head, struct error *err)
{
    AUTO_JSON json_t *object = json_parse(text, err);
    AUTO_BUFFER struct buffer signed_text = {0};
    struct head_line line = {0};

    if (!object)
        return -1;
    stored_fields_read(head_fields, object, &line);
    *head = (struct head){.tip.sequence = json_integer_value(line.sequence),
                          .time_us = json_integer_value(line.time_us)};
    snprintf(head->writer, sizeof(head->writer), "%s", line.writer);
    if (head->tip.sequence < 1 || !from_hex(line.hash, head->tip.hash, HASH_SIZE) ||
        !from_hex(line.key, head->public_key, sizeof(head->public_key)) ||
        !from_hex(line.signature, head->signature, sizeof(head->signature)))
        return error_set(err, "not a signed head");
    append_signed_text(&signed_text, head->writer, &head->tip, head->time_us);
    if (crypto_sign_verify_detached(head->signature, (const uint8_t *)signed_text.data, signed_text.length,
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
            if (parse_head((struct bytes){line, length}, &heads->items[heads->count], err) < 0) {
                err->number = EBADMSG;
                return error_prefix(err, "%s:%zu", path, number);
            }
            heads->count++;
        }
        line += length + 1;
    }
    return 0;
}

int heads_load_saved(struct heads *heads, const struct store *store, struct error *err)
{
    return heads_load(heads, store->head_path, err) < 0 && err->number != ENOENT ? -1 : 0;
}

void heads_release(struct heads *heads)
{
    free(heads->items);
    *heads = (struct heads){0};
}
