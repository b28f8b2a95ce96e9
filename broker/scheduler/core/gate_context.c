#include "broker/scheduler/core/gate_context.h"

#include "protocol/analyzer_messages.h"

bool gate_context_has_room(const struct gate_context *context, struct bytes change, bool replaces)
{
    return (replaces ? 0 : context->changes.length) + change.length <= MAX_CONTEXT_CHANGES_SIZE;
}

void gate_context_add(struct gate_context *context, struct bytes change, bool replaces)
{
    if (change.length == 0)
        return;
    if (replaces) {
        buffer_release(&context->changes);
        gate_context_mark_lost(context);
    }
    buffer_append(&context->changes, change.data, change.length);
    context->version++;
}

void gate_context_release(struct gate_context *context)
{
    buffer_release(&context->changes);
    *context = (struct gate_context){0};
}

struct bytes gate_context_unsent(const struct gate_context *context)
{
    struct bytes all = buffer_bytes(&context->changes);

    return (struct bytes){all.data + context->sent_length, all.length - context->sent_length};
}

void gate_context_mark_sent(struct gate_context *context)
{
    context->sent_version = context->version;
    context->sent_length = context->changes.length;
}

void gate_context_mark_lost(struct gate_context *context)
{
    context->sent_version = 0;
    context->sent_length = 0;
}
