#include "audit/health.h"

#include <stdlib.h>
#include <string.h>

#include "audit/store/wal.h"
#include "common/log.h"

enum {
    REFUSING_PROBE_US = 250 * US_PER_MS,
    HEALTHY_PROBE_US = 2 * US_PER_SECOND
};

struct health {
    struct role *role;
    struct audit_log *log;
    loop_callback *on_probe;
    void *context;
    struct timer *probe;
    char *refusal;
    bool reported;
};

/* A server that is gone or read-only refuses this, and one that is not has nothing to write. */
static int try_empty_write(struct chain *chain, struct error *err)
{
    struct database *db = chain->db;

    if (chain_begin(chain, err) < 0 ||
        database_execute_now(db, "DELETE FROM unfinished WHERE ticket = ''", NO_PARAMETERS, err) < 0) {
        chain_rollback(chain);
        return -1;
    }
    db->driver->rollback(db);
    return 0;
}

static int try_commit(struct chain *chain, struct error *err)
{
    struct database *db = chain->db;
    struct parameters ticket = PARAMETERS(SQL_STRING(chain->writer));

    if (chain_begin(chain, err) < 0 ||
        database_execute(db, "INSERT INTO unfinished VALUES ('probe ' || $1, 0, '')", ticket, err) < 0 ||
        database_execute(db, "DELETE FROM unfinished WHERE ticket = 'probe ' || $1", ticket, err) < 0 ||
        chain_commit(chain, err) < 0) {
        chain_rollback(chain);
        return -1;
    }
    return 0;
}

static int check_store(const struct health *health, struct error *err)
{
    struct chain *chain = &health->log->chain;

    if (wal_check_room(chain->db->wal, err) < 0)
        return -1;
    if (!health->refusal && (chain->db->wal || try_empty_write(chain, err) == 0))
        return 0;
    /* Also a second try, for a connection that broke while it was idle. */
    return try_commit(chain, err);
}

static void on_timer(void *context)
{
    struct health *health = context;
    struct error err;

    /* While a result waits to be stored, the tries at that are the probe. */
    if (health->log->failed_endings == 0) {
        bool failed = check_store(health, &err) < 0;

        if (failed && health->log->chain.db->locked_out) {
            role_fail(health->role, &err);
            return;
        }
        health_set(health, failed ? err.message : NULL);
    }
    timer_start(health->probe, health->refusal ? REFUSING_PROBE_US : HEALTHY_PROBE_US);
    health->on_probe(health->context);
}

struct health *health_new(struct role *role, struct audit_log *log, loop_callback *on_probe, void *context)
{
    struct health *health = xmalloc(sizeof(*health));

    *health = (struct health){role, log, on_probe, context, .reported = true};
    health->probe = timer_new(role_loop(role), on_timer, health);
    timer_start(health->probe, 0);
    return health;
}

void health_set(struct health *health, const char *refusal)
{
    if (refusal && health->refusal ? strcmp(refusal, health->refusal) == 0 : refusal == health->refusal)
        return;
    /* Only these changes, since a full disk refuses thousands of jobs a second. */
    if (!refusal) {
        log_info("recording jobs again");
    } else if (!health->refusal) {
        log_error("cannot record new jobs: %s", refusal);
        timer_start(health->probe, REFUSING_PROBE_US);
    }
    free(health->refusal);
    health->refusal = refusal ? xstrdup(refusal) : NULL;
    health->reported = false;
}

void health_report(struct health *health, struct link *link)
{
    if (!health->reported)
        link_send(link, HEADER(health_message, health->refusal), NULL, 0);
    health->reported = true;
}

void health_repeat(struct health *health)
{
    health->reported = false;
}

void health_delete(struct health *health)
{
    timer_free(health->probe);
    free(health->refusal);
    free(health);
}
