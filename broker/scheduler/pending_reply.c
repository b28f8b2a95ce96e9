#include "broker/scheduler/pending_reply.h"

#include <stdlib.h>

#include "broker/scheduler/result_delivery.h"

struct pending_reply *pending_reply_new(struct tenant *tenant, const struct request_message *arrival)
{
    struct pending_reply *reply = xmalloc(sizeof(*reply));
    const struct request *request = &arrival->request;
    struct arena *memory = &reply->memory;

    *reply = (struct pending_reply){.tenant = tenant, .arrival = *arrival};
    reply->arrival.tenant = tenant->name;
    reply->arrival.digest = arena_copy(memory, bytes_of(arrival->digest)).data;
    reply->arrival.fields = NULL;
    reply->arrival.fault = NULL;
    reply->arrival.request = (struct request){
        .op = request->op,
        .id = request->id ? arena_copy(memory, bytes_of(request->id)).data : NULL,
        .user = arena_copy(memory, bytes_of(request->user)).data,
        .meta = arena_copy(memory, request->meta),
        .timeout = request->timeout,
        .cursor = request->cursor,
    };
    LIST_INSERT_HEAD(&scheduler_of(tenant)->replies, reply, next);
    return reply;
}

void pending_reply_move(struct pending_reply *reply, struct reply_list *list)
{
    if (reply->list)
        TAILQ_REMOVE(reply->list, reply, in_list);
    reply->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, reply, in_list);
}

void pending_reply_delete(struct pending_reply *reply)
{
    struct tenant *tenant = reply->tenant;

    tenant->open_queries -= reply->audit_request != NULL;
    audit_client_forget(&scheduler_of(tenant)->audit, &reply->audit_request);
    audit_client_forget(&scheduler_of(tenant)->audit, &reply->refusal_request);
    if (reply->refusal.data)
        window_remove(&tenant->unrecorded, (int64_t)reply->refusal.length);
    if (reply->counted)
        window_remove(&tenant->replies, reply->arrival.size);
    timer_free(reply->timer);
    pending_reply_move(reply, NULL);
    LIST_REMOVE(reply, next);
    buffer_release(&reply->answer);
    arena_release(&reply->memory);
    free(reply);
}

bool pending_reply_may_wait(struct pending_reply *reply)
{
    struct tenant *tenant = reply->tenant;

    if (reply->counted)
        return true;
    /* The broker has held resumed ones all along, so they were within the bounds. */
    if (!reply->arrival.resumed && !tenant_has_room(tenant, &tenant->replies, reply->arrival.size)) {
        tenant->refused_at_us = clock_monotonic_us();
        pending_reply_answer(
            reply,
            result_unavailable("too many requests are waiting for an answer; send this one again later"));
        return false;
    }
    reply->counted = true;
    window_add(&tenant->replies, reply->arrival.size);
    return true;
}

void pending_reply_prepare(struct pending_reply *reply, struct result *result)
{
    buffer_clear(&reply->answer);
    reply->answer_status = result->status;
    result_encode_reply(&reply->answer, result, reply->arrival.request.id,
                        reply->tenant->core->settings->gate, reply->arrival.request.meta);
}

void pending_reply_send_event(const struct pending_reply *reply, struct bytes text, bool droppable)
{
    scheduler_send_to_frontend(
        reply->tenant, reply->arrival.frontend,
        HEADER(reply_message, reply->arrival.ref, .more = true, .droppable = droppable), &text, 1, NULL);
}

void pending_reply_send(struct pending_reply *reply, const struct bytes *parts, size_t part_count,
                        struct message *owner)
{
    struct tenant *tenant = reply->tenant;
    struct audit_query kept = {.tenant = tenant->name, .cursor = reply->deferred_cursor};

    if (reply->arrival.ref)
        scheduler_send_to_frontend(tenant, reply->arrival.frontend,
                                   HEADER(reply_message, reply->arrival.ref, .not_found = reply->not_found,
                                          .conflict = reply->conflict),
                                   parts, part_count, owner);
    if (kept.cursor)
        audit_client_tell(&scheduler_of(tenant)->audit, tenant->name, message_header(&forget_message, &kept));
    pending_reply_delete(reply);
}

static void on_refusal_stored(void *context, const struct audit_answer *answer, struct message *message)
{
    struct pending_reply *reply = context;
    struct tenant *tenant = reply->tenant;
    int64_t now_us = clock_monotonic_us();

    (void)message;
    tenant_charge(tenant, tenant_account(tenant, reply->arrival.request.user, now_us),
                  (struct charge){.audit_bytes = answer->stored}, now_us);
    if (answer->ok)
        result_delivery_on_result(tenant);
    else
        reply->deferred_cursor = 0; /* so it is kept, and tried again at the next start */
    pending_reply_send(reply, &reply->refusal, answer->ok ? 0 : 1, NULL);
}

static void record_refusal(struct pending_reply *reply)
{
    struct tenant *tenant = reply->tenant;
    const struct request *request = &reply->arrival.request;
    char ticket[TOKEN_SIZE];

    token_make(ticket);
    pending_reply_move(reply, NULL);
    reply->refusal = buffer_bytes(&reply->answer);
    window_add(&tenant->unrecorded, (int64_t)reply->refusal.length);
    audit_client_ask(&scheduler_of(tenant)->audit, &reply->refusal_request,
                     (struct audit_request){HEADER(refuse_message, ticket, tenant->name, request->user,
                                                   request->id, request->op, reply->answer_status),
                                            tenant->name, ticket, .parts = &reply->refusal, .part_count = 1,
                                            .on_answer = on_refusal_stored, .context = reply});
}

void pending_reply_answer(struct pending_reply *reply, struct result *result)
{
    if (result)
        pending_reply_prepare(reply, result);
    result_delete(result);
    if (operation_is_job(reply->arrival.request.op))
        reply->tenant->results[reply->answer_status]++;

    struct bytes frame = buffer_bytes(&reply->answer);
    if (reply->arrival.pushed)
        record_refusal(reply);
    else
        pending_reply_send(reply, &frame, 1, NULL);
}
