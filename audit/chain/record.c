#include "audit/chain/record.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "protocol/message.h"

/* These are stored formats: logs of every release must keep verifying. */
#define RECORD_DOMAIN "lockgate record 1"
#define BODY_DOMAIN "lockgate body 1"
#define CHUNK_DOMAIN "lockgate chunk 1"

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

bool record_row_is_well_typed(const struct value row[RECORD_COLUMN_COUNT])
{
    struct value model[RECORD_COLUMN_COUNT];

    record_to_row(&(struct record){0}, model);
    for (size_t i = 0; i < RECORD_COLUMN_COUNT; i++)
        if (row[i].type != model[i].type ||
            (row[i].type == VALUE_TEXT && strlen(row[i].bytes.data) != row[i].bytes.length))
            return false;
    return true;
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

void body_digest(struct bytes content, struct bytes attachments, char digest[HASH_SIZE])
{
    const struct value values[] = {SQL_BLOB(content), SQL_BLOB(attachments)};

    hash_values(BODY_DOMAIN, values, COUNT_OF(values), digest);
}

void chunk_digest(struct bytes tenant, struct bytes content, char digest[HASH_SIZE])
{
    const struct value values[] = {SQL_TEXT(tenant), SQL_BLOB(content)};

    hash_values(CHUNK_DOMAIN, values, COUNT_OF(values), digest);
}
