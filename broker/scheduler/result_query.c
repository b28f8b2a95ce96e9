#include "broker/scheduler/result_query.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_UNSENT_ANSWERS (16 * MIB)

enum {
    QUERIES_AT_ONCE = 4,
    UNSENT_POLL_US = 2 * US_PER_MS,
    QUOTA_POLL_US = US_PER_SECOND, /* a reload or a stop may end the wait */
    /* After an answer of this size the next may be as large, and is asked for alone. */
    LARGE_ANSWER_SIZE = 256 * 1024
};

struct result *result_conflict(struct pending_reply *reply)
{
    reply->conflict = true;
    return result_invalid("the id \"%s\" was used for a different request; give each request its own id",
                          reply->arrival.request.id);
}

static void on_timer(void *context)
{
    struct pending_reply *reply = context;

    pending_reply_move(reply, &reply->tenant->queries);
    scheduler_wake(scheduler_of(reply->tenant));
}

void result_query_retry(struct pending_reply *reply, int64_t delay_us)
{
    if (!reply->timer)
        reply->timer = timer_new(scheduler_of(reply->tenant)->loop, on_timer, reply);
    timer_start(reply->timer, delay_us);
}

static void charge_query(struct pending_reply *reply, const struct message *stored)
{
    struct tenant *tenant = reply->tenant;
    int64_t now_us = clock_monotonic_us();
    size_t size = parts_size(stored->parts, stored->part_count);

    tenant->open_queries--;
    tenant->last_query_size = size;
    throttle_on_work(tenant, (struct bulk_work){.moved_bytes = size}, now_us);
    tenant_charge(tenant, tenant_account(tenant, reply->arrival.request.user, now_us),
                  (struct charge){.fetched_bytes = (int64_t)size}, now_us);
}

/* The stored text is kept as it is, since its `meta` must not be parsed. */
static void send_with_cursor(struct pending_reply *reply, int64_t cursor, struct message *stored)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE struct bytes *parts = xcalloc(stored->part_count, sizeof(*parts));

    memcpy(parts, stored->parts, stored->part_count * sizeof(*parts));
    buffer_printf(&text, "{\"cursor\":%" PRId64 ",", cursor);
    buffer_append(&text, parts[0].data + 1, parts[0].length - 1);
    parts[0] = buffer_bytes(&text);
    pending_reply_send(reply, parts, stored->part_count, stored);
}

static void on_next(void *context, const struct audit_answer *answer, struct message *stored)
{
    struct pending_reply *reply = context;
    struct tenant *tenant = reply->tenant;
    int64_t left_us = reply->until_us - clock_monotonic_us();

    charge_query(reply, stored);
    if (message_part(stored, 0).length > 0) {
        send_with_cursor(reply, answer->cursor, stored);
    } else if (left_us <= 0) {
        struct result *end = result_unavailable("there is no result after this cursor yet");

        end->end = true;
        end->cursor = (struct optional_integer){true, reply->arrival.request.cursor};
        pending_reply_answer(reply, end);
    } else {
        /* The audit role answers in order, so a result that this answer missed has yet to be reported. */
        pending_reply_move(reply, &tenant->followers);
        result_query_retry(reply, scheduler_of(tenant)->audit.shared ? MIN(left_us, STORE_POLL_US) : left_us);
    }
}

static void on_fetched(void *context, const struct audit_answer *answer, struct message *stored)
{
    struct pending_reply *reply = context;
    const char *id = reply->arrival.request.id;
    bool goes_by_delivery = reply->arrival.pushed && reply->arrival.resumed;

    charge_query(reply, stored);
    reply->not_found |= !operation_is_job(reply->arrival.request.op) && answer->outcome != OUTCOME_RUNNING;
    if (answer->outcome == OUTCOME_DONE)
        pending_reply_send(reply, stored->parts, goes_by_delivery ? 0 : stored->part_count, stored);
    else if (answer->outcome == OUTCOME_RUNNING)
        reply->on_unfinished(reply);
    else if (answer->outcome == OUTCOME_CONFLICT)
        pending_reply_answer(reply, result_conflict(reply));
    else if (reply->answer.length > 0)
        pending_reply_answer(reply, NULL);
    else
        pending_reply_answer(reply,
                             result_invalid("this tenant and user have no job with the id \"%s\"", id));
}

static void send_query(struct pending_reply *reply)
{
    const struct request *request = &reply->arrival.request;
    bool follows = request->op == OP_RESULTS;
    char ticket[TOKEN_SIZE];
    struct audit_query query = {
        .ticket = ticket,
        .tenant = reply->tenant->name,
        .user = follows && !*request->user ? NULL : request->user,
        .id = request->id,
        .request_digest = operation_is_job(request->op) ? reply->arrival.digest : NULL,
        .cursor = request->cursor,
    };

    token_make(ticket);
    audit_client_ask(&scheduler_of(reply->tenant)->audit, &reply->audit_request,
                     (struct audit_request){message_header(follows ? &next_message : &fetch_message, &query),
                                            reply->tenant->name, ticket,
                                            .on_answer = follows ? on_next : on_fetched, .context = reply});
}

void result_query_start(struct pending_reply *reply, struct result *fallback)
{
    const struct request *request = &reply->arrival.request;
    double patience = reply->tenant->core->settings->queue.wait;

    if (fallback)
        pending_reply_prepare(reply, fallback);
    result_delete(fallback);
    if (!pending_reply_may_wait(reply))
        return;
    if (request->op == OP_RESULTS)
        patience = MIN(patience, request->timeout);
    reply->until_us = clock_monotonic_us() + seconds_to_us(patience);
    pending_reply_move(reply, &reply->tenant->queries);
}

static void wake_followers(struct tenant *tenant)
{
    for (struct pending_reply *reply; tenant->has_new_result && (reply = TAILQ_FIRST(&tenant->followers));) {
        timer_stop(reply->timer);
        pending_reply_move(reply, &tenant->queries);
    }
    tenant->has_new_result = false;
}

static bool may_query(const struct tenant *tenant)
{
    bool gives_way = tenant->unread || throttle_paces(tenant) || throttle_holds_back(tenant);

    /* A pushed request among them must reach the log before the service stops. */
    return (!gives_way || scheduler_of(tenant)->drain != DRAIN_NONE) &&
           tenant->open_queries < (tenant->last_query_size > LARGE_ANSWER_SIZE ? 1 : QUERIES_AT_ONCE);
}

void result_queries_advance(struct tenant *tenant, void (*on_unfinished)(struct pending_reply *reply),
                            int64_t now_us)
{
    struct scheduler *scheduler = scheduler_of(tenant);

    wake_followers(tenant);
    if (!TAILQ_EMPTY(&tenant->queries) && scheduler_count_unsent(tenant) > MAX_UNSENT_ANSWERS) {
        scheduler_wake_at(scheduler, now_us + UNSENT_POLL_US);
        return;
    }
    for (struct pending_reply *reply; (reply = TAILQ_FIRST(&tenant->queries)) && may_query(tenant);) {
        struct account *account = tenant_account(tenant, reply->arrival.request.user, now_us);
        AUTO_RESULT struct result *overrun = tenant_check_budgets(tenant, account, BUDGET_FETCH, now_us);

        pending_reply_move(reply, NULL);
        /* It waits, since `throttled` would pass for the job's own result. */
        if (overrun && !(reply->arrival.pushed && scheduler->drain != DRAIN_NONE)) {
            result_query_retry(reply, MIN(seconds_to_us(overrun->retry_after), QUOTA_POLL_US));
            continue;
        }
        reply->on_unfinished = on_unfinished;
        tenant->open_queries++;
        send_query(reply);
    }
}
