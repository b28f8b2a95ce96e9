/* The link to the audit role. It keeps each request until it is answered, and repeats it on a new link. */
#pragma once

#include <sys/queue.h>

#include "common/table.h"
#include "protocol/audit_messages.h"
#include "protocol/link.h"

typedef void audit_callback(void *context, const struct audit_answer *answer, struct message *message);

struct audit_request {
    json_t *header;            /* consumed */
    const char *tenant;        /* must stay as long as the client */
    const char *ticket;        /* as in the header */
    int64_t number;            /* likewise, for a note */
    const struct bytes *parts; /* they must stay until the answer, or until audit_client_forget */
    size_t part_count;
    struct message *owner; /* as for link_send_in_lane */
    audit_callback *on_answer;
    void *context;

    /* The client's own. */
    TAILQ_ENTRY(audit_request) next;
    TAILQ_ENTRY(audit_request) next_of_tenant;
    struct audit_request **handle;
    char *key;
    size_t size;
    int64_t since_us;
};

struct audit_client {
    struct link *link;
    int64_t down_since_us;
    bool shared;        /* other brokers write to the same store */
    int64_t recoveries; /* after each, the store may hold results that this process does not know of */
    TAILQ_HEAD(, audit_request) requests;
    struct table by_key;
    struct table by_tenant; /* of those that have requests */
    char *refusal;          /* see health_message */
    json_t *notices;        /* for the next link */
    struct timer *wake;     /* fired after each answer */
};

void audit_client_init(struct audit_client *client, struct timer *wake);
/* Every request must have been answered or forgotten. */
void audit_client_release(struct audit_client *client);
/* `unfinished` are the tickets that the store may hold without a result. */
void audit_client_attach(struct audit_client *client, struct event_base *loop, int fd,
                         struct texts unfinished);

/* `*handle` is set while the request awaits its answer, and NULL again by the time of `on_answer`. */
void audit_client_ask(struct audit_client *client, struct audit_request **handle,
                      struct audit_request request);
/* For a message that gets no answer. Consumes `header`. */
void audit_client_tell(struct audit_client *client, const char *tenant, json_t *header);
/* The answer will be ignored. Accepts a handle that is NULL. */
void audit_client_forget(struct audit_client *client, struct audit_request **handle);

/* False while results could not be recorded promptly, so that no further job of this tenant should start. */
bool audit_client_keeps_up(const struct audit_client *client, const char *tenant, int64_t now_us);
/* Why no new job can be recorded just now; or NULL. */
const char *audit_client_refusal(const struct audit_client *client);
/* True once the audit role has been away for longer than a restart takes. */
bool audit_client_is_gone(const struct audit_client *client, int64_t now_us);
