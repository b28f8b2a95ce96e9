#include "executor/egress/tunnel.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 64 * 1024,
    /* What the relay may send that the proxy has not taken. */
    ROOM_SIZE = 256 * 1024,
    /* While the stream has more queued, the proxy is not read: a control message waits behind no more. */
    MAX_STREAM_BACKLOG = 64 * 1024,
};

struct tunnel_message {
    int64_t proxy;
};

struct tunnel_room_message {
    int64_t room;
};

static MESSAGE_TYPE(tunnel_message, "tunnel", FIELD(tunnel_message, proxy));
static MESSAGE_TYPE(tunnel_room_message, "tunnel_room", FIELD(tunnel_room_message, room));
static const struct message_type open_message = {"tunnel_open", FIELDS(FIELD(tunnel_room_message, room)),
                                                 sizeof(struct tunnel_room_message)};

struct tunnel {
    struct event_base *loop;
    struct link *stream;
    bool is_wanted;
    struct timer *wanted;
    loop_callback *on_wanted;
    void *context;

    int64_t proxy_number;
    struct evbuffer *unsent; /* to the proxy; NULL unless it is open */
    size_t room;             /* that the relay has been given, and has not used */
    int to_proxy_fd;
    int from_proxy_fd;
    struct watch *writable;
    struct watch *readable;
    bool proxy_ended; /* egress.c hears of that by the control socket */
};

void tunnel_resume(struct tunnel *tunnel)
{
    if (!tunnel || !tunnel->unsent)
        return;
    size_t unsent = evbuffer_get_length(tunnel->unsent);
    size_t freed = ROOM_SIZE - tunnel->room - unsent;

    /* A relay that does not read gets no more room, or these messages would pile up. */
    if (freed >= ROOM_SIZE / 2 && link_backlog(tunnel->stream) <= MAX_STREAM_BACKLOG) {
        tunnel->room += freed;
        link_send(tunnel->stream, HEADER(tunnel_room_message, (int64_t)freed), NULL, 0);
    }
    watch_pause(tunnel->readable, tunnel->proxy_ended || link_backlog(tunnel->stream) > MAX_STREAM_BACKLOG);
    watch_pause(tunnel->writable, tunnel->proxy_ended || unsent == 0);
}

static void write_to_proxy(void *context)
{
    struct tunnel *tunnel = context;

    if (evbuffer_write(tunnel->unsent, tunnel->to_proxy_fd) < 0 && errno != EAGAIN)
        tunnel->proxy_ended = true;
    tunnel_resume(tunnel);
}

static void read_from_proxy(void *context)
{
    struct tunnel *tunnel = context;
    char chunk[CHUNK_SIZE];
    ssize_t count = read(tunnel->from_proxy_fd, chunk, sizeof(chunk));

    if (count > 0)
        link_send(tunnel->stream, HEADER(tunnel_message, tunnel->proxy_number),
                  &(struct bytes){chunk, (size_t)count}, 1);
    else if (count == 0 || errno != EAGAIN)
        tunnel->proxy_ended = true;
    tunnel_resume(tunnel);
}

static bool take_bytes(struct tunnel *tunnel, int64_t proxy_number, struct bytes bytes)
{
    if (proxy_number < 1 || proxy_number > tunnel->proxy_number || bytes.length == 0)
        return false;
    if (proxy_number < tunnel->proxy_number || !tunnel->unsent)
        return true; /* they were on their way when that proxy ended */
    if (bytes.length > tunnel->room)
        return false;
    tunnel->room -= bytes.length;
    evbuffer_add(tunnel->unsent, bytes.data, bytes.length);
    write_to_proxy(tunnel);
    return true;
}

bool tunnel_take(struct tunnel *tunnel, struct message *message)
{
    if (!tunnel)
        return false;
    const struct tunnel_message *data = MESSAGE_AS(message, tunnel_message);

    if (data)
        return take_bytes(tunnel, data->proxy, message_part(message, 0));
    if (!message_is(message, "tunnel_wanted") || tunnel->is_wanted || tunnel->unsent)
        return false;
    tunnel->is_wanted = true;
    timer_fire_soon(tunnel->wanted);
    return true;
}

static void on_wanted(void *context)
{
    struct tunnel *tunnel = context;
    loop_callback *callback = tunnel->on_wanted;

    tunnel->on_wanted = NULL;
    if (callback)
        callback(tunnel->context);
}

void tunnel_await(struct tunnel *tunnel, loop_callback *callback, void *context)
{
    tunnel->on_wanted = callback;
    tunnel->context = context;
    if (callback && tunnel->is_wanted)
        timer_fire_soon(tunnel->wanted);
}

int tunnel_open(struct tunnel *tunnel, struct fd_list *far, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_system(err, "make a pipe to the network proxy");
    AUTO_CLOSE int to_proxy_fd = ends[1];
    far->fds[far->count++] = ends[0];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_system(err, "make a pipe from the network proxy");
    far->fds[far->count++] = ends[1];

    tunnel->to_proxy_fd = fd_take(&to_proxy_fd);
    tunnel->from_proxy_fd = ends[0];
    tunnel->writable = watch_new(tunnel->loop, tunnel->to_proxy_fd, EV_WRITE, write_to_proxy, tunnel);
    tunnel->readable = watch_new(tunnel->loop, tunnel->from_proxy_fd, EV_READ, read_from_proxy, tunnel);
    tunnel->unsent = evbuffer_new();
    tunnel->room = ROOM_SIZE;
    tunnel->proxy_number++;
    tunnel->is_wanted = tunnel->proxy_ended = false;
    link_send(tunnel->stream, message_header(&open_message, &(struct tunnel_room_message){ROOM_SIZE}), NULL,
              0);
    tunnel_resume(tunnel);
    return 0;
}

void tunnel_close(struct tunnel *tunnel)
{
    if (!tunnel->unsent)
        return;
    watch_free(tunnel->writable);
    watch_free(tunnel->readable);
    fd_close(&tunnel->to_proxy_fd);
    fd_close(&tunnel->from_proxy_fd);
    evbuffer_free(tunnel->unsent);
    tunnel->unsent = NULL;
    link_send(tunnel->stream, message_bare_header("tunnel_close"), NULL, 0);
}

void tunnel_forbid(struct tunnel *tunnel)
{
    link_send(tunnel->stream, message_bare_header("tunnel_forbid"), NULL, 0);
}

struct tunnel *tunnel_new(struct event_base *loop, struct link *stream)
{
    struct tunnel *tunnel = xmalloc(sizeof(*tunnel));

    *tunnel = (struct tunnel){loop, stream, .wanted = timer_new(loop, on_wanted, tunnel)};
    return tunnel;
}

void tunnel_delete(struct tunnel *tunnel)
{
    if (!tunnel)
        return;
    tunnel_close(tunnel);
    timer_free(tunnel->wanted);
    free(tunnel);
}
