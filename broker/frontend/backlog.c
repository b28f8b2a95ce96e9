#include "broker/frontend/backlog.h"

#include <stdlib.h>

#include "common/log.h"

#define MAX_SIZE (128 * MIB)

enum {
    /* A message's parsed header, and the bookkeeping. */
    MESSAGE_OVERHEAD = 2 * 1024
};

struct waiting {
    STAILQ_ENTRY(waiting) next;
    struct message *message;
};

void backlog_init(struct backlog *backlog)
{
    STAILQ_INIT(&backlog->messages);
}

static void drop_first(struct backlog *backlog)
{
    struct waiting *first = STAILQ_FIRST(&backlog->messages);

    STAILQ_REMOVE_HEAD(&backlog->messages, next);
    backlog->size -= first->message->body_size + MESSAGE_OVERHEAD;
    message_delete(first->message);
    free(first);
}

void backlog_add(struct backlog *backlog, struct message *message)
{
    struct waiting *waiting = xmalloc(sizeof(*waiting));

    if (backlog->size > MAX_SIZE) {
        log_warning(
            "dropped answers to pushed requests that nobody read; results can still be fetched by id");
        while (backlog->size > MAX_SIZE / 2)
            drop_first(backlog);
    }
    waiting->message = message_lend(message);
    STAILQ_INSERT_TAIL(&backlog->messages, waiting, next);
    backlog->size += message->body_size + MESSAGE_OVERHEAD;
}

bool backlog_send(struct backlog *backlog, struct port *port)
{
    const struct waiting *first = STAILQ_FIRST(&backlog->messages);

    if (!first || port_send(port, &(struct envelope){0}, first->message->parts, first->message->part_count,
                            first->message) != 0)
        return false;
    drop_first(backlog);
    return true;
}

void backlog_release(struct backlog *backlog)
{
    while (backlog->size > 0)
        drop_first(backlog);
}
