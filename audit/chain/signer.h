/* Signs the writer's head as its chain grows: into the audit folder at once, and to `heads_file` at
 * intervals. */
#pragma once

#include "audit/chain/head.h"

struct signer {
    const struct store *store;
    int heads_fd; /* -1 without a heads file; the signer's owner closes it */
    int64_t saved_sequence;
    int64_t published_sequence;
    int64_t published_us;
    bool failing;
};

/* Start with `heads_fd` at -1. Does nothing if `heads_file` is NULL. */
int signer_open_heads(struct signer *signer, const char *heads_file, struct error *err);
/* Returns the last head that this writer signed, or an empty tip. */
struct tip signer_start(struct signer *signer, const struct store *store);
/* Publishes too, if `interval_us` has passed since it last did. True while there is more to do later. */
bool signer_update(struct signer *signer, const struct tip *committed, int64_t interval_us);
