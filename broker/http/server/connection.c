#include "broker/http/server/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    /* A client that moves less than this before a deadline has stalled. */
    PROGRESS_SIZE = 256 * KIB,
    /* A response up to this size goes out in one write with its headers. */
    SMALL_RESPONSE_SIZE = 16 * KIB,
    BLOCK_SIZE = 64 * KIB
};

static void enter(struct http_connection *connection, enum http_phase phase)
{
    connection->phase = phase;
    connection->since_us = clock_monotonic_us();
    connection->moved_size = 0;
}

static void count_progress(struct http_connection *connection, size_t size)
{
    connection->moved_size += size;
    if (connection->moved_size >= PROGRESS_SIZE)
        enter(connection, connection->phase);
}

/* Only from one of the library's callbacks. */
static void suspend(struct http_connection *connection)
{
    if (!connection->is_suspended)
        connection->set->library->suspend_connection(connection->inner);
    connection->is_suspended = true;
    enter(connection, PHASE_WAITING);
}

static void resume(struct http_connection *connection, enum http_phase phase)
{
    if (connection->is_suspended)
        connection->set->library->resume_connection(connection->inner);
    connection->is_suspended = false;
    if (connection->phase != phase)
        enter(connection, phase);
    timer_fire_soon(connection->set->run);
}

static void release_held(struct http_connection *connection)
{
    connection->set->held_size -= connection->held_size;
    connection->held_size = 0;
}

/* Opening and closing */

static void forget(struct http_connection *connection)
{
    TAILQ_REMOVE(&connection->set->all, connection, next);
    connection->set->count--;
    free(connection);
}

void http_connection_close(struct http_connection *connection)
{
    watch_free(connection->discarding);
    fd_close(&connection->fd);
    forget(connection);
}

static void discard(void *context)
{
    struct http_connection *connection = context;
    char unused[BLOCK_SIZE];
    ssize_t size = recv(connection->fd, unused, sizeof(unused), MSG_TRUNC);

    if (connection->is_cut || size == 0 || (size < 0 && errno != EAGAIN))
        http_connection_close(connection);
}

/* To close a socket with unread bytes resets it, and most clients then report that instead of the refusal. */
static bool linger(struct http_connection *connection)
{
    if (!connection->refused_early || connection->is_cut ||
        (connection->fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    connection->inner = NULL;
    connection->discarding = watch_new(connection->set->loop, connection->fd, EV_READ, discard, connection);
    enter(connection, PHASE_STRANGER);
    return true;
}

void http_connection_on_change(void *context, struct MHD_Connection *inner, void **own,
                               enum MHD_ConnectionNotificationCode change)
{
    struct http_connections *set = context;

    if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (!linger(*own))
            forget(*own);
        return;
    }

    struct http_connection *connection = *own = xmalloc(sizeof(*connection));
    *connection = (struct http_connection){
        .set = set,
        .inner = inner,
        .fd = set->library->get_connection_info(inner, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd};
    enter(connection, PHASE_STRANGER);
    TAILQ_INSERT_TAIL(&set->all, connection, next);
    set->count++;
}

void http_connection_cut(struct http_connection *connection)
{
    connection->is_cut = true;
    shutdown(connection->fd, SHUT_RDWR);
    resume(connection, connection->phase);
}

/* Requests */

struct pair_collector {
    struct arena *memory;
    struct http_pairs *pairs;
};

static enum MHD_Result collect_pair(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    const struct pair_collector *collector = context;

    (void)kind;
    *ARENA_APPEND(collector->memory, collector->pairs) = (struct http_pair){name, value ? value : ""};
    return MHD_YES;
}

static void begin_request(struct http_connection *connection, struct http_head head)
{
    const struct http_connections *set = connection->set;
    AUTO_ARENA struct arena memory = {0};

    set->library->get_connection_values(connection->inner, MHD_HEADER_KIND, collect_pair,
                                        &(struct pair_collector){&memory, &head.headers});
    set->library->get_connection_values(connection->inner, MHD_GET_ARGUMENT_KIND, collect_pair,
                                        &(struct pair_collector){&memory, &head.query});
    connection->request = set->handlers->on_head(set->owner, connection, &head);
    connection->refused_early = !connection->request;
    enter(connection, connection->request ? PHASE_RECEIVING : PHASE_STRANGER);
}

static enum MHD_Result queue_response(struct http_connection *connection)
{
    const struct microhttpd *library = connection->set->library;
    enum MHD_Result result =
        library->queue_response(connection->inner, connection->status, connection->response);

    library->destroy_response(connection->response);
    connection->response = NULL;
    return result;
}

enum MHD_Result http_connection_on_request(void *context, struct MHD_Connection *inner, const char *path,
                                           const char *method, const char *version, const char *piece,
                                           size_t *piece_size, void **own)
{
    struct http_connections *set = context;
    struct http_connection *connection =
        set->library->get_connection_info(inner, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    (void)version;
    set->quiet_runs = 0;
    if (connection->is_cut)
        return MHD_NO;
    if (!*own) {
        *own = connection;
        begin_request(connection, (struct http_head){.method = method, .path = path});
    } else if (!connection->request) {
        return MHD_NO;
    } else if (*piece_size > 0) {
        count_progress(connection, *piece_size);
        set->handlers->on_body(connection->request, (struct bytes){piece, *piece_size});
        *piece_size = 0;
    } else if (!connection->has_ended) {
        /*
         * The library calls again. Suspended now, it would begin with a read when it is resumed, and drop the
         * answer of a client that has closed its sending half.
         */
        connection->has_ended = true;
    } else if (!connection->is_whole) {
        connection->is_whole = true;
        set->handlers->on_whole(connection->request);
    }
    if (connection->is_cut)
        return MHD_NO;
    if (connection->response)
        return queue_response(connection);
    if (connection->is_whole)
        suspend(connection);
    return MHD_YES;
}

void http_connection_on_completed(void *context, struct MHD_Connection *inner, void **own,
                                  enum MHD_RequestTerminationCode why)
{
    struct http_connections *set = context;
    struct http_connection *connection = *own;

    (void)inner;
    (void)why;
    if (!connection)
        return;
    release_held(connection);
    if (connection->output)
        evbuffer_free(connection->output);
    if (connection->response)
        set->library->destroy_response(connection->response);
    connection->output = NULL;
    connection->response = NULL;
    connection->has_ended = connection->is_whole = false;
    if (connection->request) {
        set->handlers->on_done(connection->request);
        enter(connection, PHASE_IDLE);
    }
    *own = connection->request = NULL;
}

void http_connection_pause(struct http_connection *connection, bool paused)
{
    if (paused)
        suspend(connection);
    else
        resume(connection, PHASE_RECEIVING);
}

/* Responses */

static ssize_t read_output(void *context, uint64_t position, char *out, size_t room)
{
    struct http_connection *connection = context;

    (void)position;
    connection->set->quiet_runs = 0;
    if (connection->is_cut)
        return MHD_CONTENT_READER_END_WITH_ERROR;

    size_t size = (size_t)evbuffer_remove(connection->output, out, room);
    if (evbuffer_get_length(connection->output) == 0)
        release_held(connection);
    count_progress(connection, size);
    if (size == 0 && !connection->has_more)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (size == 0)
        suspend(connection);
    return (ssize_t)size;
}

static void free_piece(const void *data, size_t size, void *piece)
{
    (void)data;
    (void)size;
    free(piece);
}

void http_connection_send(struct http_connection *connection, struct buffer *piece, bool more)
{
    size_t size = piece->length;

    if (size > SMALL_RESPONSE_SIZE) {
        char *data = buffer_take(piece);

        evbuffer_add_reference(connection->output, data, size, free_piece, data);
    } else {
        evbuffer_add(connection->output, buffer_bytes(piece).data, size);
        buffer_release(piece);
    }
    connection->held_size += size;
    connection->set->held_size += size;
    connection->has_more = more;
    resume(connection, PHASE_SENDING);
}

void http_connection_respond(struct http_connection *connection, unsigned status, struct http_pairs headers,
                             struct buffer *body, bool more)
{
    const struct microhttpd *library = connection->set->library;

    connection->status = status;
    if (more || body->length > SMALL_RESPONSE_SIZE) {
        connection->response = library->create_response_from_callback(
            more ? MHD_SIZE_UNKNOWN : body->length, BLOCK_SIZE, read_output, connection, NULL);
        connection->output = evbuffer_new();
        http_connection_send(connection, body, more);
    } else {
        connection->response =
            library->create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_COPY);
        buffer_release(body);
        resume(connection, PHASE_SENDING);
    }
    FOR_EACH (header, headers)
        library->add_response_header(connection->response, header->name, header->value);
}
