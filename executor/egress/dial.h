/* Resolves an allowed destination once, and connects to one of exactly those addresses that may be dialled.
 */
#pragma once

#include "executor/egress/proxy.h"

/* Once, from the event loop. With VERDICT_ALLOWED the callee owns `fd`, a connected socket. */
typedef void dial_answer(void *context, enum verdict verdict, int fd);

/* Dials the entry's destination, and notes the address there. It cannot be called off, and frees itself. */
void dial_start(struct proxy *proxy, struct journal_entry *entry, dial_answer *answer, void *context);
