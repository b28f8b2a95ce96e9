/* Resolves an allowed destination once, and connects only to one of those addresses that may be dialled. */
#pragma once

#include "executor/egress/proxy.h"

/* Once, from the event loop. With EGRESS_ALLOWED the callee owns `fd`, a connected socket. */
typedef void upstream_callback(void *context, enum egress_outcome outcome, int fd);

/* Dials the entry's destination, and notes the address there. It cannot be called off, and frees itself. */
void upstream_connect(struct proxy *proxy, struct journal_entry *entry, upstream_callback *answer,
                      void *context);
