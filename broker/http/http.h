/*
 * The http role's state, shared by its parts. From the top down:
 *
 *   role.c      start, reload, drain, confinement, and the link to the scheduler
 *   ports.c     a server for each of the tenants' addresses
 *   intake.c    lets a request in (access.c, routes.c), reads its body within a budget, and passes it on
 *   exchange.c  one request, and what is sent back for it
 *   server/     HTTP itself
 */
#pragma once

#include "broker/http/call.h"
#include "broker/http/server/server.h"
#include "broker/submission.h"
#include "common/background.h"
#include "common/table.h"
#include "config/http_token.h"
#include "protocol/role.h"

enum {
    /* Up to this size, a request or an answer waits for no budget of memory. */
    SMALL_BODY_SIZE = 32 * KIB
};

struct http_port {
    LIST_ENTRY(http_port) next;
    char *address;
    struct http_server *server;
    struct settings *settings;           /* those that it was opened with, for `identity` */
    const struct tls_identity *identity; /* or NULL */
};

TAILQ_HEAD(exchange_list, exchange);

struct http_tenant {
    LIST_ENTRY(http_tenant) next;
    struct http_frontend *frontend;
    char *name;
    const struct tenant_settings *settings; /* NULL once the tenant is removed */
    LIST_HEAD(, http_port) ports;
    struct timer *wake; /* calls intake_advance */

    struct exchange_list paused; /* in their bodies, until there is memory */
    struct exchange_list queue;  /* whole, and on their way to the scheduler; the first may be decoded */
    struct exchange *favoured;   /* may go on over the budget */
    size_t input_size;           /* of the bodies that the scheduler has not had yet */
    size_t reserved_size;        /* promised to medium ones, over the budget */
    size_t encoding_size;        /* of the replies that are being turned into answers */
    struct window unsettled;     /* passed on, and not credited yet */
    bool congested;              /* as the scheduler last heard */
};

struct http_frontend {
    struct role *role;
    struct microhttpd library;
    struct settings *settings;
    struct openapi *openapi;
    size_t max_fds;
    LIST_HEAD(, http_tenant) tenants;

    struct link *scheduler; /* NULL while it is down */
    int64_t last_ref;
    struct table pending_by_ref;
    struct exchange_list exchanges;
    struct timer *tick; /* runs while there is an exchange */

    struct timer *drain_timer; /* set once draining */
    int64_t drain_until_us;
};

struct exchange {
    TAILQ_ENTRY(exchange) next;
    TAILQ_ENTRY(exchange) in_list;
    struct exchange_list *list; /* where it waits, if anywhere */
    struct http_tenant *tenant;
    struct http_connection *connection; /* NULL if it has ended while `background` works */
    char token[HTTP_TOKEN_DIGEST_SIZE];
    struct call call;
    int64_t stated_size; /* of the body; or HTTP_CHUNKED */
    size_t input_size;   /* these two are its part of the tenant's */
    size_t reserved_size;
    size_t surplus_size; /* of a body that turned out too large */
    struct background *background;

    bool is_decoded;
    struct submission submission;
    int64_t ref; /* while the scheduler owes it a result; else 0 */

    bool wants_events;
    bool is_streaming;
    bool output_cut; /* a chunk was dropped, so later ones are too: a stream has no gaps */
    int64_t silent_since_us;
    struct message *result; /* while it is being turned into `answer` */
    bool not_found;
    bool conflict;
    struct answer answer;
};

/* ports.c */

/* Brings the servers in line with `settings`. Fails, changing nothing, if one cannot be had. */
int http_ports_configure(struct http_frontend *frontend, struct settings *settings, struct error *err);
void http_ports_delete(struct http_frontend *frontend);
/* NULL for a tenant that was never known. One that is removed stays, since it may come back. */
struct http_tenant *http_tenant_find(const struct http_frontend *frontend, const char *name);

/* intake.c */

/* Their owner is a tenant. */
extern const struct http_handlers http_intake_handlers;
/* Reads on and passes on as far as the tenant's budget and its window allow. */
void http_intake_advance(void *tenant);

/* exchange.c */

/* Takes over `call`. */
struct exchange *exchange_new(struct http_tenant *tenant, struct http_connection *connection,
                              struct call *call, const char *token);
/* Waits for its thread, if it has one. */
void exchange_delete(struct exchange *exchange);
/* Its connection has no more use for it. Deletes it, or leaves that to its thread's end. */
void exchange_end(struct exchange *exchange);
/* Has http_intake_advance called, after the loop has looked at its descriptors. */
void exchange_wake_tenant(struct http_tenant *tenant);
/* To the end of `list`, or with NULL out of any. */
void exchange_move(struct exchange *exchange, struct exchange_list *list);
/* Gives back its part of the budget for bodies. */
void exchange_release_input(struct exchange *exchange);
/* Ends its connection. Its job, if it has one, goes on. */
void exchange_cut(struct exchange *exchange);
/* Sends `answer`, with `header` unless that is NULL. */
void exchange_respond(struct http_connection *connection, struct answer *answer,
                      const struct http_pair *header);
/* Responds with an `invalid` result that has no id. */
void exchange_turn_away(const struct http_tenant *tenant, struct http_connection *connection, unsigned status,
                        const char *why, const struct http_pair *header);
/* Answers with a result of this role's own, which it consumes. */
void exchange_refuse(struct exchange *exchange, struct result *result);
void exchange_on_reply(struct exchange *exchange, const struct reply_message *reply, struct message *message);
/* Keeps a silent stream alive through proxies. */
void exchange_tick(struct exchange *exchange, int64_t now_us);
/* Tells the scheduler and the servers whether the tenant's clients leave too much unread. */
void exchange_update_congestion(struct http_tenant *tenant);
