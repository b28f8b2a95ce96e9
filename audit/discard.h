/* Frees large messages a slice at a time: the kernel takes milliseconds to unmap one at once. */
#pragma once

#include "common/loop.h"
#include "protocol/message.h"

struct discard *discard_new(struct event_base *loop);
/* Borrows the message if it is large, and frees it once all others have let go. Accepts NULL. */
void discard_later(struct discard *discard, struct message *message);
void discard_delete(struct discard *discard);
