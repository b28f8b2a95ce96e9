/* The scheduler's side of a session's context, which protocol/analyzer_messages.h describes. */
#pragma once

#include "common/buffer.h"

/* Start one as {0}. */
struct gate_context {
    struct buffer changes;
    int64_t version;
    /* What the analyzer is believed to have. */
    int64_t sent_version;
    size_t sent_length;
};

bool gate_context_has_room(const struct gate_context *context, struct bytes change, bool replaces);
void gate_context_add(struct gate_context *context, struct bytes change, bool replaces);
void gate_context_release(struct gate_context *context);

/* The changes since `sent_version`. */
struct bytes gate_context_unsent(const struct gate_context *context);
void gate_context_mark_sent(struct gate_context *context);
void gate_context_mark_lost(struct gate_context *context);
