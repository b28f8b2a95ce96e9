#include "executor/egress/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "executor/egress/allow_list.h"
#include "executor/egress/inspector.h"
#include "executor/egress/route.h"
#include "executor/egress/tunnel_pipes.h"
#include "executor/egress/upstream_http.h"
#include "executor/egress/upstream_log.h"

enum {
    WINDOW_SIZE = 64 * 1024, /* more than any parser waits for */
    LINGER_SECONDS = 1
};

enum phase {
    PHASE_REQUEST,
    PHASE_DIALLING,
    PHASE_RELAYING,
    PHASE_ANSWERING, /* nothing more will come: what is queued goes to the job */
    PHASE_LINGERING, /* closing with input unread would reset the connection, and lose the job its answer */
    PHASE_OVER,
};

/* The job's end or the server's. */
struct side {
    int fd;
    struct tunnel_stream *stream; /* in place of a socket, for a job behind a relay */
    bool closes_by_reset;
    struct event *readable;
    struct event *writable;
    char *input; /* read from it, and not yet passed */
    size_t input_length;
    struct evbuffer *output; /* to write to it */
    bool ended;              /* it will send no more */
    bool broken;             /* it ended with an error */
    bool write_closed;       /* it will take no more */
};

struct connection {
    struct proxy *proxy;
    enum phase phase;
    struct side job;
    struct side server;
    struct http_request request;
    struct buffer head;
    bool forwarded; /* `server` is the upstream proxy, and reads the request */
    struct inspector inspector;
    struct journal_entry *entry; /* once it is admitted */
};

static void on_event(evutil_socket_t fd, short events, void *context);

static void side_open(struct connection *connection, struct side *side, int fd)
{
    struct event_base *loop = connection->proxy->loop;

    if (fd >= 0)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *side = (struct side){
        .fd = fd,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_event, connection),
        .writable = event_new(loop, fd, EV_WRITE | EV_PERSIST, on_event, connection),
        .input = xmalloc(WINDOW_SIZE),
        .output = evbuffer_new(),
    };
}

static void side_close(struct side *side)
{
    if (!side->output)
        return;
    event_free(side->readable);
    event_free(side->writable);
    free(side->input);
    evbuffer_free(side->output);
    if (side->stream)
        tunnel_stream_close(side->stream, side->closes_by_reset);
    else if (side->closes_by_reset)
        setsockopt(side->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    fd_close(&side->fd);
    *side = (struct side){.fd = -1};
}

static size_t side_backlog(const struct side *side)
{
    return side->output ? evbuffer_get_length(side->output) : 0;
}

static struct bytes side_input(const struct side *side)
{
    return (struct bytes){side->input, side->input_length};
}

static void side_consume(struct side *side, size_t length)
{
    side->input_length -= length;
    memmove(side->input, side->input + length, side->input_length);
}

static void side_read(struct side *side)
{
    char *end = side->input + side->input_length;
    size_t room = WINDOW_SIZE - side->input_length;
    ssize_t count = side->stream ? tunnel_stream_read(side->stream, end, room) : read(side->fd, end, room);

    if (count > 0) {
        side->input_length += (size_t)count;
    } else if (count == 0 || errno != EAGAIN) {
        side->ended = true;
        side->broken = count < 0;
    }
}

static int side_send(struct side *side)
{
    return side->stream ? tunnel_stream_write(side->stream, side->output)
                        : evbuffer_write(side->output, side->fd);
}

/* A server may answer and close before it has read all of a request, so failing to write ends nothing. */
static void side_write(struct side *side)
{
    if (side_backlog(side) == 0)
        return;
    if (!side->write_closed && side_send(side) < 0 && errno != EAGAIN)
        side->write_closed = true;
    if (side->write_closed)
        evbuffer_drain(side->output, side_backlog(side));
}

static void set_interest(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

/* Reads only while the other side keeps up. */
static void side_watch(struct side *side, const struct side *other)
{
    bool reads = !side->ended && side->input_length < WINDOW_SIZE && side_backlog(other) < WINDOW_SIZE;
    bool writes = side_backlog(side) > 0;

    if (!side->output)
        return;
    set_interest(side->readable, reads);
    set_interest(side->writable, writes);
    /* The loop cannot see when a stream is ready. */
    if (side->stream && reads && tunnel_stream_is_readable(side->stream))
        event_active(side->readable, EV_READ, 0);
    if (side->stream && writes && tunnel_stream_is_writable(side->stream))
        event_active(side->writable, EV_WRITE, 0);
}

/* The words are in the status line too, which is all that libraries show of a failed CONNECT. */
static void answer_with_error(struct connection *connection, enum egress_outcome outcome)
{
    AUTO_FREE char *words =
        egress_outcome_explain(outcome, &connection->request.destination, &connection->proxy->policy.network);
    const char *code = egress_outcome_is_refusal(outcome) ? "403" : "502";

    evbuffer_add_printf(connection->job.output,
                        "HTTP/1.1 %s %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                        "Connection: close\r\n\r\n%s\n",
                        outcome == EGRESS_MALFORMED ? "400" : code, words, strlen(words) + 1, words);
    connection->phase = PHASE_ANSWERING;
}

/* By a reset, so that the job cannot take a part of a download for the whole. */
static void reset(struct connection *connection)
{
    connection->job.closes_by_reset = true;
    connection->phase = PHASE_OVER;
}

/* Bytes are counted before they can be written. */
static enum egress_outcome count_bytes(struct connection *connection, bool sending, size_t length)
{
    struct allowance *allowance = sending ? &connection->proxy->upload : &connection->proxy->download;

    allowance->exceeded |= length > allowance->left;
    if (allowance->exceeded)
        return sending ? EGRESS_UPLOAD_LIMIT : EGRESS_DOWNLOAD_LIMIT;
    allowance->left -= length;
    journal_add_bytes(&connection->proxy->journal, connection->entry, sending, length);
    return EGRESS_ALLOWED;
}

static enum egress_outcome queue(struct connection *connection, struct side *to, struct bytes bytes)
{
    enum egress_outcome outcome = count_bytes(connection, to == &connection->server, bytes.length);

    if (outcome == EGRESS_ALLOWED)
        evbuffer_add(to->output, bytes.data, bytes.length);
    return outcome;
}

/* The job's own head is counted, so that no figure gives the length of the credentials away. */
static enum egress_outcome queue_head(struct connection *connection)
{
    struct bytes head = buffer_bytes(&connection->head);
    AUTO_BUFFER struct buffer rewritten = {0};

    if (!connection->forwarded)
        return queue(connection, &connection->server, head);
    enum egress_outcome outcome = count_bytes(connection, true, head.length);
    if (outcome != EGRESS_ALLOWED)
        return outcome;
    upstream_write_forward(&rewritten, &connection->request, head,
                           connection->proxy->policy.upstream_credentials);
    evbuffer_add(connection->server.output, rewritten.data, rewritten.length);
    return EGRESS_ALLOWED;
}

/* While this holds, what has come may be the upstream proxy's own words. */
static bool awaits_upstream(const struct connection *connection)
{
    return connection->inspector.receiving == RECEIVE_FORWARDED;
}

/* For an admitted connection on which the job has had no final answer. */
static void fail(struct connection *connection, enum egress_outcome outcome, int upstream_status)
{
    journal_set_outcome(&connection->proxy->journal, connection->entry, outcome);
    upstream_log_failure(connection->proxy, connection->entry, upstream_status);
    side_close(&connection->server);
    answer_with_error(connection, outcome);
}

static enum egress_outcome pass_on(struct connection *connection, struct side *from, struct side *to)
{
    bool sending = to == &connection->server;
    enum egress_outcome outcome = EGRESS_ALLOWED;
    size_t done = 0;

    while (outcome == EGRESS_ALLOWED && done < from->input_length) {
        struct bytes rest = {from->input + done, from->input_length - done};
        struct inspection inspection =
            (sending ? inspector_send : inspector_receive)(&connection->inspector, rest);

        if (!sending && from->ended && inspection.length == 0 && !awaits_upstream(connection))
            inspection.length = rest.length; /* a TLS alert, say, is shorter than what was waited for */
        if (inspection.outcome != EGRESS_ALLOWED || inspection.length == 0) {
            outcome = inspection.outcome;
            break;
        }
        outcome = queue(connection, to, (struct bytes){rest.data, inspection.length});
        if (inspection.insert)
            evbuffer_add(to->output, inspection.insert, strlen(inspection.insert));
        done += inspection.length;
    }
    side_consume(from, done);
    return outcome;
}

static void relay(struct connection *connection)
{
    struct side *job = &connection->job;
    struct side *server = &connection->server;
    enum egress_outcome outcome = pass_on(connection, server, job);

    if (outcome == EGRESS_ALLOWED && server->ended && awaits_upstream(connection))
        outcome = EGRESS_UPSTREAM_MALFORMED;
    if (outcome != EGRESS_ALLOWED && !egress_outcome_is_refusal(outcome)) {
        fail(connection, outcome, connection->inspector.upstream_status);
        return;
    }
    if (outcome == EGRESS_ALLOWED && connection->head.length > 0) {
        outcome = queue_head(connection);
        buffer_release(&connection->head);
    }
    if (outcome == EGRESS_ALLOWED)
        outcome = pass_on(connection, job, server);
    if (outcome != EGRESS_ALLOWED) {
        journal_set_outcome(&connection->proxy->journal, connection->entry, outcome);
        reset(connection);
        return;
    }
    side_write(server);
    if (job->broken || job->write_closed) {
        connection->phase = PHASE_OVER;
    } else if (server->ended) {
        connection->phase = PHASE_ANSWERING;
    } else if (job->ended && side_backlog(server) == 0 && !server->write_closed) {
        shutdown(server->fd, SHUT_WR);
        server->write_closed = true;
    }
}

static void advance(struct connection *connection);

static void on_dialled(void *context, const struct route_result *route)
{
    struct connection *connection = context;

    if (route->outcome == EGRESS_ALLOWED) {
        side_open(connection, &connection->server, route->fd);
        connection->forwarded = route->forwarded;
        connection->inspector =
            (route->forwarded ? inspector_for_forwarded : inspector_for)(&connection->request);
        connection->phase = PHASE_RELAYING;
        if (connection->request.tunnel)
            evbuffer_add_printf(connection->job.output, "HTTP/1.1 200 Connected\r\n\r\n");
    } else {
        fail(connection, route->outcome, route->upstream_status);
    }
    advance(connection);
}

static enum egress_outcome decide(const struct proxy *proxy, const struct http_request *request)
{
    if (request->destination.host[0] && !allow_list_has(&proxy->policy.network, &request->destination))
        return EGRESS_NOT_LISTED;
    if (request->outcome != EGRESS_ALLOWED)
        return request->outcome;
    if (route_is_forwarded(proxy, request) && !upstream_may_forward(request))
        return EGRESS_NOT_FORWARDED;
    if (proxy->upload.exceeded)
        return EGRESS_UPLOAD_LIMIT;
    if (proxy->download.exceeded)
        return EGRESS_DOWNLOAD_LIMIT;
    return proxy->connections_left > 0 ? EGRESS_ALLOWED : EGRESS_CONNECTION_LIMIT;
}

static void take_request(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;
    struct side *job = &connection->job;
    size_t length = http_read_request(side_input(job), &connection->request, &connection->head);

    if (length == 0 && !job->ended)
        return;
    if (job->input_length == 0) {
        connection->phase = PHASE_OVER;
        return;
    }
    side_consume(job, length);
    enum egress_outcome outcome = decide(proxy, &connection->request);
    if (outcome == EGRESS_ALLOWED &&
        !(connection->entry = journal_admit(&proxy->journal, &connection->request)))
        outcome = EGRESS_CONNECTION_LIMIT;
    if (outcome != EGRESS_ALLOWED) {
        journal_refuse(&proxy->journal, &connection->request, outcome);
        answer_with_error(connection, outcome);
        return;
    }
    proxy->connections_left--;
    connection->phase = PHASE_DIALLING;
    route_open(proxy, connection->entry, &connection->request, on_dialled, connection);
}

static void wind_up(struct connection *connection)
{
    struct side *job = &connection->job;

    job->input_length = 0;
    if (side_backlog(job) > 0)
        return;
    if (connection->server.broken) {
        reset(connection);
    } else if (job->ended) {
        connection->phase = PHASE_OVER;
    } else if (connection->phase == PHASE_ANSWERING) {
        side_close(&connection->server);
        if (job->stream)
            tunnel_stream_end(job->stream);
        else
            shutdown(job->fd, SHUT_WR);
        event_add(job->readable, &(struct timeval){.tv_sec = LINGER_SECONDS});
        connection->phase = PHASE_LINGERING;
    }
}

static void renew_limits(struct proxy *proxy)
{
    proxy->connections_left = proxy->policy.network.connections;
    proxy->upload = (struct allowance){.left = (uint64_t)proxy->policy.network.upload_mib * MIB};
    proxy->download = (struct allowance){.left = (uint64_t)proxy->policy.network.download_mib * MIB};
}

static void advance(struct connection *connection)
{
    struct journal *journal = &connection->proxy->journal;

    if (journal_renew(journal))
        renew_limits(connection->proxy);
    journal_note_cpu(journal);
    if (connection->phase == PHASE_REQUEST)
        take_request(connection);
    if (connection->phase == PHASE_RELAYING)
        relay(connection);
    if (connection->phase != PHASE_OVER)
        side_write(&connection->job);
    if (connection->phase == PHASE_ANSWERING)
        side_write(&connection->server);
    if (connection->phase == PHASE_ANSWERING || connection->phase == PHASE_LINGERING)
        wind_up(connection);
    if (connection->phase != PHASE_OVER) {
        side_watch(&connection->job, &connection->server);
        side_watch(&connection->server, &connection->job);
        return;
    }
    side_close(&connection->job);
    side_close(&connection->server);
    buffer_release(&connection->head);
    if (connection->entry)
        journal_end(journal, connection->entry);
    connection->proxy->open_count--;
    if (connection->proxy->listener)
        watch_pause(connection->proxy->listener, false);
    free(connection);
}

static void on_event(evutil_socket_t fd, short events, void *context)
{
    struct connection *connection = context;

    if (events & EV_READ)
        side_read(fd == connection->job.fd ? &connection->job : &connection->server);
    else if (events & EV_TIMEOUT)
        connection->phase = PHASE_OVER;
    advance(connection);
}

static struct connection *connection_new(struct proxy *proxy, int fd)
{
    struct connection *connection = xmalloc(sizeof(*connection));

    *connection = (struct connection){.proxy = proxy, .server.fd = -1};
    side_open(connection, &connection->job, fd);
    proxy->open_count++;
    return connection;
}

static void on_listener(void *context)
{
    struct proxy *proxy = context;
    int fd = accept4(proxy->listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0)
        return;
    struct connection *connection = connection_new(proxy, fd);
    if (proxy->open_count == JOURNAL_MAX_OPEN)
        watch_pause(proxy->listener, true);
    advance(connection);
}

void connections_accept(struct proxy *proxy, int listener_fd)
{
    renew_limits(proxy);
    proxy->listener_fd = listener_fd;
    proxy->listener = watch_new(proxy->loop, listener_fd, EV_READ, on_listener, proxy);
}

static void on_stream_change(void *context)
{
    struct connection *connection = context;

    side_watch(&connection->job, &connection->server);
}

static void on_stream_open(void *context, struct tunnel_stream *stream)
{
    struct connection *connection = connection_new(context, -1);

    connection->job.stream = stream;
    stream->on_change = on_stream_change;
    stream->context = connection;
    advance(connection);
}

void connections_accept_tunnelled(struct proxy *proxy, int from_job_fd, int to_job_fd)
{
    renew_limits(proxy);
    tunnel_pipes_serve(proxy->role, from_job_fd, to_job_fd, on_stream_open, proxy);
}
