#include "audit/chain/record.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "protocol/message.h"

/* These are stored formats: logs of every release must keep verifying. */
#define RECORD_DOMAIN "lockgate record 1"
#define BODY_DOMAIN "lockgate body 1"

static const char *const kind_names[] = {"admit",   "rule",  "note",     "finish", "claim",
                                         "unclaim", "prune", "runnable", "refuse", NULL};
static const char type_tags[] = {
    [VALUE_NULL] = 'n', [VALUE_INTEGER] = 'i', [VALUE_TEXT] = 't', [VALUE_BLOB] = 'b', [VALUE_OTHER] = '?',
};

struct record record_from_row(const struct value *row)
{
    struct record record;

    record.position = (row++)->integer;
    record.writer = (row++)->bytes.data;
    record.sequence = (row++)->integer;
    record.time_us = (row++)->integer;
    record.kind_name = (row++)->bytes.data;
    record.job = (row++)->integer;
    record.number = (row++)->integer;
    record.tenant = (row++)->bytes.data;
    record.user = (row++)->bytes.data;
    record.id = (row++)->bytes.data;
    record.pushed = (row++)->integer;
    record.label = (row++)->bytes.data;
    record.details = (row++)->bytes.data;
    record.body_digest = (row++)->bytes;
    record.previous = (row++)->bytes;
    record.hash = row->bytes;

    int kind = names_find(kind_names, bytes_of(record.kind_name));
    record.kind = kind < 0 ? RECORD_UNKNOWN : (enum record_kind)kind;
    return record;
}

static struct value text_or_empty(const char *string)
{
    return SQL_STRING(string ? string : "");
}

void record_to_row(const struct record *record, struct value row[RECORD_COLUMN_COUNT])
{
    const char *kind = kind_names[record->kind];
    const struct value values[RECORD_COLUMN_COUNT] = {
        SQL_INTEGER(record->position),
        text_or_empty(record->writer),
        SQL_INTEGER(record->sequence),
        SQL_INTEGER(record->time_us),
        SQL_STRING(kind),
        SQL_INTEGER(record->job),
        SQL_INTEGER(record->number),
        text_or_empty(record->tenant),
        text_or_empty(record->user),
        text_or_empty(record->id),
        SQL_INTEGER(record->pushed),
        text_or_empty(record->label),
        text_or_empty(record->details),
        SQL_BLOB(record->body_digest),
        SQL_BLOB(record->previous),
        SQL_BLOB(record->hash),
    };

    memcpy(row, values, sizeof(values));
}

/* BLAKE2b-256 of the domain, then of each value: a type tag, its number or length in 8 bytes, its bytes. */
static void hash_values(const char *domain, const struct value *values, size_t count, char hash[HASH_SIZE])
{
    crypto_generichash_state state;

    crypto_generichash_init(&state, NULL, 0, HASH_SIZE);
    crypto_generichash_update(&state, (const uint8_t *)domain, strlen(domain));
    for (const struct value *value = values; value < values + count; value++) {
        uint64_t number =
            htole64(value->type == VALUE_INTEGER ? (uint64_t)value->integer : value->bytes.length);

        crypto_generichash_update(&state, (const uint8_t *)&type_tags[value->type], 1);
        crypto_generichash_update(&state, (const uint8_t *)&number, sizeof(number));
        if (value->bytes.length > 0)
            crypto_generichash_update(&state, (const uint8_t *)value->bytes.data, value->bytes.length);
    }
    crypto_generichash_final(&state, (uint8_t *)hash, HASH_SIZE);
}

void record_hash(const struct value row[RECORD_COLUMN_COUNT], char hash[HASH_SIZE])
{
    hash_values(RECORD_DOMAIN, row, RECORD_COLUMN_COUNT - 1, hash);
}

void body_pack_attachments(struct buffer *out, const struct bytes *parts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char size[MESSAGE_NUMBER_SIZE];

        message_write_number(size, parts[i].length);
        buffer_append(out, size, sizeof(size));
        buffer_append(out, parts[i].data, parts[i].length);
    }
}

void body_digest(struct bytes content, struct bytes attachments, char digest[HASH_SIZE])
{
    const struct value values[] = {SQL_BLOB(content), SQL_BLOB(attachments)};

    hash_values(BODY_DOMAIN, values, COUNT_OF(values), digest);
}

void body_add_part(struct body *body, struct bytes part)
{
    body->parts = arena_grow(&body->storage.memory, body->parts, body->count, sizeof(*body->parts));
    body->parts[body->count++] = part;
}

void body_unpack_attachments(struct body *body, struct bytes packed)
{
    while (packed.length >= MESSAGE_NUMBER_SIZE && body->count < MESSAGE_MAX_PARTS) {
        struct bytes part = {packed.data + MESSAGE_NUMBER_SIZE, message_read_number(packed.data)};
        size_t left = packed.length - MESSAGE_NUMBER_SIZE;

        if (part.length > left)
            return;
        body_add_part(body, part);
        packed = (struct bytes){part.data + part.length, left - part.length};
    }
}

int body_load(struct database *db, int64_t position, struct body *body, struct error *err)
{
    body_release(body);
    if (database_query(db, SELECT_BODY, PARAMETERS(SQL_INTEGER(position)), &body->storage, err) < 0)
        return -1;
    if (body->storage.count > 0) {
        const struct value *row = rows_at(&body->storage, 0);

        body_add_part(body, row[0].bytes);
        body_unpack_attachments(body, row[1].bytes);
    }
    return 0;
}

struct bytes body_part(const struct body *body, size_t index)
{
    return index < body->count ? body->parts[index] : bytes_of("");
}

void body_release(struct body *body)
{
    rows_release(&body->storage);
    *body = (struct body){0};
}
