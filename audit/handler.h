/*
 * A handler does to the log what one of the scheduler's requests (protocol/audit_messages.h) asks. It runs
 * inside a transaction of the chain, which is committed before the answer is sent, and it can be repeated.
 */
#pragma once

#include "audit/chain/chain.h"
#include "audit/seal.h"
#include "protocol/audit_messages.h"

struct audit_log {
    struct chain chain;
    const uint8_t *request_key;
    const uint8_t *deferral_key;
    /* A service and any number of `lockgate run` may write one log. An unfinished job names which admitted
     * it. */
    const char *instance;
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
    /* Of a deferred job. They last from one try to the next. */
    struct sealing sealing;
    struct buffer seal;
};

typedef int log_handler(struct audit_log *log, struct log_request *request, struct error *err);
