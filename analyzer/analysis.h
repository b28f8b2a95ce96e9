/* From one request of the scheduler's to the reply. It touches only its own members, so any thread may do it.
 */
#pragma once

#include "analyzer/context_cache.h"
#include "analyzer/gate.h"
#include "protocol/analyzer_messages.h"

/* The caller sets the first four members, and owns them all. */
struct analysis {
    struct message *message;
    const struct analyze_message *asked; /* from that; its parts have been counted */
    struct kept_context *context;        /* NULL outside a session */
    atomic_bool is_cancelled;            /* another thread may set this, and must then ignore the reply */

    int64_t cpu_us;
    json_t *reply;
    struct message *reply_parts; /* may be NULL */
};

/* Whether it is small enough to try without a thread. */
bool analysis_looks_brief(const struct analysis *analysis);
/* With `briefly` it may give up, after about a millisecond, and leave no reply. It can then be run again. */
void analysis_run(struct analysis *analysis, struct gate *gate, bool briefly);
void analysis_refuse(struct analysis *analysis, const char *why);
