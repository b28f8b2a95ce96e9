#include "broker/scheduler/caller.h"

#include <stdlib.h>

#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "protocol/refusal.h"

struct caller *caller_new(struct tenant *tenant, const struct message *message)
{
    struct caller *caller = xmalloc(sizeof(*caller));
    const json_t *fields = json_object_get(message->header, "fields");

    *caller = (struct caller){
        .tenant = tenant,
        .ref = json_get_integer(message->header, "ref"),
        .op = (enum operation)names_find(operation_names, bytes_of(json_get_string(fields, "op"))),
        .header = json_incref(message->header),
        .fields = fields,
        .meta = xmemdup(message_part(message, PART_META)),
        .size = json_get_integer(message->header, "size"),
        .pushed = json_get_bool(message->header, "pushed"),
        .resumed = message_is(message, "resume"),
    };
    LIST_INSERT_HEAD(&tenant->scheduler->callers, caller, next);
    return caller;
}

void caller_move(struct caller *caller, struct caller_list *list)
{
    if (caller->list)
        TAILQ_REMOVE(caller->list, caller, in_list);
    caller->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, caller, in_list);
}

void caller_delete(struct caller *caller)
{
    struct tenant *tenant = caller->tenant;

    tenant->open_questions -= caller->errand.header != NULL;
    recorder_forget(&tenant->scheduler->recorder, &caller->errand);
    if (caller->counted)
        window_remove(&tenant->callers, caller->size);
    if (caller->timer)
        event_free(caller->timer);
    caller_move(caller, NULL);
    LIST_REMOVE(caller, next);
    json_decref(caller->fallback);
    json_decref(caller->header);
    free(caller->meta);
    free(caller);
}

bool caller_may_wait(struct caller *caller)
{
    struct tenant *tenant = caller->tenant;

    if (caller->counted)
        return true;
    /* The broker has held resumed ones all along, so they were within the bounds. */
    if (!caller->resumed && !tenant_has_room(tenant, &tenant->callers, caller->size)) {
        tenant_slow_down(tenant, clock_monotonic_us());
        caller_answer(caller,
                      json_refusal_unavailable("too many requests are waiting for an answer; send this one "
                                               "again later"));
        return false;
    }
    caller->counted = true;
    window_add(&tenant->callers, caller->size);
    return true;
}

static void end_request(struct caller *caller, const char *type, const struct bytes *parts, size_t part_count)
{
    link_send(caller->tenant->scheduler->broker,
              json_pack("{ss sI}", "type", type, "ref", (json_int_t)caller->ref), parts, part_count);
    caller_delete(caller);
}

void caller_reply(struct caller *caller, const struct bytes *parts, size_t part_count)
{
    end_request(caller, "reply", parts, part_count);
}

void caller_release_pushed(struct caller *caller)
{
    end_request(caller, "taken", NULL, 0);
}

void caller_answer(struct caller *caller, json_t *result)
{
    AUTO_BUFFER struct buffer encoded = {0};

    if (operation_is_job(caller->op))
        tenant_count_result(caller->tenant, json_get_string(result, "status"));
    json_reply_encode(&encoded, result, json_string_value(json_object_get(caller->fields, "id")),
                      caller->tenant->scheduler->gate, bytes_of(caller->meta));
    json_decref(result);

    struct bytes frame = buffer_bytes(&encoded);
    caller_reply(caller, &frame, 1);
}

void caller_send_event(const struct caller *caller, struct bytes text, bool droppable)
{
    link_send(
        caller->tenant->scheduler->broker,
        json_pack("{ss sI sb}", "type", "event", "ref", (json_int_t)caller->ref, "droppable", droppable),
        &text, 1);
}
