#include "audit/chain/details.h"

#include <sys/param.h>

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

int details_digest_step(struct runnable_hash *hash, struct bytes text, struct runnable_digest *digest)
{
    size_t size = MIN(text.length - hash->hashed, STEP_BYTES / 2); /* SHA-256 is slow */
    uint8_t binary[crypto_hash_sha256_BYTES];

    if (hash->hashed == 0)
        crypto_hash_sha256_init(&hash->state);
    crypto_hash_sha256_update(&hash->state, (const uint8_t *)text.data + hash->hashed, size);
    hash->hashed += size;
    if (hash->hashed < text.length)
        return STEP_AGAIN;

    crypto_hash_sha256_state ended = hash->state;
    crypto_hash_sha256_final(&ended, binary);
    sodium_bin2hex(digest->hex, sizeof(digest->hex), binary, sizeof(binary));
    return 0;
}

struct runnable_digest details_digest_runnable(struct bytes text)
{
    struct runnable_hash hash = {0};
    struct runnable_digest digest;

    while (details_digest_step(&hash, text, &digest) == STEP_AGAIN)
        continue;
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

enum operation details_operation(const struct details *details)
{
    int op = names_find(operation_names, bytes_of(details->op));

    return op < 0 ? OP_COUNT : (enum operation)op;
}

struct request details_request(const struct details *details)
{
    struct request request = {0};

    stored_fields_read(FIELDS(FIELD(request, language, .names = language_names), FIELD(request, process),
                              FIELD(request, signal), FIELD(request, run_as, .names = run_as_names)),
                       details->request, &request);
    return request;
}

bool details_is_end_of_workspace(const struct details *details)
{
    return details_operation(details) == OP_WAIT && details_request(details).process == 0;
}
