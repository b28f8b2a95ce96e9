#include "protocol/framing/lanes.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct lane {
    TAILQ_ENTRY(lane) next;
    char *name;
    uint32_t number;
    struct evbuffer *bytes;
    bool slow;
};

void lanes_init(struct lanes *lanes)
{
    *lanes = (struct lanes){.size = 0};
    TAILQ_INIT(&lanes->turns);
}

static void lane_delete(struct lanes *lanes, struct lane *lane)
{
    TAILQ_REMOVE(&lanes->turns, lane, next);
    lanes->size -= evbuffer_get_length(lane->bytes);
    evbuffer_free(lane->bytes);
    free(lane->name);
    free(lane);
}

void lanes_clear(struct lanes *lanes)
{
    for (struct lane *lane = TAILQ_FIRST(&lanes->turns), *following; lane; lane = following) {
        following = TAILQ_NEXT(lane, next);
        lane_delete(lanes, lane);
    }
}

static struct lane *find(const struct lanes *lanes, const char *name)
{
    struct lane *lane;

    TAILQ_FOREACH (lane, &lanes->turns, next)
        if (strcmp(lane->name, name) == 0)
            break;
    return lane;
}

static void give_back(const void *data, size_t length, void *owner)
{
    (void)data;
    (void)length;
    message_delete(owner);
}

void lanes_add(struct lanes *lanes, const char *name, const struct iovec *pieces, size_t count,
               struct message *owner)
{
    struct lane *lane = find(lanes, name);

    if (!lane) {
        lane = xmalloc(sizeof(*lane));
        *lane = (struct lane){.name = xstrdup(name),
                              .number = ++lanes->last_number | MESSAGE_SLICE_FLAG,
                              .bytes = evbuffer_new()};
        TAILQ_INSERT_HEAD(&lanes->turns, lane, next);
    }
    for (size_t i = 0; i < count; i++) {
        struct bytes piece = {pieces[i].iov_base, pieces[i].iov_len};

        if (piece.length >= MESSAGE_MIN_BORROWED_SIZE && message_holds(owner, piece))
            evbuffer_add_reference(lane->bytes, piece.data, piece.length, give_back, message_lend(owner));
        else if (piece.length > 0)
            evbuffer_add(lane->bytes, piece.data, piece.length);
        lanes->size += piece.length;
    }
}

size_t lanes_size_of(const struct lanes *lanes, const char *name)
{
    const struct lane *lane = find(lanes, name);

    return lane ? evbuffer_get_length(lane->bytes) : 0;
}

void lanes_mark_slow(struct lanes *lanes, const char *name)
{
    struct lane *lane = find(lanes, name);

    if (lane)
        lane->slow = true;
}

struct lane *lanes_next(const struct lanes *lanes, bool skip_slow)
{
    struct lane *lane;

    TAILQ_FOREACH (lane, &lanes->turns, next)
        if (!lane->slow || !skip_slow)
            break;
    return lane;
}

void lane_peek(const struct lane *lane, struct slice *slice)
{
    struct iovec *pieces = slice->pieces;
    size_t count =
        MIN((size_t)evbuffer_peek(lane->bytes, SLICE_SIZE, NULL, pieces + 1, SLICE_PIECES), SLICE_PIECES);
    size_t size = 0;

    for (size_t i = 1; i <= count; i++) {
        pieces[i].iov_len = MIN(pieces[i].iov_len, SLICE_SIZE - size);
        size += pieces[i].iov_len;
    }
    message_write_number(slice->prefix, size);
    message_write_number(slice->prefix + MESSAGE_NUMBER_SIZE, lane->number);
    pieces[0] = (struct iovec){slice->prefix, MESSAGE_PREFIX_SIZE};
    slice->piece_count = 1 + count;
    slice->size = MESSAGE_PREFIX_SIZE + size;
    slice->slow = lane->slow;
}

void lanes_end_turn(struct lanes *lanes, struct lane *lane, const struct slice *slice)
{
    size_t size = slice->size - MESSAGE_PREFIX_SIZE;

    evbuffer_drain(lane->bytes, size);
    lanes->size -= size;
    TAILQ_REMOVE(&lanes->turns, lane, next);
    TAILQ_INSERT_TAIL(&lanes->turns, lane, next);
    if (evbuffer_get_length(lane->bytes) == 0)
        lane_delete(lanes, lane);
}
