#include "broker/scheduler/result_delivery.h"

#include <stdlib.h>

enum {
    /* Enough to share commits. It is also the most that one crash can skip. */
    DELIVERY_WINDOW = 8
};

struct claim {
    struct audit_request *audit_request;
    struct tenant *tenant;
    int64_t search; /* the one that it was sent for */
};

struct result_delivery {
    bool consumer_ready;
    int64_t known;    /* results that this process stored and has not claimed */
    int64_t search;   /* counts the reasons to think that there may be others, besides recoveries */
    int64_t searched; /* the last of all those reasons that a claim found nothing for */
    int64_t search_at_us;
    int64_t unconfirmed; /* sent to the broker */
    struct claim claims[DELIVERY_WINDOW];
};

static struct result_delivery *delivery_of(struct tenant *tenant)
{
    if (!tenant->delivery)
        tenant->delivery = xcalloc(1, sizeof(*tenant->delivery));
    return tenant->delivery;
}

void result_delivery_on_result(struct tenant *tenant)
{
    delivery_of(tenant)->known++;
    tenant->has_new_result = true;
}

static void give_back(struct tenant *tenant, int64_t cursor)
{
    struct audit_query query = {.tenant = tenant->name, .cursor = cursor};

    audit_client_tell(&scheduler_of(tenant)->audit, tenant->name, message_header(&unclaim_message, &query));
    delivery_of(tenant)->known++;
}

static void on_claimed(void *context, const struct audit_answer *answer, struct message *stored)
{
    struct claim *claim = context;
    struct tenant *tenant = claim->tenant;

    if (stored->part_count == 0) {
        tenant->delivery->searched = claim->search;
    } else if (!tenant->delivery->consumer_ready) {
        give_back(tenant, answer->cursor);
    } else {
        tenant->delivery->unconfirmed++;
        throttle_on_work(tenant, (struct bulk_work){.moved_bytes = stored->body_size}, clock_monotonic_us());
        scheduler_send_to_frontend(tenant, FRONTEND_BROKER,
                                   HEADER(delivery_message, tenant->name, .cursor = answer->cursor),
                                   stored->parts, stored->part_count, stored);
    }
}

void result_delivery_on_consumer(struct tenant *tenant, bool ready)
{
    delivery_of(tenant)->consumer_ready = ready;
    delivery_of(tenant)->search++;
}

void result_delivery_on_receipt(struct tenant *tenant, const struct delivery_message *receipt)
{
    delivery_of(tenant)->unconfirmed--;
    if (!receipt->sent)
        give_back(tenant, receipt->cursor);
}

/* What was unconfirmed may have reached a consumer, so it stays handed over. */
void result_delivery_on_broker_lost(struct tenant *tenant)
{
    delivery_of(tenant)->consumer_ready = false;
    delivery_of(tenant)->unconfirmed = 0;
}

static int64_t count_under_way(const struct result_delivery *delivery)
{
    int64_t count = delivery->unconfirmed;

    for (size_t i = 0; i < DELIVERY_WINDOW; i++)
        count += delivery->claims[i].audit_request != NULL;
    return count;
}

static void send_claims(struct tenant *tenant, struct result_delivery *delivery)
{
    struct audit_client *audit = &scheduler_of(tenant)->audit;
    int64_t search = delivery->search + audit->recoveries;

    for (size_t i = 0; i < DELIVERY_WINDOW && (delivery->known > 0 || delivery->searched < search); i++) {
        struct claim *claim = &delivery->claims[i];
        char ticket[TOKEN_SIZE];
        struct audit_query query = {ticket, .tenant = tenant->name};

        if (claim->audit_request || count_under_way(delivery) >= DELIVERY_WINDOW)
            continue;
        delivery->known -= delivery->known > 0;
        *claim = (struct claim){.tenant = tenant, .search = search};
        token_make(ticket);
        audit_client_ask(audit, &claim->audit_request,
                         (struct audit_request){message_header(&claim_message, &query), tenant->name, ticket,
                                                .on_answer = on_claimed, .context = claim});
    }
}

bool result_delivery_advance(struct tenant *tenant, int64_t now_us)
{
    struct scheduler *scheduler = scheduler_of(tenant);
    struct result_delivery *delivery = delivery_of(tenant);

    if (delivery->consumer_ready && scheduler->drain != DRAIN_OVERDUE) {
        if (scheduler->audit.shared && now_us >= delivery->search_at_us) {
            delivery->search++;
            delivery->search_at_us = now_us + STORE_POLL_US;
        }
        if (scheduler->audit.shared)
            scheduler_wake_at(scheduler, delivery->search_at_us);
        if (!throttle_paces(tenant) || scheduler->drain != DRAIN_NONE)
            send_claims(tenant, delivery);
    }
    return count_under_way(delivery) > 0;
}

void result_delivery_release(struct tenant *tenant)
{
    for (size_t i = 0; tenant->delivery && i < DELIVERY_WINDOW; i++)
        audit_client_forget(&scheduler_of(tenant)->audit, &tenant->delivery->claims[i].audit_request);
    free(tenant->delivery);
}
