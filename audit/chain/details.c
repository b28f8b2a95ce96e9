#include "audit/chain/details.h"

static const struct field admit_fields[] = {
    FIELD(details, ticket),
    FIELD(details, op),
    FIELD(details, session, .absent = AS_NULL),
    FIELD(details, profile),
    FIELD(details, request),
    FIELD(details, findings),
    FIELD(details, rules_digest, .absent = AS_NULL),
    FIELD(details, sources),
    FIELD(details, request_hash),
    FIELD(details, runnable_sha256, .absent = LEFT_OUT),
    {0},
};
static const struct field finish_fields[] = {FIELD(details, usage), FIELD(details, denials), {0}};
static const struct field prune_fields[] = {FIELD(details, before_us), {0}};
static const struct field *const fields_by_kind[] = {
    [RECORD_ADMIT] = admit_fields, [RECORD_FINISH] = finish_fields, [RECORD_PRUNE] = prune_fields};

struct runnable_digest details_digest_runnable(struct bytes text)
{
    uint8_t binary[crypto_hash_sha256_BYTES];
    struct runnable_digest digest;

    crypto_hash_sha256(binary, (const uint8_t *)text.data, text.length);
    sodium_bin2hex(digest.hex, sizeof(digest.hex), binary, sizeof(binary));
    return digest;
}

struct details details_of_message(enum record_kind kind, const struct message *message)
{
    struct details details = {0};

    /* The message's own table has checked more. */
    fields_read(fields_by_kind[kind], message->header, &details, NULL, IGNORE_ERROR);
    return details;
}

void details_append(struct buffer *out, enum record_kind kind, const struct details *details)
{
    AUTO_JSON json_t *object = fields_write(fields_by_kind[kind], details, json_object());

    json_append(out, object);
}

void stored_fields_read(const struct field *table, const json_t *object, void *out)
{
    for (; table->name; table++) {
        const char **text = (void *)((char *)out + table->offset);

        field_read(table, object, out, NULL, IGNORE_ERROR);
        if (table->kind == KIND_TEXT && !*text)
            *text = "";
    }
}

struct details details_read(const struct record *record)
{
    struct details details = {.object = json_parse(bytes_of(record->details), IGNORE_ERROR)};

    stored_fields_read(admit_fields, details.object, &details);
    stored_fields_read(finish_fields, details.object, &details);
    return details;
}

struct stored_finding details_finding(const struct details *details, size_t index)
{
    struct stored_finding finding = {0};

    stored_fields_read(FIELDS(FIELD(stored_finding, rule), FIELD(stored_finding, action)),
                       json_array_get(details->findings, index), &finding);
    return finding;
}

void details_release(struct details *details)
{
    json_release(&details->object);
}
