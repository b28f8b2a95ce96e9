/* Verifying a whole log: every writer's chain, against every head at hand. It prints a line for each verdict.
 */
#pragma once

#include "audit/store/store.h"

struct verify_options {
    const char *heads_path; /* a file of heads that were kept, or NULL */
    const char *keys;       /* trusted public keys in hex, with commas between; NULL to take any */
};

int verification_check_options(const struct verify_options *options, struct error *err);
/*
 * Opens the log that store_find has found. Returns how many chains are broken. Damage that is not one chain's
 * fails with err->number EBADMSG.
 */
int verification_run(struct store *store, const struct verify_options *options, struct error *err);
/* `writer` may be NULL. */
void verification_print(bool sound, const char *writer, const char *text);
