#include "broker/connection_set.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "common/log.h"

enum {
    /* What each connection may hold whatever the budget, so that uploads hold up no small request. */
    FREE_INPUT_SIZE = 16 * 1024,
    FREE_READ_SIZE = 4 * 1024,
    /* A connection has stalled if it has not moved this much in that time. */
    PROGRESS_SIZE = 128 * 1024,
    /* Less than this, between frames, may be only heartbeats that were not refunded. */
    SURELY_HELD_SIZE = 1024 * 1024,
    STALL_US = 5 * US_PER_SECOND,
    PATROL_US = 250 * US_PER_MS
};

static size_t take_up_to(size_t *from, size_t wanted)
{
    size_t taken = MIN(*from, wanted);

    *from -= taken;
    return taken;
}

static void start_clock(struct flow_usage *usage)
{
    usage->moved = 0;
    usage->moved_at_us = clock_monotonic_us();
}

static void count_progress(struct flow_usage *usage, size_t size)
{
    usage->moved += size;
    if (usage->moved >= PROGRESS_SIZE)
        start_clock(usage);
}

static bool has_stalled(const struct flow_usage *usage)
{
    return clock_monotonic_us() - usage->moved_at_us > STALL_US;
}

static void start_patrol(struct connection_set *set)
{
    if (!timer_is_running(set->patrol))
        timer_start(set->patrol, PATROL_US);
}

/* Input */

static size_t room_for(const struct metered_connection *peer)
{
    const struct connection_set *set = peer->set;
    /* While a whole message waits, this one may be into its next. Half is then kept for the next favoured. */
    size_t favour = set->dry ? set->limits.message_size : set->limits.message_size / 2;
    size_t budget = set->limits.input_size + (peer == set->favoured ? favour : 0);

    if (peer->input.held <= set->limits.message_size && set->input_size < budget)
        return SIZE_MAX;
    return peer->input.held < FREE_INPUT_SIZE ? FREE_READ_SIZE : 0;
}

/* The favour goes to the one that is likely to be done first. */
static void resume_readers(struct connection_set *set)
{
    struct metered_connection *fullest = NULL;
    struct metered_connection *peer;

    if (set->paused_count == 0)
        return;
    TAILQ_FOREACH (peer, &set->all, next)
        if (peer->connection.paused && (!fullest || peer->input.held > fullest->input.held))
            fullest = peer;
    if (!set->favoured)
        set->favoured = fullest;
    TAILQ_FOREACH (peer, &set->all, next) {
        if (!peer->connection.paused || room_for(peer) == 0)
            continue;
        set->paused_count--;
        start_clock(&peer->input);
        connection_resume(&peer->connection);
    }
}

static size_t allowance(struct connection *connection)
{
    struct metered_connection *peer = (struct metered_connection *)connection;
    struct connection_set *set = peer->set;

    if (room_for(peer) == 0 && !set->favoured)
        set->favoured = peer;

    size_t room = room_for(peer);
    if (room == 0) {
        set->paused_count++;
        start_patrol(set);
    }
    return room;
}

static void on_input(struct connection *connection, size_t cost)
{
    struct metered_connection *peer = (struct metered_connection *)connection;

    if (peer->input.held == 0)
        start_clock(&peer->input);
    count_progress(&peer->input, cost);
    peer->input.held += cost;
    peer->set->input_size += cost;
}

/* Ending */

static void stop_counting(struct metered_connection *peer)
{
    struct connection_set *set = peer->set;

    set->paused_count -= peer->connection.paused;
    peer->connection.paused = false;
    if (set->favoured == peer)
        set->favoured = NULL;
    table_remove(&set->by_number, TABLE_KEY(peer->number));
    set->output_size -= take_up_to(&peer->output.held, SIZE_MAX);
    set->on_change(set->context);
}

static void peer_delete(struct metered_connection *peer)
{
    struct connection_set *set = peer->set;

    stop_counting(peer);
    if (peer->state == CONNECTION_ENDED)
        set->ended_count--;
    else
        connection_close(&peer->connection);
    TAILQ_REMOVE(&set->all, peer, next);
    set->count--;
    table_remove(&set->by_fd, TABLE_KEY(peer->zmq_fd));
    set->input_size -= peer->input.held;
    free(peer->key);
    free(peer);
}

/* Clients retry, and must not fill the log. */
static void log_about(struct metered_connection *peer, const char *what)
{
    struct connection_set *set = peer->set;
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "an unknown address";
    int64_t now_us = clock_monotonic_us();

    if (now_us < set->quiet_until_us)
        return;
    set->quiet_until_us = now_us + US_PER_SECOND;
    if (getpeername(peer->connection.input.from, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), NULL, 0, NI_NUMERICHOST);
    log_warning("a connection to %s from %s %s", set->name, host, what);
}

/* Its input stays on the count, and so does its place, for as long as libzmq may hold them. */
static void cut_quietly(struct metered_connection *peer)
{
    stop_counting(peer);
    peer->state = CONNECTION_CUT;
    connection_cut(&peer->connection);
}

static void cut(struct metered_connection *peer, const char *why)
{
    AUTO_FREE char *what = xasprintf("is cut: %s", why);

    log_about(peer, what);
    cut_quietly(peer);
}

static void on_end(struct connection *connection)
{
    struct metered_connection *peer = (struct metered_connection *)connection;

    if (peer->input.held == 0) {
        peer_delete(peer);
        return;
    }
    if (peer->state == CONNECTION_OPEN && !zmtp_is_between_frames(&connection->scanner))
        log_about(peer, "ended in the middle of a message, which is dropped");
    stop_counting(peer);
    connection_close(connection);
    peer->state = CONNECTION_ENDED;
    peer->set->ended_count++;
}

static bool is_blocked(const struct metered_connection *peer)
{
    return peer->state == CONNECTION_OPEN && connection_is_blocked(&peer->connection);
}

/* Output */

bool connections_are_congested(const struct connection_set *set)
{
    return set->output_size > set->limits.output_size;
}

static void on_output(struct connection *connection, size_t size, size_t refund)
{
    struct metered_connection *peer = (struct metered_connection *)connection;
    struct connection_set *set = peer->set;
    bool was_congested = connections_are_congested(set);
    size_t own = take_up_to(&peer->output.held, size);

    if (peer->state != CONNECTION_OPEN)
        return;
    set->output_size -= own + take_up_to(&set->unaddressed_output, size - own);
    set->output_moved |= refund == 0;
    set->input_size -= take_up_to(&peer->input.held, refund);
    count_progress(&peer->output, size);
    if (connection->scanner.refused)
        log_about(peer, "is refused: its key is unknown");
    if (was_congested && !connections_are_congested(set))
        set->on_change(set->context);
}

/* Of those that have output waiting, or that may have. */
static struct metered_connection *find_most_unread(const struct connection_set *set, bool only_stalled)
{
    struct metered_connection *most = NULL;
    struct metered_connection *peer;

    TAILQ_FOREACH (peer, &set->all, next)
        if ((peer->output.held > 0 || is_blocked(peer)) && (!only_stalled || has_stalled(&peer->output)) &&
            (!most || peer->output.held > most->output.held))
            most = peer;
    return most;
}

static void cut_unread(struct connection_set *set, size_t budget, bool only_stalled)
{
    for (struct metered_connection *peer; !set->limits.keeps_output && set->output_size > budget &&
                                          (peer = find_most_unread(set, only_stalled));)
        cut(peer, "it leaves too many replies unread; results can still be fetched by id");
}

void connections_on_send(struct connection_set *set, int64_t number, size_t size)
{
    struct metered_connection *peer = table_get(&set->by_number, TABLE_KEY(number));

    if (peer && peer->output.held == 0)
        start_clock(&peer->output);
    *(peer ? &peer->output.held : &set->unaddressed_output) += size;
    set->output_size += size;
    set->output_moved = true;
    if (!peer || connections_are_congested(set))
        start_patrol(set);
    /* With room for what was under way when it became congested, and for this one, whatever its size. */
    if (connections_are_congested(set))
        cut_unread(set, set->limits.output_size + set->limits.message_size + size, false);
}

size_t connections_count_unread(const struct connection_set *set, int64_t number)
{
    const struct metered_connection *peer = table_get(&set->by_number, TABLE_KEY(number));

    return peer ? peer->output.held : set->unaddressed_output;
}

/* The patrol */

static bool has_stalled_in_message(const struct metered_connection *peer)
{
    bool is_in_message = peer->input.held >= SURELY_HELD_SIZE || peer == peer->set->favoured ||
                         !zmtp_is_between_frames(&peer->connection.scanner);

    return is_in_message && peer->input.held >= FREE_INPUT_SIZE && !peer->connection.paused &&
           has_stalled(&peer->input);
}

/* Only while libzmq has no whole message, since until then it is the owner that they wait for. */
static void cut_stalled_senders(struct connection_set *set)
{
    struct metered_connection *fullest = NULL;
    struct metered_connection *peer;
    size_t open_size = 0;

    TAILQ_FOREACH (peer, &set->all, next) {
        if (peer->state != CONNECTION_OPEN)
            continue;
        if (peer->input.held > set->limits.message_size) {
            cut(peer, "it sent a message far beyond the size limits");
        } else if (has_stalled_in_message(peer)) {
            cut(peer, "it has stalled in the middle of a message, while others wait");
        } else {
            open_size += peer->input.held;
            fullest = !fullest || peer->input.held > fullest->input.held ? peer : fullest;
        }
    }
    if (fullest && open_size >= set->limits.input_size + set->limits.message_size)
        cut(fullest, "too many unfinished messages wait");
}

/* libzmq drops what it had for a connection that ends, and does not say how much. */
static void forget_dropped_output(struct connection_set *set)
{
    bool may_be_held = set->output_moved;
    const struct metered_connection *peer;

    TAILQ_FOREACH (peer, &set->all, next)
        may_be_held |= is_blocked(peer);
    if (!may_be_held)
        set->output_size -= take_up_to(&set->unaddressed_output, SIZE_MAX);
    set->output_moved = false;
}

static void on_patrol(void *context)
{
    struct connection_set *set = context;

    if (set->paused_count > 0 && set->dry)
        cut_stalled_senders(set);
    forget_dropped_output(set);
    cut_unread(set, set->limits.output_size, true);
    resume_readers(set);
    if (set->paused_count > 0 || set->unaddressed_output > 0 || connections_are_congested(set))
        start_patrol(set);
    set->on_change(set->context);
}

/* The owner's calls */

int64_t connections_on_message(struct connection_set *set, int zmq_fd, size_t cost, const char *key)
{
    struct metered_connection *peer = table_get(&set->by_fd, TABLE_KEY(zmq_fd));

    if (!peer)
        return 0;

    int64_t number = peer->number;
    bool makes_room = cost >= FREE_READ_SIZE || peer->connection.paused;

    set->input_size -= take_up_to(&peer->input.held, cost);
    if (peer == set->favoured)
        set->favoured = NULL;
    if (!peer->key)
        peer->key = xstrdup(key);
    if (peer->state == CONNECTION_ENDED && peer->input.held == 0)
        peer_delete(peer);
    if (makes_room)
        resume_readers(set);
    return number;
}

void connections_on_poll(struct connection_set *set, bool has_message)
{
    bool has_more_room = !has_message && (!set->dry || set->ended_count > 0);

    set->dry = !has_message;
    if (!has_more_room)
        return;
    for (struct metered_connection *peer = TAILQ_FIRST(&set->all), *following; peer && set->ended_count > 0;
         peer = following) {
        following = TAILQ_NEXT(peer, next);
        if (peer->state == CONNECTION_ENDED)
            peer_delete(peer);
    }
    resume_readers(set);
}

void connections_add(struct connection_set *set, struct event_base *loop, int64_t number, int client_fd,
                     int inner_fd, int zmq_fd)
{
    static const struct connection_owner owner = {allowance, on_input, on_output, on_end};
    struct metered_connection *peer = xmalloc(sizeof(*peer));

    *peer = (struct metered_connection){
        .connection.owner = &owner, .set = set, .number = number, .zmq_fd = zmq_fd};
    start_clock(&peer->output);
    connection_open(&peer->connection, loop, client_fd, inner_fd, set->encrypted);
    TAILQ_INSERT_TAIL(&set->all, peer, next);
    set->count++;
    table_put(&set->by_fd, TABLE_KEY(zmq_fd), peer);
    table_put(&set->by_number, TABLE_KEY(number), peer);
}

bool connections_drop_stranger(struct connection_set *set)
{
    struct metered_connection *peer = set->encrypted ? TAILQ_FIRST(&set->all) : NULL;

    while (peer && peer->connection.scanner.admitted)
        peer = TAILQ_NEXT(peer, next);
    if (peer)
        peer_delete(peer);
    return peer;
}

void connections_part(struct connection_set *set, bool overdue)
{
    struct metered_connection *peer;

    TAILQ_FOREACH (peer, &set->all, next)
        if (peer->state == CONNECTION_OPEN)
            connection_part(&peer->connection, overdue);
}

size_t connections_cut(struct connection_set *set, bool (*keeps)(const void *context, const char *key),
                       const void *context)
{
    struct metered_connection *peer;
    size_t count = 0;

    TAILQ_FOREACH (peer, &set->all, next) {
        if (peer->state != CONNECTION_OPEN || (keeps && peer->key && keeps(context, peer->key)))
            continue;
        cut_quietly(peer);
        count++;
    }
    return count;
}

void connections_init(struct connection_set *set, struct event_base *loop)
{
    TAILQ_INIT(&set->all);
    set->patrol = timer_new(loop, on_patrol, set);
}

void connections_release(struct connection_set *set, int64_t deadline_us)
{
    for (struct metered_connection *peer = TAILQ_FIRST(&set->all), *following; peer; peer = following) {
        following = TAILQ_NEXT(peer, next);
        if (peer->state == CONNECTION_OPEN)
            connection_flush(&peer->connection, deadline_us);
        peer_delete(peer);
    }
    timer_free(set->patrol);
}
