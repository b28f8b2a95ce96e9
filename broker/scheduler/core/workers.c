#include "broker/scheduler/core/workers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* A lane is a profile's name, or starts with one of these. */
#define CURRENT_LANE '!'     /* and the profile's name */
#define WORKER_LANE '#'      /* and the number of the session's worker */
#define SHARED_SLOT_LANE '+' /* likewise */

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

bool worker_can_do(const struct worker *worker, const struct request *request)
{
    if (worker->revision < REVISION_CONTEXTS &&
        (request->context || request->exclude.count > 0 || (request->op == OP_START && request->eof)))
        return false;
    return worker->is_current || (request->op <= OP_REMOVE && !request->after && request->limit == 0);
}

bool workers_must_be_current(const struct request *request)
{
    return json_is_false(request->network) || request->run_as != RUN_AS_BLOCK;
}

/* However high the limits are, the slots of a host with half of its memory free can all be used. */
int64_t worker_reservation_mib(const struct worker *worker, int64_t limit_mib)
{
    return MIN(limit_mib, worker->memory_report.total_mib / (2 * MAX(worker->slots, 1)));
}

bool worker_has_memory(const struct worker *worker, int64_t needed_mib)
{
    return worker->memory_report.total_mib == 0 || worker->memory_report.available_mib >= needed_mib;
}

static bool has_room(const struct worker *worker, const struct demand *demand)
{
    int64_t kept_for_rivals =
        demand->has_rivals ? MIN(worker->slots, worker->max_running - worker->slots) : 0;
    bool may_share_slot = demand->shares_slot || (demand->has_rivals && !demand->tenant_works);

    if (worker->running >= worker->max_running || (worker->busy >= worker->slots && !may_share_slot))
        return false;
    return !demand->tenant_runs ||
           (worker->running < worker->max_running - MAX(kept_for_rivals, 0) &&
            worker_has_memory(worker, worker->reserved_mib +
                                          MAX(worker_reservation_mib(worker, demand->memory_mib), 1)));
}

/* One that has the memory and a slot, before one that would only make an exception. Then the less loaded. */
static bool suits_better(const struct worker *a, const struct worker *b, const struct demand *demand)
{
    const struct demand plain = {.memory_mib = demand->memory_mib, .tenant_runs = true};

    if (has_room(a, &plain) != has_room(b, &plain))
        return has_room(a, &plain);
    if (demand->for_session)
        return a->sessions * b->slots < b->sessions * a->slots;
    return a->running * b->slots < b->running * a->slots;
}

struct worker *workers_choose(const struct worker_list *workers, const struct demand *demand)
{
    struct worker *best = NULL;
    struct worker *worker;

    TAILQ_FOREACH (worker, workers, next) {
        if (worker->leaving || !has_room(worker, demand) ||
            (demand->needs_current && worker->revision < REVISION_CONTEXTS) ||
            (worker->number != 0 && !texts_contain(worker->profiles, demand->profile)))
            continue;
        if (!best || suits_better(worker, best, demand))
            best = worker;
    }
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

int64_t workers_count_max_running(const struct worker_list *workers)
{
    const struct worker *worker;
    int64_t count = 0;

    TAILQ_FOREACH (worker, workers, next)
        count += worker->max_running;
    return count;
}

int64_t workers_count_free_slots(const struct worker_list *workers)
{
    const struct worker *worker;
    int64_t count = 0;

    TAILQ_FOREACH (worker, workers, next)
        count += worker->leaving
                     ? 0
                     : MAX(MIN(worker->slots - worker->busy, worker->max_running - worker->running), 0);
    return count;
}

char *workers_lane_of_profile(const char *profile, bool needs_current)
{
    return needs_current ? xasprintf("%c%s", CURRENT_LANE, profile) : xstrdup(profile);
}

char *workers_lane_of_worker(const struct worker *worker, bool shares_slot)
{
    return xasprintf("%c%" PRId64, shares_slot ? SHARED_SLOT_LANE : WORKER_LANE, worker->number);
}

const char *workers_profile_of_lane(const char *lane)
{
    return lane + (lane[0] == CURRENT_LANE);
}

struct worker *workers_find_for_lane(const struct worker_list *workers, const char *lane,
                                     const struct demand *demand)
{
    struct demand in_lane = *demand;

    in_lane.needs_current = lane[0] == CURRENT_LANE;
    in_lane.shares_slot = lane[0] == SHARED_SLOT_LANE;
    if (lane[0] != WORKER_LANE && lane[0] != SHARED_SLOT_LANE)
        return workers_choose(workers, &in_lane);

    struct worker *worker = workers_find(workers, strtoll(lane + 1, NULL, DECIMAL));
    return worker && has_room(worker, &in_lane) ? worker : NULL;
}
