/*
 * A handler does to the log what one of the scheduler's requests (protocol/audit_messages.h) asks. It runs
 * inside a transaction of the chain, which is committed before the answer is sent, and it can be repeated.
 * With a large body to read or write it does one step and returns STEP_AGAIN. It is then called again from
 * its start, in a later transaction.
 */
#pragma once

#include "audit/chain/body_writer.h"
#include "audit/seal.h"
#include "protocol/audit_messages.h"

struct audit_log {
    struct chain chain;
    const uint8_t *request_key;
    const uint8_t *deferral_key;
    struct sweep sweep;
    struct texts dead_instances;
    const char *refusal;   /* why new jobs are not admitted at present, or NULL */
    size_t failed_endings; /* requests that end jobs, and could not be stored yet */
};

struct log_request {
    struct message *message;
    union { /* its header, as the struct for its type */
        const void *parsed;
        const struct recover_message *recover;
        const struct admit_message *admit;
        const struct note_message *note;
        const struct finish_message *finish;
        const struct refuse_message *refuse;
        const struct defer_message *defer;
        const struct audit_query *query;
    };
    /* The handler fills these. */
    struct audit_answer answer;
    struct body answer_parts;
    /* How far its steps have come. */
    struct body_writer body;
    struct body_writer runnable;
    struct runnable_hash runnable_hash;
    struct sealing sealing;
    struct buffer seal;
    int64_t skipped; /* the last deferred job that could not be decrypted */
};

typedef int log_handler(struct audit_log *log, struct log_request *request, struct error *err);

/* One step towards an answer that has the result of this finish record. */
int log_request_load_result(struct log_request *request, const struct audit_log *log,
                            const struct record *finish, struct error *err);
/* After its transaction failed. */
void log_request_roll_back(struct log_request *request);
void log_request_release(struct log_request *request, struct audit_log *log);
