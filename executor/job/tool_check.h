/* Checks the large arguments of a tool call on a thread. */
#pragma once

#include <sys/queue.h>

#include "common/loop.h"
#include "protocol/message.h"

/* Start as {0}. */
LIST_HEAD(tool_checks, tool_check);

/* `call` is borrowed. The check is gone by then. */
typedef void tool_check_callback(void *context, struct message *call, bool is_valid);

/* Keeps `call` for as long as it needs it. */
struct tool_check *tool_check_start(struct tool_checks *checks, struct event_base *loop, struct message *call,
                                    tool_check_callback *on_done, void *context);
/* Changes the callback. With NULL, none follows. Accepts a NULL check. */
void tool_check_redirect(struct tool_check *check, tool_check_callback *on_done);
/* Waits for them all. */
void tool_checks_release(struct tool_checks *checks);
