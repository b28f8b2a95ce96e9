#include "audit/discard.h"

#include <stdlib.h>

#define SLICE_SIZE (4 * MIB)

enum {
    PAUSE_US = US_PER_MS
};

struct discard {
    struct message **messages;
    size_t count;
    struct timer *timer;
};

static void on_timer(void *context)
{
    struct discard *discard = context;
    size_t index = 0;

    while (index < discard->count && discard->messages[index]->borrowers > 0)
        index++;

    struct message *message = index < discard->count ? discard->messages[index] : NULL;
    if (message && message->body_size > SLICE_SIZE) {
        message->body_size -= SLICE_SIZE;
        message->body = xreallocarray(message->body, message->body_size, 1);
    } else if (message) {
        message_delete(message);
        discard->messages[index] = discard->messages[--discard->count];
    }
    if (discard->count > 0)
        timer_start(discard->timer, message ? 0 : PAUSE_US);
}

struct discard *discard_new(struct event_base *loop)
{
    struct discard *discard = xcalloc(1, sizeof(*discard));

    discard->timer = timer_new(loop, on_timer, discard);
    return discard;
}

void discard_later(struct discard *discard, struct message *message)
{
    if (!message || message->body_size <= SLICE_SIZE)
        return;
    discard->messages = xreallocarray(discard->messages, discard->count + 1, sizeof(struct message *));
    discard->messages[discard->count++] = message_lend(message);
    timer_start(discard->timer, 0);
}

void discard_delete(struct discard *discard)
{
    for (size_t i = 0; i < discard->count; i++)
        message_delete(discard->messages[i]);
    timer_free(discard->timer);
    free(discard->messages);
    free(discard);
}
