#include "protocol/broker_messages.h"

MESSAGE_TYPE(request_message, "request", FIELD(request_message, ref), FIELD(request_message, tenant),
             FIELD(request_message, pushed), FIELD(request_message, named), FIELD(request_message, resumed),
             FIELD(request_message, size), FIELD(request_message, digest),
             FIELD(request_message, fault, .absent = LEFT_OUT), FIELD(request_message, fields));
MESSAGE_TYPE(consumer_message, "consumer", FIELD(consumer_message, tenant), FIELD(consumer_message, ready));
MESSAGE_TYPE(congestion_message, "congestion", FIELD(congestion_message, tenant),
             FIELD(congestion_message, congested));
MESSAGE_TYPE(delivery_message, "delivery", FIELD(delivery_message, tenant), FIELD(delivery_message, cursor),
             FIELD(delivery_message, sent));
MESSAGE_TYPE(reply_message, "reply", FIELD(reply_message, ref), FIELD(reply_message, more),
             FIELD(reply_message, droppable), FIELD(reply_message, not_found, .absent = LEFT_OUT),
             FIELD(reply_message, conflict, .absent = LEFT_OUT));
MESSAGE_TYPE(credit_message, "credit", FIELD(credit_message, tenant), FIELD(credit_message, pushed),
             FIELD(credit_message, count), FIELD(credit_message, size));

struct request_message *request_message_read(struct message *message)
{
    struct request_message *parsed = message_parse(message, &request_message);
    struct error err;

    if (!parsed || request_read(parsed->fields, TO_SCHEDULER, &parsed->request, &message->memory, &err) < 0)
        return NULL;

    struct request *request = &parsed->request;
    if (!request->user || (!request->id && operation_is_job(request->op)) ||
        message->part_count != PART_FIRST_FILE + request->files.count)
        return NULL;
    request->code = message->parts[PART_CODE];
    request->stdin = message->parts[PART_STDIN];
    request->meta = message->parts[PART_META];
    request->contents = message->parts + PART_FIRST_FILE;
    return parsed;
}

void window_add(struct window *window, int64_t size)
{
    window->count++;
    window->size += size;
}

void window_remove(struct window *window, int64_t size)
{
    window->count--;
    window->size -= size;
}
