/*
 * The link to the scheduler. Requests that arrive together share one commit, and none is answered before it.
 * What cannot be stored is refused if nothing has run yet, and otherwise tried again until it is durable.
 */
#pragma once

#include <event2/event.h>

#include "audit/ledger.h"

struct sink;

/* `ledger` is borrowed. `after_work` is called whenever answers have left, for what can wait until then. */
struct sink *sink_new(struct event_base *loop, struct ledger *ledger, void (*after_work)(void *context),
                      void *context);
/* Takes over `fd`, which replaces any earlier link. */
void sink_attach(struct sink *sink, int fd);
/* Accepts NULL. */
void sink_delete(struct sink *sink);
