/* What a service says of itself, in service.json and through its monitor. It holds no secret. */
#pragma once

#include "config/settings.h"
#include "protocol/status.h"
#include "service/instance.h"

struct role_status {
    const char *name;
    int64_t pid;
    bool ready;
    int64_t restarts;
};

struct description {
    struct settings settings; /* first, so that rows for its members apply; only those are shown */
    const char *version;
    int64_t pid;
    const char *server_public_key; /* or NULL */

    /* Not in service.json. */
    const char *phase;
    struct optional_integer started; /* in seconds since the epoch */
    struct optional_integer reloads;
    struct optional_integer failed_reloads;
    struct LIST_OF(struct role_status) roles;
};

/* From the supervisor to the monitor, whenever something has changed. */
struct monitor_update {
    const struct description *service;
};
extern const struct message_type monitor_update;

/* What the monitor answers to GET /status. Each is NULL while its source is away. */
struct monitor_answer {
    const struct description *service;
    const struct stats_message *stats;
};
extern const struct field monitor_answer_fields[];
/* Whether the service takes jobs, can record them, and has all its roles. */
bool monitor_answer_is_ready(const struct monitor_answer *answer);

/* Of this process. It borrows from `settings`. */
struct description description_of(const struct settings *settings);
/* Writes service.json, if `instance` is the service. A failure is logged. */
void description_publish(const struct instance *instance, const struct settings *settings);
/* What the service in `state` has published of its settings; NULL if none is up there. */
struct settings *description_find(const char *state);
