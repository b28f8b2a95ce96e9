/*
 * The uplink role, which stands in a worker where the scheduler stands in a service. It relays between the
 * executor and a gateway. When either is lost it exits: its restart makes the executor destroy every sandbox
 * and the service end their jobs, so there is no state to reconcile.
 */
#include <stdlib.h>

#include "broker/lockdown.h"
#include "broker/remote/dial.h"
#include "broker/remote/worker_protocol.h"
#include "broker/role.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    /* Until the gateway names its own. It also bounds how long a stale address is tried. */
    FIRST_TIMEOUT_SECONDS = 15
};

struct uplink {
    struct role *role;
    json_t *settings;
    struct dial *dial;
    struct link *executor;
    struct link *monitor;
    json_t *slots; /* the executor's; NULL until it has spoken */
    struct event *pings;
    struct event *drain_timer;
    unsigned silent_pings;
    bool ready;
    bool joined;
    bool leaving;
    bool overdue;
    bool ended;
};

static const json_t *target(const struct uplink *uplink)
{
    return json_object_get(uplink->settings, "uplink");
}

static void end(void *context, const char *why)
{
    struct uplink *uplink = context;
    struct error err;

    if (uplink->ended)
        return;
    uplink->ended = true;
    error_format(&err, 0, "%s %s: %s", uplink->joined ? "lost" : "cannot join",
                 json_get_string(target(uplink), "connect"), why);
    if (uplink->leaving && !*why)
        role_exit(uplink->role);
    else
        role_fail(uplink->role, &err);
}

static void become_ready(struct uplink *uplink)
{
    if (!uplink->ready)
        role_ready(uplink->role);
    uplink->ready = true;
}

static void offer(struct uplink *uplink)
{
    if (uplink->joined)
        dial_send(uplink->dial,
                  json_pack("{ss sI sO sb sb}", "type", "slots", "count",
                            (json_int_t)json_get_integer(uplink->slots, "count"), "profiles",
                            json_object_get(uplink->settings, "profiles"), "leaving", uplink->leaving,
                            "overdue", uplink->overdue),
                  NULL, 0);
}

static void on_connect(void *context)
{
    struct uplink *uplink = context;

    dial_send(uplink->dial,
              json_pack("{ss si sO}", "type", "hello", "protocol", TRUNK_PROTOCOL, "name",
                        json_object_get(target(uplink), "name")),
              NULL, 0);
}

static void on_welcome(struct uplink *uplink, const json_t *welcome)
{
    trunk_start_pings(uplink->pings, json_get_number(welcome, "timeout"));
    if (uplink->joined)
        return;
    uplink->joined = true;
    log_info("joined %s", json_get_string(target(uplink), "connect"));
    offer(uplink);
    become_ready(uplink);
}

static void on_gateway_message(void *context, const struct frames *message)
{
    struct uplink *uplink = context;
    AUTO_JSON json_t *header = trunk_header(message, 0);

    uplink->silent_pings = 0;
    if (uplink->ended)
        return;
    if (trunk_type_is(header, TYPES("job", "cancel", "close", "tool_result")))
        link_send(uplink->executor, json_incref(header), message->items + 1, message->count - 1);
    else if (trunk_type_is(header, TYPES("welcome")))
        on_welcome(uplink, header);
    else if (trunk_type_is(header, TYPES("declined")))
        log_warning("%s", json_get_string(header, "message"));
    else if (trunk_type_is(header, TYPES("dismiss")))
        end(uplink, json_get_string(header, "message"));
    else if (!trunk_type_is(header, TYPES("ping")))
        end(uplink, "it sent a malformed or unexpected message");
}

static void on_pings(evutil_socket_t fd, short events, void *context)
{
    struct uplink *uplink = context;

    (void)fd;
    (void)events;
    if (++uplink->silent_pings > TRUNK_PINGS_PER_TIMEOUT) {
        end(uplink, "it does not answer");
    } else if (uplink->joined) {
        dial_send(uplink->dial, json_pack("{ss}", "type", "ping"), NULL, 0);
    } else if (!uplink->ready) {
        /* A refusal would have come by now, and a worker may well start before its service. */
        log_warning("waiting for %s", json_get_string(target(uplink), "connect"));
        become_ready(uplink);
    }
}

static void on_executor_message(void *context, struct message *received)
{
    struct uplink *uplink = context;
    AUTO_MESSAGE struct message *message = received;

    if (message_is(message, "slots")) {
        json_decref(uplink->slots);
        uplink->slots = json_incref(message->header);
        offer(uplink);
    } else if (!uplink->ended) {
        dial_send(uplink->dial, json_incref(message->header), message->parts, message->part_count);
    }
}

static void on_executor_close(void *context, const struct error *why)
{
    (void)why;
    end(context, "this worker's executor has ended");
}

static void on_monitor_message(void *context, struct message *message)
{
    struct uplink *uplink = context;

    message_delete(message); /* it is always `stats` */
    link_send(uplink->monitor,
              json_pack("{ss sI si}", "type", "stats", "slots",
                        (json_int_t)json_get_integer(uplink->slots, "count"), "workers", uplink->joined),
              NULL, 0);
}

static void on_monitor_close(void *context, const struct error *why)
{
    struct uplink *uplink = context;

    (void)why;
    link_delete(uplink->monitor);
    uplink->monitor = NULL;
}

static void uplink_attach(void *context, const char *peer, int fd)
{
    struct uplink *uplink = context;
    bool is_executor = bytes_equal(bytes_of(peer), bytes_of("executor"));
    struct link **link = is_executor ? &uplink->executor : &uplink->monitor;
    struct link_options options = {
        LINK_TRUSTED_SIZE, .on_message = is_executor ? on_executor_message : on_monitor_message,
        .on_close = is_executor ? on_executor_close : on_monitor_close, .context = uplink};

    if (is_executor && *link)
        on_executor_close(uplink, NULL);
    link_delete(*link);
    *link = link_new(role_loop(uplink->role), fd, &options);
}

static void on_drain_timer(evutil_socket_t fd, short events, void *context)
{
    struct uplink *uplink = context;

    (void)fd;
    (void)events;
    uplink->overdue = true;
    offer(uplink);
}

/* Only the scheduler knows that no job is on its way here, so it is the one that says when to go. */
static void uplink_drain(void *context)
{
    struct uplink *uplink = context;
    struct timeval patience =
        clock_timeval((int64_t)(json_get_number(uplink->settings, "drain_timeout") * US_PER_SECOND));

    if (uplink->leaving)
        return;
    uplink->leaving = true;
    evtimer_add(uplink->drain_timer, &patience);
    offer(uplink);
    if (!uplink->joined)
        end(uplink, "");
}

static int uplink_reload(void *context, json_t *settings, struct error *err)
{
    struct uplink *uplink = context;

    (void)err;
    json_decref(uplink->settings);
    uplink->settings = json_incref(settings);
    offer(uplink);
    return 0;
}

static void uplink_stop(void *context)
{
    struct uplink *uplink = context;

    dial_delete(uplink->dial);
    link_delete(uplink->executor);
    link_delete(uplink->monitor);
    event_free(uplink->pings);
    event_free(uplink->drain_timer);
    json_decref(uplink->slots);
    json_decref(uplink->settings);
    free(uplink);
}

static void *uplink_start(struct role *role, json_t *settings, struct error *err)
{
    const json_t *wanted = json_object_get(settings, "uplink");
    /* Now, since a confined process can read no resolver's files. */
    AUTO_FREE char *endpoint = dial_resolve(json_get_string(wanted, "connect"), err);

    if (!endpoint || lockdown_for_sockets(SOCKETS_CONNECT,
                                          trunk_message_size(json_object_get(settings, "profiles")), err) < 0)
        return NULL;

    struct event_base *loop = role_loop(role);
    struct uplink *uplink = xmalloc(sizeof(*uplink));
    struct dial_options options = {endpoint, wanted, on_connect, on_gateway_message, end, uplink};
    *uplink = (struct uplink){.role = role,
                              .settings = json_incref(settings),
                              .dial = dial_new(loop, &options, err),
                              .pings = event_new(loop, -1, EV_PERSIST, on_pings, uplink),
                              .drain_timer = evtimer_new(loop, on_drain_timer, uplink)};
    if (!uplink->dial) {
        uplink_stop(uplink);
        return NULL;
    }
    trunk_start_pings(uplink->pings, FIRST_TIMEOUT_SECONDS);
    return uplink;
}

const struct role_type uplink_role = {
    .name = "uplink",
    .start = uplink_start,
    .reload = uplink_reload,
    .attach = uplink_attach,
    .drain = uplink_drain,
    .stop = uplink_stop,
};
