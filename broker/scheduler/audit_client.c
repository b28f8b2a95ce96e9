#include "broker/scheduler/audit_client.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/loop.h"

#define MAX_UNANSWERED_SIZE (256 * MIB)

enum {
    LATE_US = US_PER_SECOND,
    GONE_US = 10 * US_PER_SECOND
};

static const struct message_type *const answer_types[] = {
    &admitted_answer, &finished_answer, &noted_answer,    &fetched_answer, &claimed_answer,
    &next_answer,     &refused_answer,  &deferred_answer, &resumed_answer};

struct tenant_requests {
    TAILQ_HEAD(, audit_request) requests; /* oldest first */
    size_t size;
};

/* A job's notes share its ticket, and differ in their number. */
static char *key_of(const char *ticket, int64_t number)
{
    return xasprintf("%s %" PRId64, ticket, number);
}

void audit_client_init(struct audit_client *client, struct timer *wake)
{
    *client =
        (struct audit_client){.down_since_us = clock_monotonic_us(), .notices = json_array(), .wake = wake};
    TAILQ_INIT(&client->requests);
}

void audit_client_release(struct audit_client *client)
{
    link_delete(client->link);
    json_decref(client->notices);
    free(client->refusal);
}

static void send_request(struct audit_client *client, const struct audit_request *request)
{
    link_send_in_lane(client->link, request->tenant, json_incref(request->header), request->parts,
                      request->part_count, request->owner);
}

void audit_client_ask(struct audit_client *client, struct audit_request **handle,
                      struct audit_request request)
{
    struct tenant_requests *own = table_get(&client->by_tenant, bytes_of(request.tenant));

    if (!own) {
        own = xcalloc(1, sizeof(*own));
        TAILQ_INIT(&own->requests);
        table_put(&client->by_tenant, bytes_of(request.tenant), own);
    }
    send_request(client, &request);
    request.handle = handle;
    request.key = key_of(request.ticket, request.number);
    request.since_us = clock_monotonic_us();
    request.size = parts_size(request.parts, request.part_count);
    own->size += request.size;

    *handle = xmalloc(sizeof(request));
    **handle = request;
    TAILQ_INSERT_TAIL(&client->requests, *handle, next);
    TAILQ_INSERT_TAIL(&own->requests, *handle, next_of_tenant);
    table_put(&client->by_key, bytes_of(request.key), *handle);
}

void audit_client_tell(struct audit_client *client, const char *tenant, json_t *header)
{
    if (client->link)
        link_send_in_lane(client->link, tenant, header, NULL, 0, NULL);
    else
        json_array_append_new(client->notices, header);
}

void audit_client_forget(struct audit_client *client, struct audit_request **handle)
{
    struct audit_request *request = *handle;

    if (!request)
        return;
    *handle = NULL;

    struct tenant_requests *own = table_get(&client->by_tenant, bytes_of(request->tenant));
    own->size -= request->size;
    TAILQ_REMOVE(&own->requests, request, next_of_tenant);
    if (TAILQ_EMPTY(&own->requests)) {
        table_remove(&client->by_tenant, bytes_of(request->tenant));
        free(own);
    }
    TAILQ_REMOVE(&client->requests, request, next);
    table_remove(&client->by_key, bytes_of(request->key));
    json_decref(request->header);
    free(request->key);
    free(request);
}

bool audit_client_keeps_up(const struct audit_client *client, const char *tenant, int64_t now_us)
{
    const struct tenant_requests *own = table_get(&client->by_tenant, bytes_of(tenant));

    return client->link && (!own || (own->size < MAX_UNANSWERED_SIZE &&
                                     now_us - TAILQ_FIRST(&own->requests)->since_us < LATE_US));
}

const char *audit_client_refusal(const struct audit_client *client)
{
    return client->link ? client->refusal : "the audit role is not running";
}

bool audit_client_is_gone(const struct audit_client *client, int64_t now_us)
{
    return !client->link && now_us - client->down_since_us > GONE_US;
}

static void take_answer(struct audit_client *client, const struct audit_answer *answer,
                        struct message *message)
{
    AUTO_FREE char *key = key_of(answer->ticket, answer->number);
    const struct audit_request *found = table_get(&client->by_key, bytes_of(key));

    if (!found)
        return;

    struct audit_request request = *found;
    audit_client_forget(client, request.handle);
    request.on_answer(request.context, answer, message);
}

static void on_message(void *context, struct message *received)
{
    struct audit_client *client = context;
    AUTO_MESSAGE struct message *message = received;
    const struct audit_answer *answer = message_parse(message, &recovered_answer);
    const struct health_message *health = MESSAGE_AS(message, health_message);

    if (health) {
        free(client->refusal);
        client->refusal = health->refusal ? xstrdup(health->refusal) : NULL;
    }
    if (answer) {
        client->shared = answer->shared;
        client->recoveries++;
    }
    for (size_t i = 0; !answer && i < COUNT_OF(answer_types); i++)
        if ((answer = message_parse(message, answer_types[i])))
            take_answer(client, answer, message);
    timer_fire_soon(client->wake);
}

static void on_close(void *context, const struct error *why)
{
    struct audit_client *client = context;

    link_drop(&client->link, "audit role", why);
    client->down_since_us = clock_monotonic_us();
}

void audit_client_attach(struct audit_client *client, struct event_base *loop, int fd,
                         struct texts unfinished)
{
    struct audit_request *request;

    link_delete(client->link);
    client->link = link_to_role(loop, fd, on_message, on_close, client);
    link_send(client->link, HEADER(recover_message, unfinished), NULL, 0);
    JSON_FOR_EACH (notice, client->notices)
        link_send(client->link, json_incref(notice), NULL, 0);
    json_array_clear(client->notices);
    TAILQ_FOREACH (request, &client->requests, next) {
        audit_request_mark_resent(request->header);
        send_request(client, request);
    }
}
