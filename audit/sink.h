/*
 * The link to the scheduler. Requests that arrive together share one commit, and none is answered before it.
 * What cannot be stored is refused if nothing has run yet, and otherwise tried again until it is durable.
 */
#pragma once

#include <event2/event.h>

#include "audit/ledger.h"

struct sink;

/* `ledger` is borrowed. */
struct sink *sink_new(struct event_base *loop, struct ledger *ledger);
/* Takes over `fd`, which replaces any earlier link. */
void sink_attach(struct sink *sink, int fd);
/* Accepts NULL. */
void sink_delete(struct sink *sink);
