#include "broker/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 * 1024,
    /* While parting. More than a sender's queue of ordinary jobs, so that it runs dry. */
    READ_AHEAD_SIZE = 1024 * 1024
};

static size_t waiting_size(const struct flow *flow)
{
    return evbuffer_get_length(flow->waiting);
}

static void update(struct connection *connection)
{
    struct flow *input = &connection->input;
    struct flow *output = &connection->output;
    size_t read_ahead = connection->parting ? READ_AHEAD_SIZE : 0;

    /* Only half, since libzmq drops what it has not read yet from a connection that is closed. */
    if (input->ended && waiting_size(input) == 0 && !input->discarded) {
        shutdown(input->to, SHUT_WR);
        input->discarded = true;
    }
    output->discarded |= input->ended;
    if (output->discarded)
        evbuffer_drain(output->waiting, waiting_size(output));
    watch_pause(input->readable, input->ended || connection->paused || waiting_size(input) > read_ahead);
    watch_pause(input->writable, waiting_size(input) == 0);
    watch_pause(output->readable, waiting_size(output) > 0);
    watch_pause(output->writable, waiting_size(output) == 0);
}

void connection_cut(struct connection *connection)
{
    shutdown(connection->input.from, SHUT_RDWR);
    connection->input.ended = true;
    evbuffer_drain(connection->input.waiting, waiting_size(&connection->input));
    update(connection);
}

/* Empty if there is nothing now. */
static struct bytes take(struct flow *flow, char chunk[READ_SIZE], size_t limit)
{
    ssize_t count = read(flow->from, chunk, MIN(limit, READ_SIZE));

    flow->ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    return (struct bytes){chunk, (size_t)MAX(count, 0)};
}

static void pass_on(struct flow *flow, struct bytes bytes)
{
    if (flow->discarded || bytes.length == 0)
        return;

    /* A lasting failure shows again in write_waiting. */
    ssize_t count = waiting_size(flow) == 0 ? write(flow->to, bytes.data, bytes.length) : 0;
    size_t written = (size_t)MAX(count, 0);

    if (written < bytes.length)
        evbuffer_add(flow->waiting, bytes.data + written, bytes.length - written);
}

static void write_waiting(struct flow *flow)
{
    if (evbuffer_write(flow->waiting, flow->to) >= 0 || errno == EAGAIN || errno == EINTR)
        return;
    flow->discarded = true;
    evbuffer_drain(flow->waiting, waiting_size(flow));
}

static void on_writable(void *context)
{
    struct flow *flow = context;

    write_waiting(flow);
    update(flow->connection);
}

static void say_goodbye(struct connection *connection)
{
    shutdown(connection->output.to, SHUT_WR);
    connection->output.discarded = true;
}

static void say_goodbye_if_silent(struct connection *connection)
{
    struct pollfd client = {.fd = connection->input.from, .events = POLLIN};

    if (!connection->output.discarded && zmtp_is_between_frames(&connection->scanner) &&
        poll(&client, 1, 0) == 0)
        say_goodbye(connection);
}

static void on_input(void *context)
{
    struct connection *connection = context;
    size_t limit = connection->owner->allowance(connection);
    char chunk[READ_SIZE];
    struct bytes bytes = limit > 0 ? take(&connection->input, chunk, limit) : bytes_of("");
    size_t cost = 0;

    if (!zmtp_scan(&connection->scanner, bytes, &cost)) {
        connection_cut(connection);
        return;
    }
    connection->paused = limit == 0;
    if (connection->parting)
        say_goodbye_if_silent(connection);
    connection->owner->on_input(connection, cost);
    pass_on(&connection->input, bytes);
    update(connection);
}

static void on_output(void *context)
{
    struct connection *connection = context;
    char chunk[READ_SIZE];
    struct bytes bytes = take(&connection->output, chunk, sizeof(chunk));

    if (connection->output.ended) {
        connection->owner->on_end(connection);
        return;
    }
    pass_on(&connection->output, bytes);
    connection->owner->on_output(connection, bytes.length, zmtp_scan_answer(&connection->scanner, bytes));
    update(connection);
}

static void flow_open(struct flow *flow, struct event_base *loop, loop_callback *on_readable)
{
    flow->waiting = evbuffer_new();
    flow->readable = watch_new(loop, flow->from, EV_READ, on_readable, flow->connection);
    flow->writable = watch_new(loop, flow->to, EV_WRITE, on_writable, flow);
}

void connection_open(struct connection *connection, struct event_base *loop, int client_fd, int zmq_fd,
                     bool encrypted)
{
    connection->input = (struct flow){connection, .from = client_fd, .to = zmq_fd};
    connection->output = (struct flow){connection, .from = zmq_fd, .to = client_fd};
    connection->scanner = (struct zmtp_scanner){.encrypted = encrypted};
    flow_open(&connection->input, loop, on_input);
    flow_open(&connection->output, loop, on_output);
    update(connection);
}

static void flow_close(struct flow *flow)
{
    watch_free(flow->readable);
    watch_free(flow->writable);
    evbuffer_free(flow->waiting);
}

void connection_close(struct connection *connection)
{
    flow_close(&connection->input);
    flow_close(&connection->output);
    fd_close(&connection->input.from);
    fd_close(&connection->output.from);
}

void connection_resume(struct connection *connection)
{
    connection->paused = false;
    update(connection);
}

bool connection_is_blocked(const struct connection *connection)
{
    return waiting_size(&connection->output) > 0;
}

void connection_part(struct connection *connection, bool overdue)
{
    connection->parting = true;
    if (overdue)
        say_goodbye(connection);
    else
        say_goodbye_if_silent(connection);
    update(connection);
}

void connection_flush(struct connection *connection, int64_t deadline_us)
{
    struct flow *output = &connection->output;
    char chunk[READ_SIZE];

    while (!output->ended && !output->discarded) {
        bool writes = waiting_size(output) > 0;
        struct pollfd wait = {.fd = writes ? output->to : output->from, .events = writes ? POLLOUT : POLLIN};
        int64_t left_ms = (deadline_us - clock_monotonic_us()) / US_PER_MS;

        if (poll(&wait, 1, (int)MAX(left_ms, 0)) <= 0)
            return;
        if (writes)
            write_waiting(output);
        else
            pass_on(output, take(output, chunk, sizeof(chunk)));
    }
}
