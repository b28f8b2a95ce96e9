#include "protocol/link.h"

#include <errno.h>
#include <event2/buffer.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/loop.h"
#include "common/table.h"

enum {
    READ_SIZE = 64 * 1024,
    SLICE_SIZE = 64 * 1024,
    SLICE_PIECES = 64,
    SLICES_PER_TURN = 2,
    SLOW_SLICE_US = 2 * US_PER_MS,
    WRITE_SIZE_PER_TURN = 256 * 1024,
    /* A smaller part costs less to copy than to keep track of. */
    MIN_BORROWED_SIZE = 1024
};

/* In place of a descriptor count. */
#define SLICE_FLAG (UINT32_C(1) << 31)

/* The messages of one lane that are not in the link's queue yet. It exists only while there are any. */
struct lane {
    TAILQ_ENTRY(lane) next;
    char *name;
    uint32_t number;
    struct evbuffer *bytes;
    bool slow;
};

/* A message that is being read: first its prefix, then its body. */
struct reading {
    char prefix[MESSAGE_PREFIX_SIZE];
    char *body;
    size_t body_size;
    size_t filled;
    uint32_t lane_number;
};

struct unsent {
    STAILQ_ENTRY(unsent) next;
    struct fd_list fds; /* they travel with the first byte */
    size_t offset;
    size_t length;
    const char *bytes; /* `data`, or a part of `owner` */
    struct message *owner;
    char data[];
};

struct link {
    int fd;
    struct link_options options;
    struct event *readable;
    struct event *writable;
    STAILQ_HEAD(, unsent) queue;
    size_t backlog;
    bool write_failed;
    TAILQ_HEAD(, lane) lanes; /* in the order of their turns */
    uint32_t last_lane_number;
    struct timer *rest; /* while it runs, slow lanes get no turn */

    struct reading reading;
    struct table lane_readings; /* by number, of those that are within a message */
    struct reading *sliced;     /* the one of them that the next `slice_left` bytes are for */
    size_t slice_left;
    struct fd_list received_fds;

    bool closed;
    bool delivering;
    bool deleted;
    char input[]; /* not on the stack, where each of its pages would be probed on every read */
};

static void drop_first_unsent(struct link *link)
{
    struct unsent *first = STAILQ_FIRST(&link->queue);

    STAILQ_REMOVE_HEAD(&link->queue, next);
    link->backlog -= first->length - first->offset;
    fd_list_close(&first->fds);
    message_delete(first->owner);
    free(first);
}

static void lane_delete(struct link *link, struct lane *lane)
{
    TAILQ_REMOVE(&link->lanes, lane, next);
    link->backlog -= evbuffer_get_length(lane->bytes);
    evbuffer_free(lane->bytes);
    free(lane->name);
    free(lane);
}

static void drop_all_unsent(struct link *link)
{
    while (!STAILQ_EMPTY(&link->queue))
        drop_first_unsent(link);
    for (struct lane *lane = TAILQ_FIRST(&link->lanes), *following; lane; lane = following) {
        following = TAILQ_NEXT(lane, next);
        lane_delete(link, lane);
    }
}

static void lane_reading_delete(struct link *link, struct reading *reading)
{
    table_remove(&link->lane_readings, TABLE_KEY(reading->lane_number));
    free(reading->body);
    free(reading);
}

void link_delete(struct link *link)
{
    if (!link)
        return;
    link->closed = link->deleted = true;
    if (link->delivering)
        return;
    drop_all_unsent(link);
    for (struct reading *reading; (reading = table_any(&link->lane_readings));)
        lane_reading_delete(link, reading);
    event_free(link->readable);
    event_free(link->writable);
    timer_free(link->rest);
    fd_list_close(&link->received_fds);
    fd_close(&link->fd);
    free(link->reading.body);
    free(link);
}

void link_drop(struct link **link, const char *peer, const struct error *why)
{
    if (why)
        log_error("link to the %s: %s", peer, why->message);
    link_delete(*link);
    *link = NULL;
}

static void report_close(struct link *link, const struct error *why)
{
    link->closed = true;
    event_del(link->readable);
    event_del(link->writable);
    timer_stop(link->rest);
    if (why && link->options.trust == LINK_TRUSTED)
        event_base_loopbreak(event_get_base(link->readable));
    link->options.on_close(link->options.context, why);
}

static bool header_is_affordable(const struct link *link, const struct reading *reading)
{
    if (link->options.trust == LINK_TRUSTED || reading->body_size < MESSAGE_NUMBER_SIZE)
        return true;
    size_t length = MIN(message_read_number(reading->body), reading->body_size - MESSAGE_NUMBER_SIZE);
    return length <= link->options.max_header_size &&
           json_is_modest((struct bytes){reading->body + MESSAGE_NUMBER_SIZE, length});
}

static int deliver(struct link *link, struct reading *reading, struct error *err)
{
    if (!header_is_affordable(link, reading))
        return error_set(err, "a message's header is too large");

    size_t fd_count = message_read_number(reading->prefix + MESSAGE_NUMBER_SIZE);
    struct fd_list *received = &link->received_fds;
    struct message *message = message_decode(reading->body, reading->body_size, err);

    reading->body = NULL;
    if (!message)
        return -1;
    if (fd_count > received->count) {
        message_delete(message);
        return error_set(err, "a message came without its descriptors");
    }
    message->fds = *received;
    message->fds.count = fd_count;
    received->count -= fd_count;
    memmove(received->fds, received->fds + fd_count, received->count * sizeof(int));
    link->options.on_message(link->options.context, message);
    return 0;
}

static void begin_slice(struct link *link, uint32_t lane_number, size_t size)
{
    link->slice_left = size;
    link->sliced = table_get(&link->lane_readings, TABLE_KEY(lane_number));
    if (link->sliced)
        return;
    link->sliced = xmalloc(sizeof(*link->sliced));
    *link->sliced = (struct reading){.lane_number = lane_number};
    table_put(&link->lane_readings, TABLE_KEY(lane_number), link->sliced);
}

static int take_prefix(struct link *link, struct reading *reading, struct error *err)
{
    size_t size = message_read_number(reading->prefix);
    uint32_t second = message_read_number(reading->prefix + MESSAGE_NUMBER_SIZE);

    if (size == 0 || size > link->options.max_message_size)
        return error_set(err, "a message of %zu bytes is not between 1 and %zu", size,
                         link->options.max_message_size);
    if (second & SLICE_FLAG && link->options.trust == LINK_TRUSTED && reading == &link->reading) {
        begin_slice(link, second, size);
        return 0;
    }
    reading->body_size = size;
    reading->body = xmalloc(size);
    return 0;
}

static int consume(struct link *link, struct bytes input, struct error *err)
{
    while (input.length > 0 && !link->closed) {
        bool in_slice = link->slice_left > 0;
        struct reading *reading = in_slice ? link->sliced : &link->reading;
        char *target = reading->body ? reading->body : reading->prefix;
        size_t wanted = reading->body ? reading->body_size : MESSAGE_PREFIX_SIZE;
        size_t count =
            MIN(MIN(input.length, wanted - reading->filled), in_slice ? link->slice_left : SIZE_MAX);

        memcpy(target + reading->filled, input.data, count);
        input = (struct bytes){input.data + count, input.length - count};
        link->slice_left -= in_slice ? count : 0;
        reading->filled += count;
        if (reading->filled < wanted)
            continue;
        reading->filled = 0;
        if ((reading->body ? deliver(link, reading, err) : take_prefix(link, reading, err)) < 0)
            return -1;
        if (in_slice && link->slice_left == 0 && !reading->body)
            lane_reading_delete(link, reading);
    }
    return 0;
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    struct link *link = context;
    struct error err;
    ssize_t count =
        io_receive(fd, link->input, READ_SIZE, link->options.accept_fds ? &link->received_fds : NULL);

    (void)events;
    if (count < 0 && errno == EAGAIN)
        return;
    link->delivering = true;
    if (count <= 0)
        report_close(link, NULL);
    else if (consume(link, (struct bytes){link->input, (size_t)count}, &err) < 0)
        report_close(link, &err);
    else if (!link->closed && link->options.on_idle)
        link->options.on_idle(link->options.context);
    link->delivering = false;
    if (link->deleted)
        link_delete(link);
}

/* What the peer sent before it went is still delivered; the end of the stream then reports the close. */
static void give_up_writing(struct link *link)
{
    link->write_failed = true;
    drop_all_unsent(link);
    shutdown(link->fd, SHUT_RDWR);
}

static void write_queue(struct link *link)
{
    size_t written = 0;

    for (struct unsent *first; written < WRITE_SIZE_PER_TURN && (first = STAILQ_FIRST(&link->queue));) {
        struct iovec piece = {(char *)first->bytes + first->offset, first->length - first->offset};
        ssize_t count = io_send(link->fd, &piece, 1, &first->fds);

        if (count < 0) {
            if (errno == EAGAIN)
                return;
            give_up_writing(link);
            break;
        }
        fd_list_close(&first->fds);
        written += (size_t)count;
        first->offset += (size_t)count;
        link->backlog -= (size_t)count;
        if (first->offset == first->length)
            drop_first_unsent(link);
    }
}

static void enqueue(struct link *link, const struct iovec *pieces, size_t count, size_t skipped,
                    size_t length, struct fd_list *fds)
{
    struct unsent *unsent = xmalloc(sizeof(*unsent) + length);

    *unsent = (struct unsent){.fds = *fds, .bytes = unsent->data};
    fds->count = 0;
    for (size_t i = 0; i < count; i++) {
        size_t skip = MIN(skipped, pieces[i].iov_len);
        size_t kept = pieces[i].iov_len - skip;

        if (kept > 0)
            memcpy(unsent->data + unsent->length, (const char *)pieces[i].iov_base + skip, kept);
        unsent->length += kept;
        skipped -= skip;
    }
    STAILQ_INSERT_TAIL(&link->queue, unsent, next);
    link->backlog += length;
    event_add(link->writable, NULL);
}

static void send_pieces(struct link *link, const struct iovec *pieces, size_t count, size_t total,
                        struct fd_list *fds)
{
    size_t sent = 0;

    if (STAILQ_EMPTY(&link->queue)) {
        ssize_t written = io_send(link->fd, pieces, MIN(count, IOV_MAX), fds);

        if (written < 0 && errno != EAGAIN) {
            give_up_writing(link);
            return;
        }
        if (written > 0) {
            sent = (size_t)written;
            fd_list_close(fds);
        }
    }
    if (sent < total)
        enqueue(link, pieces, count, sent, total - sent, fds);
}

static void send_slice(struct link *link, struct lane *lane)
{
    char prefix[MESSAGE_PREFIX_SIZE];
    struct iovec pieces[1 + SLICE_PIECES] = {{prefix, sizeof(prefix)}};
    size_t count =
        MIN((size_t)evbuffer_peek(lane->bytes, SLICE_SIZE, NULL, pieces + 1, SLICE_PIECES), SLICE_PIECES);
    size_t size = 0;

    for (size_t i = 1; i <= count; i++) {
        pieces[i].iov_len = MIN(pieces[i].iov_len, SLICE_SIZE - size);
        size += pieces[i].iov_len;
    }
    message_write_number(prefix, size);
    message_write_number(prefix + MESSAGE_NUMBER_SIZE, lane->number);
    send_pieces(link, pieces, 1 + count, sizeof(prefix) + size, &(struct fd_list){.count = 0});
    if (link->write_failed)
        return;
    if (lane->slow)
        timer_start(link->rest, SLOW_SLICE_US);
    evbuffer_drain(lane->bytes, size);
    link->backlog -= size;
    TAILQ_REMOVE(&link->lanes, lane, next);
    TAILQ_INSERT_TAIL(&link->lanes, lane, next);
    if (evbuffer_get_length(lane->bytes) == 0)
        lane_delete(link, lane);
}

static struct lane *next_lane(const struct link *link)
{
    struct lane *lane;

    TAILQ_FOREACH (lane, &link->lanes, next)
        if (!lane->slow || !timer_is_running(link->rest))
            break;
    return lane;
}

static void write_next(struct link *link)
{
    write_queue(link);
    for (int i = 0; i < SLICES_PER_TURN && STAILQ_EMPTY(&link->queue) && next_lane(link); i++)
        send_slice(link, next_lane(link));
    if (STAILQ_EMPTY(&link->queue) && !next_lane(link))
        event_del(link->writable);
}

static void on_writable(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    write_next(context);
}

static void on_rested(void *context)
{
    event_add(((struct link *)context)->writable, NULL);
}

static struct lane *find_lane(const struct link *link, const char *name)
{
    struct lane *lane;

    TAILQ_FOREACH (lane, &link->lanes, next)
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

/* How a message is to be sent. */
struct passage {
    struct fd_list *fds;
    const char *lane; /* or NULL */
    struct message *owner;
    bool borrows_last; /* part, outside any lane */
};

static void add_to_lane(struct link *link, const struct passage *passage, const struct iovec *pieces,
                        size_t count)
{
    struct lane *lane = find_lane(link, passage->lane);

    if (!lane) {
        lane = xmalloc(sizeof(*lane));
        *lane = (struct lane){.name = xstrdup(passage->lane),
                              .number = ++link->last_lane_number | SLICE_FLAG,
                              .bytes = evbuffer_new()};
        TAILQ_INSERT_HEAD(&link->lanes, lane, next);
    }
    for (size_t i = 0; i < count; i++) {
        struct bytes piece = {pieces[i].iov_base, pieces[i].iov_len};

        if (piece.length >= MIN_BORROWED_SIZE && message_holds(passage->owner, piece))
            evbuffer_add_reference(lane->bytes, piece.data, piece.length, give_back,
                                   message_lend(passage->owner));
        else if (piece.length > 0)
            evbuffer_add(lane->bytes, piece.data, piece.length);
        link->backlog += piece.length;
    }
    event_add(link->writable, NULL);
}

/* The last piece is the owner's. */
static void enqueue_borrowed(struct link *link, const struct passage *passage, const struct iovec *pieces,
                             size_t count, size_t total)
{
    struct iovec last = pieces[count - 1];
    struct unsent *unsent = xmalloc(sizeof(*unsent));

    enqueue(link, pieces, count - 1, 0, total - last.iov_len, passage->fds);
    *unsent = (struct unsent){
        .length = last.iov_len, .bytes = last.iov_base, .owner = message_lend(passage->owner)};
    STAILQ_INSERT_TAIL(&link->queue, unsent, next);
    link->backlog += last.iov_len;
}

/* Consumes `header`. */
static void send_message(struct link *link, json_t *header, const struct bytes *parts, size_t part_count,
                         const struct passage *passage)
{
    AUTO_JSON json_t *consumed = header;

    if (!link || link->closed || link->write_failed)
        return;

    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_FREE char *sizes = xcalloc(1 + part_count, MESSAGE_NUMBER_SIZE);
    AUTO_FREE struct iovec *pieces = xcalloc(1 + 2 * (1 + part_count), sizeof(*pieces));
    char prefix[MESSAGE_PREFIX_SIZE];
    size_t count = 0;
    size_t body_size = 0;

    json_append(&encoded, consumed);
    pieces[count++] = (struct iovec){prefix, sizeof(prefix)};
    for (size_t i = 0; i <= part_count; i++) {
        struct bytes piece = i == 0 ? buffer_bytes(&encoded) : parts[i - 1];
        char *size = sizes + i * MESSAGE_NUMBER_SIZE;

        message_write_number(size, piece.length);
        pieces[count++] = (struct iovec){size, MESSAGE_NUMBER_SIZE};
        pieces[count++] = (struct iovec){(void *)piece.data, piece.length};
        body_size += MESSAGE_NUMBER_SIZE + piece.length;
    }
    if (encoded.overflowed || body_size > LINK_MAX_MESSAGE_SIZE) {
        give_up_writing(link);
        return;
    }
    message_write_number(prefix, body_size);
    message_write_number(prefix + MESSAGE_NUMBER_SIZE, passage->fds->count);
    if (passage->lane &&
        (body_size > SLICE_SIZE || !STAILQ_EMPTY(&link->queue) || find_lane(link, passage->lane)))
        add_to_lane(link, passage, pieces, count);
    else if (passage->borrows_last)
        enqueue_borrowed(link, passage, pieces, count, MESSAGE_PREFIX_SIZE + body_size);
    else
        send_pieces(link, pieces, count, MESSAGE_PREFIX_SIZE + body_size, passage->fds);
}

void link_send(struct link *link, json_t *header, const struct bytes *parts, size_t part_count)
{
    link_send_in_lane(link, NULL, header, parts, part_count, NULL);
}

void link_send_in_lane(struct link *link, const char *lane, json_t *header, const struct bytes *parts,
                       size_t part_count, struct message *owner)
{
    send_message(link, header, parts, part_count,
                 &(struct passage){&(struct fd_list){.count = 0}, lane, .owner = owner});
}

void link_send_borrowed(struct link *link, json_t *header, struct bytes part, struct message *owner)
{
    bool borrows = part.length >= MIN_BORROWED_SIZE && message_holds(owner, part);

    send_message(link, header, &part, 1,
                 &(struct passage){&(struct fd_list){.count = 0}, NULL, owner, borrows});
}

void link_send_fds(struct link *link, json_t *header, struct fd_list *fds)
{
    send_message(link, header, NULL, 0, &(struct passage){.fds = fds});
    fd_list_close(fds);
}

struct link *link_new(struct event_base *loop, int fd, const struct link_options *options)
{
    struct link *link = xmalloc(sizeof(*link) + READ_SIZE);

    *link = (struct link){.fd = fd, .options = *options};
    if (options->trust == LINK_TRUSTED)
        link->options.max_message_size = LINK_MAX_MESSAGE_SIZE;
    else if (options->trust != LINK_UNTRUSTED || options->max_message_size == 0)
        abort(); /* no input can cause this */
    if (options->max_header_size == 0)
        link->options.max_header_size = link->options.max_message_size;
    STAILQ_INIT(&link->queue);
    TAILQ_INIT(&link->lanes);
    evutil_make_socket_nonblocking(fd);
    link->readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(loop, fd, EV_WRITE | EV_PERSIST, on_writable, link);
    link->rest = timer_new(loop, on_rested, link);
    event_add(link->readable, NULL);
    return link;
}

struct link *link_to_role(struct event_base *loop, int fd, void (*on_message)(void *, struct message *),
                          void (*on_close)(void *, const struct error *), void *context)
{
    return link_new(loop, fd,
                    &(struct link_options){LINK_TRUSTED, .on_message = on_message, .on_close = on_close,
                                           .context = context});
}

size_t link_backlog(const struct link *link)
{
    return link ? link->backlog : 0;
}

size_t link_lane_backlog(const struct link *link, const char *lane)
{
    const struct lane *found = link ? find_lane(link, lane) : NULL;

    return found ? evbuffer_get_length(found->bytes) : 0;
}

void link_slow_lane(struct link *link, const char *lane)
{
    struct lane *found = link ? find_lane(link, lane) : NULL;

    if (found)
        found->slow = true;
}

bool link_flush(struct link *link, int timeout_ms)
{
    int64_t deadline_us = clock_monotonic_us() + (int64_t)timeout_ms * US_PER_MS;

    while (link_backlog(link) > 0) {
        struct pollfd wait = {.fd = link->fd, .events = POLLOUT};
        int64_t left_ms = (deadline_us - clock_monotonic_us()) / US_PER_MS;

        if (left_ms <= 0)
            return false;
        poll(&wait, 1, (int)left_ms);
        timer_stop(link->rest);
        write_next(link);
    }
    return true;
}

void link_refuse_fds(struct link *link)
{
    link->options.accept_fds = false;
    fd_list_close(&link->received_fds);
}
