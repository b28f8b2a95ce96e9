/* A record's column `details`: a JSON object. Its keys and their order are a stored format. */
#pragma once

#include <sodium.h>

#include "audit/chain/body.h"
#include "protocol/message.h"
#include "protocol/request.h"

#define AUTO_DETAILS CLEANUP(details_release)

/* What is JSON here is stored as it was sent and shown as it was stored, whichever release wrote it. */
struct details {
    /* Of an admit record. */
    const char *ticket;
    const char *op;
    const char *session;
    const char *profile;
    json_t *request;
    json_t *findings;
    const char *rules_digest;
    json_t *sources;
    const char *request_hash;
    const char *runnable_sha256; /* of the text that the job was admitted to run, if any */
    /* Of a finish record. */
    json_t *usage;
    json_t *denials;
    /* Of a prune record. */
    int64_t before_us;

    json_t *object; /* after details_read, what the others point into */
};

/* What readers need to know of one of `findings`. */
struct stored_finding {
    const char *rule;
    const char *action;
};

/* SHA-256 and not the chain's own hash, so that `sha256sum` can check it. */
struct runnable_digest {
    char hex[2 * crypto_hash_sha256_BYTES + 1];
};

struct runnable_digest details_digest_runnable(struct bytes text);

/* The same in steps. Start as {0}. */
struct runnable_hash {
    crypto_hash_sha256_state state;
    size_t hashed;
};

/* Returns STEP_AGAIN, or 0 with `digest` filled, as often as it is called then. */
int details_digest_step(struct runnable_hash *hash, struct bytes text, struct runnable_digest *digest);

/* What a record of this kind keeps of a well-formed message. Borrows from it. */
struct details details_of_message(enum record_kind kind, const struct message *message);
void details_append(struct buffer *out, enum record_kind kind, const struct details *details);

/* These three never fail: damage is for `audit verify` to report. Text that is missing or is no text is "".
 */
struct details details_read(const struct record *record);
struct stored_finding details_finding(const struct details *details, size_t index);
/* Of an admit record. An operation that only a later release knows is OP_COUNT. */
enum operation details_operation(const struct details *details);
/* Only its `language`, `process` and `signal`. */
struct request details_request(const struct details *details);
/* The job that the service adds when a workspace ends, with what no other result has reported. */
bool details_is_end_of_workspace(const struct details *details);
/* For a table with no list in it. */
void stored_fields_read(const struct field *table, const json_t *object, void *out);
void details_release(struct details *details);
