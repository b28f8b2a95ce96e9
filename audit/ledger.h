/*
 * What each of the scheduler's requests (docs/internals.md) does to the log. All of these run inside a
 * transaction of the chain, which the caller commits before it sends the answer, and all can be repeated.
 */
#pragma once

#include "audit/chain/chain.h"
#include "protocol/message.h"

struct ledger {
    struct chain chain;
    const uint8_t *request_key;
    char *instance; /* see instances.h */
    json_t *dead_instances;
    const char *refusal; /* why new jobs are not admitted at present, or NULL */
};

struct answer {
    json_t *header; /* NULL when the request has no answer */
    struct body body;
};

typedef int ledger_handler(struct ledger *ledger, const struct message *request, struct answer *answer,
                           struct error *err);

ledger_handler ledger_recover, ledger_admit, ledger_note, ledger_finish, ledger_fetch;
/* Takes an admit request that was refused, but whose commit may have taken effect, and frees its id. */
ledger_handler ledger_withdraw;

/* The answers to an admit and to a note that could not be stored. */
json_t *ledger_refuse_admit(const struct message *request, const char *why);
json_t *ledger_refuse_note(const struct message *request, const char *why);
