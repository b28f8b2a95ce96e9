#include <stdlib.h>
#include <sys/param.h>

#include "broker/frontend/frontend.h"
#include "common/log.h"

enum {
    PARTING_POLL_US = 2 * US_PER_MS,
    /* How long senders get to reach a pause between messages, and how long they may then be silent. */
    PARTING_US = 2 * US_PER_SECOND,
    HANG_UP_US = 5 * US_PER_SECOND
};

/* A request that the scheduler has yet to answer. */
struct pending {
    TAILQ_ENTRY(pending) next;
    int64_t ref;
    struct tenant_listener *listener;
    struct envelope client; /* no frames: it was pushed */
    struct arena memory;    /* for that */
    struct submission submission;
    bool output_cut; /* a chunk was dropped, so later ones are too: a stream has no gaps */
};

/* Takes over the arrival's submission. */
static struct pending *pending_new(struct tenant_listener *listener, struct arrival *arrival)
{
    struct frontend *frontend = listener->frontend;
    const struct envelope *from = &arrival->from;
    struct pending *pending = xmalloc(sizeof(*pending));

    *pending = (struct pending){
        .ref = ++frontend->last_ref, .listener = listener, .submission = arrival->submission};
    arrival->submission = (struct submission){0};
    struct bytes *frames = arena_allocate(&pending->memory, from->count * sizeof(*frames));
    for (size_t i = 0; i < from->count; i++)
        frames[i] = arena_copy(&pending->memory, from->frames[i]);
    pending->client = (struct envelope){
        frames, from->count, arena_copy(&pending->memory, bytes_of(from->key)).data, from->connection};
    TAILQ_INSERT_TAIL(&frontend->pending, pending, next);
    table_put(&frontend->pending_by_ref, TABLE_KEY(pending->ref), pending);
    return pending;
}

static void pending_delete(struct frontend *frontend, struct pending *pending)
{
    TAILQ_REMOVE(&frontend->pending, pending, next);
    table_remove(&frontend->pending_by_ref, TABLE_KEY(pending->ref));
    arena_release(&pending->memory);
    submission_release(&pending->submission);
    free(pending);
}

static struct submission_route route_of(const struct tenant_listener *listener, int64_t ref,
                                        const struct envelope *client)
{
    return (struct submission_route){listener->frontend->scheduler, listener->name, ref,
                                     .pushed = client->count == 0};
}

/* Consumes `result`. */
static void refuse(struct tenant_listener *listener, const struct envelope *to,
                   const struct submission *submission, struct result *result)
{
    AUTO_MESSAGE struct message *message =
        submission_refuse(submission, result, listener->frontend->settings->gate);

    tenant_listener_send(listener, to, message, false);
}

static void forward(struct tenant_socket *socket, struct arrival *arrival)
{
    struct tenant_listener *listener = socket->listener;
    bool gets_reply = arrival->submission.fault || arrival->submission.op != OP_TOOL_RESULT;
    struct pending *pending = gets_reply ? pending_new(listener, arrival) : NULL;

    if (arrival->sender == SENDER_PUSH)
        listener->last_push_us = clock_monotonic_us();
    submission_send(pending ? &pending->submission : &arrival->submission,
                    route_of(listener, pending ? pending->ref : 0, &arrival->from),
                    parts_size(arrival->from.frames, arrival->from.count), &socket->unsettled);
}

void relay_request(struct tenant_socket *socket, struct arrival *arrival)
{
    struct tenant_listener *listener = socket->listener;
    const struct submission *submission = &arrival->submission;

    /* The refusal of a pushed request is recorded, since nobody may be there to hear it. */
    if (listener->frontend->scheduler && (!submission->fault || arrival->sender == SENDER_PUSH))
        forward(socket, arrival);
    else if (submission->fault)
        refuse(listener, &arrival->from, submission, result_invalid("%s", submission->fault));
    else if (submission->op != OP_TOOL_RESULT)
        refuse(listener, &arrival->from, submission, result_unavailable("the service is stopping"));
}

static void on_reply(struct frontend *frontend, const struct reply_message *reply, struct message *message)
{
    struct pending *pending = table_get(&frontend->pending_by_ref, TABLE_KEY(reply->ref));

    if (!pending || (reply->droppable && pending->output_cut))
        return;
    if (message->part_count > 0 &&
        !tenant_listener_send(pending->listener, &pending->client, message, reply->droppable))
        pending->output_cut = true;
    if (!reply->more)
        pending_delete(frontend, pending);
}

static void on_delivery(struct frontend *frontend, const struct delivery_message *delivery,
                        struct message *message)
{
    struct tenant_listener *listener = tenant_listener_find(frontend, delivery->tenant);
    bool sent = listener && tenant_listener_deliver(listener, message);

    link_send_in_lane(frontend->scheduler, delivery->tenant,
                      HEADER(delivery_message, delivery->tenant, delivery->cursor, sent), NULL, 0, NULL);
}

static void on_parting_timer(void *context)
{
    struct frontend *frontend = context;
    int64_t now_us = clock_monotonic_us();
    bool all_read = true;
    struct tenant_listener *listener;

    LIST_FOREACH (listener, &frontend->tenants, next) {
        struct port *port = listener->sockets[SOCKET_PUSH].port;
        bool is_silent = now_us - MAX(listener->last_push_us, frontend->parting_since_us) > HANG_UP_US;

        if (port && is_silent && !port_has_message(port) &&
            connections_cut(port_connections(port), NULL, NULL) > 0)
            log_warning("a sender of tenant %s did not hang up in time; jobs that it pushed may be lost",
                        listener->name);
        all_read &= tenant_listener_stop_pushes(listener, now_us - frontend->parting_since_us > PARTING_US);
    }
    /* Once the link is empty, this cannot overtake a job in its lane. */
    if (all_read && link_backlog(frontend->scheduler) == 0)
        link_send(frontend->scheduler, message_bare_header("pushes_stopped"), NULL, 0);
    else
        timer_start(frontend->parting_timer, PARTING_POLL_US);
}

static void stop_pushes(struct frontend *frontend)
{
    if (!frontend->parting_timer)
        frontend->parting_timer = timer_new(role_loop(frontend->role), on_parting_timer, frontend);
    frontend->parting_since_us = clock_monotonic_us();
    on_parting_timer(frontend);
}

static void on_credit(struct frontend *frontend, const struct credit_message *credit)
{
    struct tenant_listener *listener = tenant_listener_find(frontend, credit->tenant);

    if (!listener)
        return;

    struct tenant_socket *socket = &listener->sockets[credit->pushed ? SOCKET_PUSH : SOCKET_JOBS];
    socket->unsettled.count -= credit->count;
    socket->unsettled.size -= credit->size;
    port_wake(socket->port, 0);
}

static void on_message(void *context, struct message *received)
{
    AUTO_MESSAGE struct message *message = received;
    const struct reply_message *reply = MESSAGE_AS(message, reply_message);
    const struct delivery_message *delivery = MESSAGE_AS(message, delivery_message);
    const struct credit_message *credit = MESSAGE_AS(message, credit_message);

    if (reply)
        on_reply(context, reply, message);
    else if (delivery)
        on_delivery(context, delivery, message);
    else if (credit)
        on_credit(context, credit);
    else if (message_is(message, "stop_pushes"))
        stop_pushes(context);
}

static void on_close(void *context, const struct error *why)
{
    link_drop(&((struct frontend *)context)->scheduler, "scheduler", why);
}

void relay_attach(struct frontend *frontend, int fd)
{
    struct tenant_listener *listener;
    struct pending *pending;

    link_delete(frontend->scheduler);
    frontend->scheduler = link_to_role(role_loop(frontend->role), fd, on_message, on_close, frontend);
    LIST_FOREACH (listener, &frontend->tenants, next)
        tenant_listener_restart(listener);
    TAILQ_FOREACH (pending, &frontend->pending, next)
        submission_resume(&pending->submission, route_of(pending->listener, pending->ref, &pending->client));
}

void relay_abandon(struct frontend *frontend)
{
    on_close(frontend, NULL);
    for (struct pending *pending; (pending = TAILQ_FIRST(&frontend->pending));) {
        refuse(pending->listener, &pending->client, &pending->submission, submission_abandoned());
        pending_delete(frontend, pending);
    }
}
