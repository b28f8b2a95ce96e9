#include "protocol/link.h"

#include <errno.h>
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
#include "protocol/framing/lanes.h"
#include "protocol/framing/message_reader.h"

enum {
    READ_SIZE = 64 * 1024,
    SLICES_PER_TURN = 2,
    SLOW_SLICE_US = 2 * US_PER_MS,
    WRITE_SIZE_PER_TURN = 256 * 1024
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
    size_t queue_size;
    bool write_failed;
    struct lanes lanes; /* they feed the queue when it is empty */
    struct timer *rest; /* while it runs, slow lanes get no turn */
    struct message_reader reader;

    bool closed;
    bool delivering;
    bool deleted;
    char input[]; /* not on the stack, where each of its pages would be probed on every read */
};

static void drop_first_unsent(struct link *link)
{
    struct unsent *first = STAILQ_FIRST(&link->queue);

    STAILQ_REMOVE_HEAD(&link->queue, next);
    link->queue_size -= first->length - first->offset;
    fd_list_close(&first->fds);
    message_delete(first->owner);
    free(first);
}

static void drop_all_unsent(struct link *link)
{
    while (!STAILQ_EMPTY(&link->queue))
        drop_first_unsent(link);
    lanes_clear(&link->lanes);
}

void link_delete(struct link *link)
{
    if (!link)
        return;
    link->closed = link->deleted = true;
    if (link->delivering)
        return;
    drop_all_unsent(link);
    message_reader_release(&link->reader);
    event_free(link->readable);
    event_free(link->writable);
    timer_free(link->rest);
    fd_close(&link->fd);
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

static int consume(struct link *link, struct bytes input, struct error *err)
{
    while (input.length > 0 && !link->closed) {
        struct message *message;

        if (message_reader_take(&link->reader, &input, &message, err) < 0)
            return -1;
        if (message)
            link->options.on_message(link->options.context, message);
    }
    return 0;
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    struct link *link = context;
    struct error err;
    ssize_t count =
        io_receive(fd, link->input, READ_SIZE, link->options.accept_fds ? &link->reader.fds : NULL);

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
        link->queue_size -= (size_t)count;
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
    link->queue_size += length;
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
    struct slice slice;

    lane_peek(lane, &slice);
    send_pieces(link, slice.pieces, slice.piece_count, slice.size, &(struct fd_list){.count = 0});
    if (link->write_failed)
        return;
    if (slice.slow)
        timer_start(link->rest, SLOW_SLICE_US);
    lanes_end_turn(&link->lanes, lane, &slice);
}

static struct lane *next_lane(const struct link *link)
{
    return link->lanes.size > 0 ? lanes_next(&link->lanes, timer_is_running(link->rest)) : NULL;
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
    struct link *link = context;

    (void)fd;
    (void)events;
    write_next(link);
    if (link->options.on_drained && !link->write_failed && link_backlog(link) == 0)
        link->options.on_drained(link->options.context);
}

static void on_rested(void *context)
{
    event_add(((struct link *)context)->writable, NULL);
}

/* How a message is to be sent. */
struct passage {
    struct fd_list *fds;
    const char *lane; /* or NULL */
    struct message *owner;
    bool borrows_last; /* part, outside any lane */
};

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
    link->queue_size += last.iov_len;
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
    if (passage->lane && (body_size > SLICE_SIZE || !STAILQ_EMPTY(&link->queue) ||
                          lanes_size_of(&link->lanes, passage->lane) > 0)) {
        lanes_add(&link->lanes, passage->lane, pieces, count, passage->owner);
        event_add(link->writable, NULL);
    } else if (passage->borrows_last) {
        enqueue_borrowed(link, passage, pieces, count, MESSAGE_PREFIX_SIZE + body_size);
    } else {
        send_pieces(link, pieces, count, MESSAGE_PREFIX_SIZE + body_size, passage->fds);
    }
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
    bool borrows = part.length >= MESSAGE_MIN_BORROWED_SIZE && message_holds(owner, part);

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
    bool trusted = options->trust == LINK_TRUSTED;
    size_t max_size = trusted ? LINK_MAX_MESSAGE_SIZE : options->max_message_size;

    *link = (struct link){.fd = fd, .options = *options};
    if (!trusted && (options->trust != LINK_UNTRUSTED || options->max_message_size == 0))
        abort(); /* no input can cause this */
    link->reader = (struct message_reader){
        .trusted = trusted,
        .max_message_size = max_size,
        .max_header_size = options->max_header_size ? options->max_header_size : max_size};
    STAILQ_INIT(&link->queue);
    lanes_init(&link->lanes);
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
    return link ? link->queue_size + link->lanes.size : 0;
}

size_t link_lane_backlog(const struct link *link, const char *lane)
{
    return link ? lanes_size_of(&link->lanes, lane) : 0;
}

void link_slow_lane(struct link *link, const char *lane)
{
    if (link)
        lanes_mark_slow(&link->lanes, lane);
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
    fd_list_close(&link->reader.fds);
}
