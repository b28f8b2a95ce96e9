#include "broker/scheduler/handover.h"

#include "broker/scheduler/scheduler.h"

static void give_back(struct tenant *tenant, int64_t cursor)
{
    recorder_tell(&tenant->scheduler->recorder, json_pack("{ss ss sI}", "type", "unclaim", "tenant",
                                                          tenant->name, "cursor", (json_int_t)cursor));
    tenant->handover.known++;
}

static void on_claimed(void *context, const struct message *answer)
{
    struct claim *claim = context;
    struct tenant *tenant = claim->tenant;
    int64_t cursor = json_get_integer(answer->header, "cursor");

    if (answer->part_count == 0) {
        tenant->handover.searched = claim->search;
    } else if (!tenant->handover.consumer_ready) {
        give_back(tenant, cursor);
    } else {
        tenant->handover.unconfirmed++;
        link_send(
            tenant->scheduler->broker,
            json_pack("{ss ss sI}", "type", "deliver", "tenant", tenant->name, "cursor", (json_int_t)cursor),
            answer->parts, answer->part_count);
    }
}

void handover_on_message(struct tenant *tenant, const struct message *message)
{
    struct handover *handover = &tenant->handover;

    if (message_is(message, "consumer")) {
        handover->consumer_ready = json_get_bool(message->header, "ready");
        handover->search++;
        return;
    }
    handover->unconfirmed--;
    if (!json_get_bool(message->header, "sent"))
        give_back(tenant, json_get_integer(message->header, "cursor"));
}

/* What was unconfirmed may have reached a consumer, so it stays handed over. */
void handover_on_broker_lost(struct tenant *tenant)
{
    tenant->handover.consumer_ready = false;
    tenant->handover.unconfirmed = 0;
}

void handover_search_all(struct scheduler *scheduler)
{
    struct tenant *tenant;

    LIST_FOREACH (tenant, &scheduler->tenants, next)
        tenant->handover.search++;
}

static int64_t count_under_way(const struct handover *handover)
{
    int64_t count = handover->unconfirmed;

    for (size_t i = 0; i < HANDOVER_WINDOW; i++)
        count += handover->claims[i].errand.header != NULL;
    return count;
}

void handover_advance(struct tenant *tenant, int64_t now_us)
{
    struct scheduler *scheduler = tenant->scheduler;
    struct handover *handover = &tenant->handover;

    if (!handover->consumer_ready || scheduler->drain == DRAIN_OVERDUE)
        return;
    if (scheduler->recorder.shared) {
        if (now_us >= handover->search_at_us) {
            handover->search++;
            handover->search_at_us = now_us + STORE_POLL_US;
        }
        scheduler_wake_at(scheduler, handover->search_at_us);
    }
    for (size_t i = 0; i < HANDOVER_WINDOW && (handover->known > 0 || handover->searched < handover->search);
         i++) {
        struct claim *claim = &handover->claims[i];
        char ticket[TOKEN_SIZE];

        if (claim->errand.header || count_under_way(handover) >= HANDOVER_WINDOW)
            continue;
        handover->known -= handover->known > 0;
        claim->tenant = tenant;
        claim->search = handover->search;
        token_make(ticket);
        recorder_ask(&scheduler->recorder, &claim->errand,
                     json_pack("{ss ss ss}", "type", "claim", "ticket", ticket, "tenant", tenant->name), NULL,
                     0, on_claimed, claim);
    }
}

bool handover_is_busy(const struct tenant *tenant)
{
    return count_under_way(&tenant->handover) > 0;
}

void handover_release(struct tenant *tenant)
{
    for (size_t i = 0; i < HANDOVER_WINDOW; i++)
        recorder_forget(&tenant->scheduler->recorder, &tenant->handover.claims[i].errand);
}
