/*
 * One job's attempts, in a memory file. The proxy writes each before it acts on it, and the executor reads
 * the file once the proxy is dead, so nothing can leave after the record is made or without being in it.
 */
#pragma once

#include "config/address.h"
#include "executor/egress/http.h"
#include "protocol/result.h"

enum {
    /* Kinds of attempts that were turned away unheard. Further ones share one entry. */
    JOURNAL_MAX_REFUSALS = 256
};

struct journal_entry {
    uint64_t count; /* 0 ends the journal */
    uint64_t sent_bytes;
    uint64_t received_bytes;
    uint32_t outcome;
    char method[HTTP_METHOD_SIZE];
    char address[INET6_ADDRSTRLEN]; /* the last one dialled */
    struct destination destination;
};

/* The proxy's view. */
struct journal {
    struct journal_entry *entries;
    size_t count;
    size_t refusal_count;
};

/* Returns the file, with room for all that `network` permits; -1 on failure. */
int journal_create(const struct network_settings *network, struct error *err);

int journal_map(struct journal *journal, int fd, const struct network_settings *network, struct error *err);
/* The caller keeps to the limit on connections, and keeps the entry up to date. */
struct journal_entry *journal_admit(struct journal *journal, const struct http_request *request);
void journal_refuse(struct journal *journal, const struct http_request *request, enum egress_outcome outcome);

/* Adds each entry to the result's `egress`, and each refusal to `denials`. Trusts nothing in the file. */
void journal_report(int fd, const struct network_settings *network, struct result *result,
                    struct denials *denials);
/* Gives a result that has no `egress` yet a copy of another's. */
void journal_copy_attempts(struct connection_attempts attempts, struct result *result);
