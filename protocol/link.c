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

enum {
    READ_SIZE = 64 * 1024
};

struct unsent {
    STAILQ_ENTRY(unsent) next;
    struct fd_list fds; /* they travel with the first byte */
    size_t offset;
    size_t length;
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

    /* The message being read: first its prefix, then its body. */
    char prefix[MESSAGE_PREFIX_SIZE];
    char *body;
    size_t body_size;
    size_t filled;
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
    free(first);
}

void link_delete(struct link *link)
{
    if (!link)
        return;
    link->closed = link->deleted = true;
    if (link->delivering)
        return;
    while (!STAILQ_EMPTY(&link->queue))
        drop_first_unsent(link);
    event_free(link->readable);
    event_free(link->writable);
    fd_list_close(&link->received_fds);
    fd_close(&link->fd);
    free(link->body);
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
    if (why && link->options.trust == LINK_TRUSTED)
        event_base_loopbreak(event_get_base(link->readable));
    link->options.on_close(link->options.context, why);
}

static bool header_is_affordable(const struct link *link)
{
    if (link->options.trust == LINK_TRUSTED || link->body_size < MESSAGE_NUMBER_SIZE)
        return true;
    size_t length = MIN(message_read_number(link->body), link->body_size - MESSAGE_NUMBER_SIZE);
    return length <= link->options.max_header_size &&
           json_is_modest((struct bytes){link->body + MESSAGE_NUMBER_SIZE, length});
}

static int deliver(struct link *link, struct error *err)
{
    if (!header_is_affordable(link))
        return error_set(err, "a message's header is too large");

    size_t fd_count = message_read_number(link->prefix + MESSAGE_NUMBER_SIZE);
    struct fd_list *received = &link->received_fds;
    struct message *message = message_decode(link->body, link->body_size, err);

    link->body = NULL;
    link->filled = 0;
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

static int consume(struct link *link, struct bytes input, struct error *err)
{
    while (input.length > 0 && !link->closed) {
        char *target = link->body ? link->body : link->prefix;
        size_t wanted = link->body ? link->body_size : MESSAGE_PREFIX_SIZE;
        size_t count = MIN(input.length, wanted - link->filled);

        memcpy(target + link->filled, input.data, count);
        input = (struct bytes){input.data + count, input.length - count};
        link->filled += count;
        if (link->filled < wanted)
            break;
        if (link->body) {
            if (deliver(link, err) < 0)
                return -1;
            continue;
        }
        link->body_size = message_read_number(link->prefix);
        if (link->body_size == 0 || link->body_size > link->options.max_message_size)
            return error_set(err, "a message of %zu bytes is not between 1 and %zu", link->body_size,
                             link->options.max_message_size);
        link->body = xmalloc(link->body_size);
        link->filled = 0;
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
    while (!STAILQ_EMPTY(&link->queue))
        drop_first_unsent(link);
    shutdown(link->fd, SHUT_RDWR);
}

static void write_queue(struct link *link)
{
    for (struct unsent *first; (first = STAILQ_FIRST(&link->queue));) {
        struct iovec piece = {first->data + first->offset, first->length - first->offset};
        ssize_t count = io_send(link->fd, &piece, 1, &first->fds);

        if (count < 0) {
            if (errno == EAGAIN)
                return;
            give_up_writing(link);
            break;
        }
        fd_list_close(&first->fds);
        first->offset += (size_t)count;
        link->backlog -= (size_t)count;
        if (first->offset == first->length)
            drop_first_unsent(link);
    }
    event_del(link->writable);
}

static void on_writable(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    write_queue(context);
}

static void enqueue(struct link *link, const struct iovec *pieces, size_t count, size_t skipped,
                    size_t length, struct fd_list *fds)
{
    struct unsent *unsent = xmalloc(sizeof(*unsent) + length);

    *unsent = (struct unsent){.fds = *fds};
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

static void send_message(struct link *link, const json_t *header, const struct bytes *parts,
                         size_t part_count, struct fd_list *fds)
{
    if (!link || link->closed || link->write_failed)
        return;

    AUTO_BUFFER struct buffer encoded = {0};
    AUTO_FREE char *sizes = xcalloc(1 + part_count, MESSAGE_NUMBER_SIZE);
    AUTO_FREE struct iovec *pieces = xcalloc(1 + 2 * (1 + part_count), sizeof(*pieces));
    char prefix[MESSAGE_PREFIX_SIZE];
    size_t count = 0;
    size_t body_size = 0;

    json_append(&encoded, header);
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
    message_write_number(prefix + MESSAGE_NUMBER_SIZE, fds->count);
    send_pieces(link, pieces, count, MESSAGE_PREFIX_SIZE + body_size, fds);
}

void link_send(struct link *link, json_t *header, const struct bytes *parts, size_t part_count)
{
    struct fd_list none = {0};

    send_message(link, header, parts, part_count, &none);
    json_decref(header);
}

void link_send_fds(struct link *link, json_t *header, struct fd_list *fds)
{
    send_message(link, header, NULL, 0, fds);
    fd_list_close(fds);
    json_decref(header);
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
    evutil_make_socket_nonblocking(fd);
    link->readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(loop, fd, EV_WRITE | EV_PERSIST, on_writable, link);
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

bool link_flush(struct link *link, int timeout_ms)
{
    int64_t deadline_us = clock_monotonic_us() + (int64_t)timeout_ms * US_PER_MS;

    while (link_backlog(link) > 0) {
        struct pollfd wait = {.fd = link->fd, .events = POLLOUT};
        int64_t left_ms = (deadline_us - clock_monotonic_us()) / US_PER_MS;

        if (left_ms <= 0)
            return false;
        poll(&wait, 1, (int)left_ms);
        write_queue(link);
    }
    return true;
}

void link_refuse_fds(struct link *link)
{
    link->options.accept_fds = false;
    fd_list_close(&link->received_fds);
}
