#include "broker/scheduler/core/workers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* A lane is a profile's name or, for a job in a session, this and its worker's number. */
#define WORKER_LANE '#'

struct worker *worker_new(struct worker_list *workers, int64_t number, const char *name)
{
    struct worker *worker = xmalloc(sizeof(*worker));

    *worker = (struct worker){.number = number, .name = xstrdup(name)};
    TAILQ_INSERT_TAIL(workers, worker, next);
    return worker;
}

void worker_delete(struct worker_list *workers, struct worker *worker)
{
    TAILQ_REMOVE(workers, worker, next);
    table_clear(&worker->jobs);
    arena_release(&worker->memory);
    free(worker->name);
    free(worker);
}

struct worker *workers_find(const struct worker_list *workers, int64_t number)
{
    struct worker *worker;

    TAILQ_FOREACH (worker, workers, next)
        if (worker->number == number)
            break;
    return worker;
}

static bool is_less_loaded(const struct worker *a, const struct worker *b, bool by_sessions)
{
    return by_sessions ? a->sessions * b->slots < b->sessions * a->slots
                       : a->busy * b->slots < b->busy * a->slots;
}

struct worker *workers_choose(const struct worker_list *workers, const char *profile, bool for_session)
{
    struct worker *best = NULL;
    struct worker *worker;

    TAILQ_FOREACH (worker, workers, next)
        if (worker->busy < worker->slots && !worker->leaving &&
            (worker->number == 0 || texts_contain(worker->profiles, profile)) &&
            (!best || is_less_loaded(worker, best, for_session)))
            best = worker;
    return best;
}

int64_t workers_count_slots(const struct worker_list *workers)
{
    const struct worker *worker;
    int64_t count = 0;

    TAILQ_FOREACH (worker, workers, next)
        count += worker->slots;
    return count;
}

int64_t workers_count_free_slots(const struct worker_list *workers)
{
    const struct worker *worker;
    int64_t count = 0;

    TAILQ_FOREACH (worker, workers, next)
        count += worker->leaving ? 0 : MAX(worker->slots - worker->busy, 0);
    return count;
}

char *workers_lane(const struct worker *worker, const char *profile)
{
    return worker ? xasprintf("%c%" PRId64, WORKER_LANE, worker->number) : xstrdup(profile);
}

struct worker *workers_find_for_lane(const struct worker_list *workers, const char *lane)
{
    return lane[0] == WORKER_LANE ? workers_find(workers, strtoll(lane + 1, NULL, DECIMAL))
                                  : workers_choose(workers, lane, false);
}
