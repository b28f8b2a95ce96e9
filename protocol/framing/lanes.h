/* A link's encoded messages that wait in named lanes, and leave in slices, the lanes taking turns. */
#pragma once

#include <sys/queue.h>
#include <sys/uio.h>

#include "protocol/message.h"

enum {
    SLICE_SIZE = 64 * 1024,
    SLICE_PIECES = 64
};

struct lane;

struct lanes {
    TAILQ_HEAD(, lane) turns; /* a lane exists only while it holds bytes */
    uint32_t last_number;
    size_t size; /* of all of them */
};

/* Ready to be written. Its pieces point into it and into its lane, so both must stay as they are. */
struct slice {
    char prefix[MESSAGE_PREFIX_SIZE];
    struct iovec pieces[1 + SLICE_PIECES];
    size_t piece_count;
    size_t size; /* with the prefix */
    bool slow;
};

void lanes_init(struct lanes *lanes);
void lanes_clear(struct lanes *lanes);

/* A new lane has the next turn. Pieces are copied, or borrowed from `owner`, which may be NULL. */
void lanes_add(struct lanes *lanes, const char *name, const struct iovec *pieces, size_t count,
               struct message *owner);
size_t lanes_size_of(const struct lanes *lanes, const char *name);
/* Lasts until the lane is empty. */
void lanes_mark_slow(struct lanes *lanes, const char *name);

/* The lane whose turn it is; NULL if there is none. */
struct lane *lanes_next(const struct lanes *lanes, bool skip_slow);
void lane_peek(const struct lane *lane, struct slice *slice);
/* Drops the slice that lane_peek gave, and puts its lane last. */
void lanes_end_turn(struct lanes *lanes, struct lane *lane, const struct slice *slice);
