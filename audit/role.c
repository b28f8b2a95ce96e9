#include "audit/role.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "audit/chain/retention.h"
#include "audit/chain/signer.h"
#include "audit/lockdown.h"
#include "audit/sink.h"
#include "audit/store/instances.h"
#include "common/clock.h"
#include "common/log.h"

#define US_PER_DAY (24.0 * 60 * 60 * US_PER_SECOND)

enum {
    TICK_US = 250 * US_PER_MS,
    /* Between the steps of one pass, so that most of the time goes to jobs. */
    RETENTION_PAUSE_US = 5 * US_PER_MS,
    RETENTION_POSTPONED_US = 50 * US_PER_MS,
    RETENTION_INTERVAL_US = 600 * US_PER_SECOND
};

/* Opened before the process is confined, so a reload cannot change them. */
static const char *const fixed_settings[] = {"postgres", "writer", "heads_file"};

struct audit {
    json_t *settings; /* the config's `audit` section */
    struct store store;
    struct ledger ledger;
    struct signer signer;
    struct retention_pass pass;
    struct sink *sink;
    struct event *tick;
    struct event *retention;
};

/* NULL when it is not set. */
static const char *setting(const json_t *settings, const char *name)
{
    return json_string_value(json_object_get(settings, name));
}

static void schedule(struct event *timer, int64_t delay_us)
{
    struct timeval delay = clock_timeval(delay_us);

    event_add(timer, &delay);
}

static bool tidy(struct database *db)
{
    return db->driver->tidy && db->driver->tidy(db);
}

/* Ticks only while something is left to do, so an idle service sleeps. */
static void on_tick(evutil_socket_t fd, short events, void *context)
{
    struct audit *audit = context;
    double interval_us = json_get_number(audit->settings, "head_interval") * US_PER_SECOND;
    bool unsigned_left = signer_update(&audit->signer, &audit->ledger.chain.committed, (int64_t)interval_us);

    (void)fd;
    (void)events;
    if (tidy(audit->store.db) || unsigned_left)
        schedule(audit->tick, TICK_US);
}

static void after_work(void *context)
{
    struct audit *audit = context;

    tidy(audit->store.db);
    if (!evtimer_pending(audit->tick, NULL))
        schedule(audit->tick, TICK_US);
}

static void on_retention(evutil_socket_t fd, short events, void *context)
{
    struct audit *audit = context;
    int64_t kept_us = (int64_t)(json_get_number(audit->settings, "retention_days") * US_PER_DAY);
    struct database *db = audit->store.db;
    struct error err;

    (void)fd;
    (void)events;
    if (kept_us <= 0)
        return;
    if (db->driver->is_behind && db->driver->is_behind(db)) {
        after_work(audit);
        schedule(audit->retention, RETENTION_POSTPONED_US);
        return;
    }

    int64_t pause_us = MAX(TICK_US, MIN(kept_us, RETENTION_INTERVAL_US));
    int removed = retention_step(&audit->ledger.chain, &audit->pass, clock_wall_us() - kept_us, &err);
    if (removed < 0)
        log_warning("retention: %s", err.message);
    after_work(audit);
    schedule(audit->retention, removed > 0 ? RETENTION_PAUSE_US : pause_us);
}

static void stop(void *context)
{
    struct audit *audit = context;

    if (audit->sink) {
        sink_delete(audit->sink);
        signer_update(&audit->signer, &audit->ledger.chain.committed, 0);
        event_free(audit->tick);
        event_free(audit->retention);
    }
    signer_close(&audit->signer);
    store_close(&audit->store);
    json_decref(audit->ledger.dead_instances);
    free(audit->ledger.instance);
    json_decref(audit->settings);
    free(audit);
}

static int open_log(struct audit *audit, const json_t *settings, struct error *err)
{
    const char *state = json_get_string(settings, "state");
    struct store *store = &audit->store;
    struct tip last;

    if (store_open_writer(store, state, setting(audit->settings, "postgres"),
                          setting(audit->settings, "writer"), err) < 0 ||
        signer_open(&audit->signer, store, setting(audit->settings, "heads_file"), &last, err) < 0)
        return -1;
    audit->ledger = (struct ledger){
        .chain = {.db = store->db, .writer = store->writer, .committed = last},
        .request_key = store->keys.request_key,
        .instance = xstrdup(json_get_string(settings, "instance")),
        .dead_instances = instances_find_dead(store->db, json_get_string(settings, "scratch"), err),
    };
    return audit->ledger.dead_instances ? lockdown_apply(store, err) : -1;
}

static void *start(struct role *role, json_t *settings, struct error *err)
{
    struct audit *audit = xcalloc(1, sizeof(*audit));

    signal(SIGXFSZ, SIG_IGN); /* a limit on file size then fails a write, like a full disk */
    audit->settings = json_incref(json_object_get(settings, "audit"));
    audit->signer.heads_fd = -1;
    if (open_log(audit, settings, err) < 0) {
        stop(audit);
        return NULL;
    }
    audit->sink = sink_new(role_loop(role), &audit->ledger, after_work, audit);
    audit->tick = evtimer_new(role_loop(role), on_tick, audit);
    audit->retention = evtimer_new(role_loop(role), on_retention, audit);
    schedule(audit->retention, 0);
    role_ready(role);
    return audit;
}

static int reload(void *context, json_t *settings, struct error *err)
{
    struct audit *audit = context;
    json_t *section = json_object_get(settings, "audit");

    for (size_t i = 0; i < COUNT_OF(fixed_settings); i++)
        if (strcmp(json_get_string(section, fixed_settings[i]),
                   json_get_string(audit->settings, fixed_settings[i])) != 0)
            return error_set(err, "a change to audit.%s needs a restart", fixed_settings[i]);
    json_decref(audit->settings);
    audit->settings = json_incref(section);
    schedule(audit->retention, 0);
    return 0;
}

static void attach(void *context, const char *peer, int fd)
{
    (void)peer; /* there is only the scheduler */
    sink_attach(((struct audit *)context)->sink, fd);
}

const struct role_type audit_role = {
    .name = "audit",
    .start = start,
    .reload = reload,
    .attach = attach,
    .stop = stop,
};
