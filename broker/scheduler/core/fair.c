#include "broker/scheduler/core/fair.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/table.h"

enum {
    /* An idle user is remembered while its last job still counts against it, but only this many a tenant. */
    MAX_IDLE_FLOWS = 1024,
    /* By how much service time a yielding tenant lets another go before its turn: a few short jobs. */
    YIELDED_US = 20 * US_PER_MS
};

/* Those who compete: all tenants, or one tenant's users. */
struct level {
    double clock; /* the service that one who was always active would be owed by now */
    double latest_due;
    size_t active;
};

/* One competitor. */
struct share {
    size_t waiting;
    size_t serving;
    double due; /* on the level's clock */
    uint64_t turn;
};

/* One user's items in one lane. */
struct fair_flow {
    struct share share;
    struct lane *lane;
    char *user;
    TAILQ_HEAD(, fair_item) items;
    size_t heap_index;
    TAILQ_ENTRY(fair_flow) idle;
};

struct lane {
    LIST_ENTRY(lane) next;
    struct group *group;
    char *name;
    struct table flows;
    size_t flow_count;
    struct fair_flow **heap; /* those with waiting items; it has room for all */
    size_t heap_count;
    size_t heap_capacity;
};

/* One tenant. */
struct group {
    LIST_ENTRY(group) next;
    struct share share;
    char *name;
    struct level users;
    LIST_HEAD(, lane) lanes;
    TAILQ_HEAD(, fair_flow) idle;
    size_t idle_count;
};

struct fair_queue {
    struct level tenants;
    LIST_HEAD(, group) groups;
    uint64_t last_turn;
    size_t flow_count;
};

static bool precedes(const struct share *a, const struct share *b)
{
    if (a->serving != b->serving)
        return a->serving < b->serving;
    return a->due != b->due ? a->due < b->due : a->turn < b->turn;
}

static bool is_active(const struct share *share)
{
    return share->waiting + share->serving > 0;
}

static void share_add(struct fair_queue *queue, struct level *level, struct share *share)
{
    if (!is_active(share)) {
        level->active++;
        share->due = fmax(share->due, level->clock);
        share->turn = ++queue->last_turn;
    }
    share->waiting++;
}

static void share_serve(struct fair_queue *queue, struct share *share)
{
    share->waiting--;
    share->serving++;
    share->turn = ++queue->last_turn;
}

static void share_remove(struct level *level, struct share *share, bool served, double cost)
{
    if (served) {
        share->serving--;
        share->due = level->clock + cost;
        level->latest_due = fmax(level->latest_due, share->due);
        level->clock += cost / (double)level->active;
    } else {
        share->waiting--;
    }
    /* What was used while nobody else wanted it is not held against anyone. */
    if (!is_active(share) && --level->active == 0)
        level->clock = fmax(level->clock, level->latest_due);
}

static void heap_place(struct lane *lane, struct fair_flow *flow, size_t index)
{
    lane->heap[index] = flow;
    flow->heap_index = index;
}

/* Moves the flow from `index`, which is vacant or its own, to where it belongs. */
static void heap_settle(struct lane *lane, struct fair_flow *flow, size_t index)
{
    for (; index > 0 && precedes(&flow->share, &lane->heap[(index - 1) / 2]->share); index = (index - 1) / 2)
        heap_place(lane, lane->heap[(index - 1) / 2], index);
    for (size_t child; (child = 2 * index + 1) < lane->heap_count; index = child) {
        child += child + 1 < lane->heap_count &&
                 precedes(&lane->heap[child + 1]->share, &lane->heap[child]->share);
        if (!precedes(&lane->heap[child]->share, &flow->share))
            break;
        heap_place(lane, lane->heap[child], index);
    }
    heap_place(lane, flow, index);
}

/* For a flow that is in the heap and whose share has changed. */
static void heap_update(struct fair_flow *flow)
{
    struct lane *lane = flow->lane;
    struct fair_flow *moved = flow->share.waiting > 0 ? flow : lane->heap[--lane->heap_count];

    if (flow->heap_index < lane->heap_count)
        heap_settle(lane, moved, flow->heap_index);
}

static struct group *group_named(struct fair_queue *queue, const char *name)
{
    struct group *group;

    LIST_FOREACH (group, &queue->groups, next)
        if (strcmp(group->name, name) == 0)
            return group;
    group = xcalloc(1, sizeof(*group));
    group->name = xstrdup(name);
    TAILQ_INIT(&group->idle);
    LIST_INSERT_HEAD(&queue->groups, group, next);
    return group;
}

static struct lane *lane_named(struct group *group, const char *name)
{
    struct lane *lane;

    LIST_FOREACH (lane, &group->lanes, next)
        if (strcmp(lane->name, name) == 0)
            return lane;
    lane = xmalloc(sizeof(*lane));
    *lane = (struct lane){.group = group, .name = xstrdup(name)};
    LIST_INSERT_HEAD(&group->lanes, lane, next);
    return lane;
}

static struct fair_flow *flow_new(struct fair_queue *queue, struct lane *lane, const char *user)
{
    struct fair_flow *flow = xmalloc(sizeof(*flow));

    *flow = (struct fair_flow){.lane = lane, .user = xstrdup(user)};
    TAILQ_INIT(&flow->items);
    table_put(&lane->flows, bytes_of(user), flow);
    queue->flow_count++;
    if (++lane->flow_count > lane->heap_capacity) {
        lane->heap_capacity = 2 * lane->flow_count;
        lane->heap = xreallocarray(lane->heap, lane->heap_capacity, sizeof(struct fair_flow *));
    }
    return flow;
}

static void leave_idle(struct group *group, struct fair_flow *flow)
{
    TAILQ_REMOVE(&group->idle, flow, idle);
    group->idle_count--;
}

static void forget_oldest(struct fair_queue *queue, struct group *group)
{
    struct fair_flow *flow = TAILQ_FIRST(&group->idle);
    struct lane *lane = flow->lane;

    leave_idle(group, flow);
    table_remove(&lane->flows, bytes_of(flow->user));
    free(flow->user);
    free(flow);
    queue->flow_count--;
    if (--lane->flow_count > 0)
        return;
    LIST_REMOVE(lane, next);
    free(lane->heap);
    free(lane->name);
    free(lane);
}

struct fair_queue *fair_new(void)
{
    return xcalloc(1, sizeof(struct fair_queue));
}

void fair_delete(struct fair_queue *queue)
{
    for (struct group *group; (group = LIST_FIRST(&queue->groups));) {
        while (group->idle_count > 0)
            forget_oldest(queue, group);
        LIST_REMOVE(group, next);
        free(group->name);
        free(group);
    }
    free(queue);
}

void fair_push(struct fair_queue *queue, struct fair_item *item, const char *tenant, const char *lane_name,
               const char *user)
{
    struct group *group = group_named(queue, tenant);
    struct lane *lane = lane_named(group, lane_name);
    struct fair_flow *flow = table_get(&lane->flows, bytes_of(user));

    if (!flow)
        flow = flow_new(queue, lane, user);
    else if (!is_active(&flow->share))
        leave_idle(group, flow);
    share_add(queue, &queue->tenants, &group->share);
    share_add(queue, &group->users, &flow->share);
    if (flow->share.waiting == 1)
        heap_settle(lane, flow, lane->heap_count++);
    item->flow = flow;
    item->in_service = false;
    TAILQ_INSERT_TAIL(&flow->items, item, next);
}

static const struct share *tenant_share(const struct fair_flow *flow)
{
    return &flow->lane->group->share;
}

static struct fair_flow *best_flow(const struct group *group, enum fair_access wanted, fair_filter *filter,
                                   void *context)
{
    struct fair_flow *best = NULL;
    struct lane *lane;

    LIST_FOREACH (lane, &group->lanes, next)
        if (lane->heap_count > 0 && (!best || precedes(&lane->heap[0]->share, &best->share)) &&
            filter(context, group->name, lane->name) == wanted)
            best = lane->heap[0];
    return best;
}

/* Of the tenants that precede `rival`, if there is one. */
static struct fair_flow *first_flow(const struct fair_queue *queue, const struct share *rival,
                                    enum fair_access wanted, fair_filter *filter, void *context)
{
    struct fair_flow *best = NULL;
    struct group *group;

    LIST_FOREACH (group, &queue->groups, next) {
        if (group->share.waiting == 0 || (rival && !precedes(&group->share, rival)))
            continue;

        struct fair_flow *flow = best_flow(group, wanted, filter, context);
        if (flow) {
            best = flow;
            rival = tenant_share(flow);
        }
    }
    return best;
}

void *fair_pop(struct fair_queue *queue, fair_filter *filter, void *context)
{
    struct fair_flow *best = first_flow(queue, NULL, FAIR_OPEN, filter, context);

    if (!best)
        return NULL;

    struct share favoured = *tenant_share(best);
    /* Only one that owes nothing, or it could be favoured again in every round. */
    if (favoured.due <= queue->tenants.clock)
        favoured.due -= YIELDED_US;
    struct fair_flow *overtaken = first_flow(queue, &favoured, FAIR_YIELDING, filter, context);
    best = overtaken ? overtaken : best;

    struct fair_item *item = TAILQ_FIRST(&best->items);
    TAILQ_REMOVE(&best->items, item, next);
    item->in_service = true;
    share_serve(queue, &best->lane->group->share);
    share_serve(queue, &best->share);
    heap_update(best);
    return item->owner;
}

void fair_release(struct fair_queue *queue, struct fair_item *item, int64_t cost_us)
{
    struct fair_flow *flow = item->flow;

    if (!flow)
        return;

    struct group *group = flow->lane->group;
    bool in_heap = flow->share.waiting > 0;
    double cost = fmax(1, (double)cost_us);

    if (!item->in_service)
        TAILQ_REMOVE(&flow->items, item, next);
    item->flow = NULL;
    share_remove(&queue->tenants, &group->share, item->in_service, cost);
    share_remove(&group->users, &flow->share, item->in_service, cost);
    if (in_heap)
        heap_update(flow);
    if (!is_active(&flow->share)) {
        TAILQ_INSERT_TAIL(&group->idle, flow, idle);
        group->idle_count++;
    }
    while (group->idle_count > MAX_IDLE_FLOWS ||
           (group->idle_count > 0 && TAILQ_FIRST(&group->idle)->share.due <= group->users.clock))
        forget_oldest(queue, group);
}

size_t fair_flow_count(const struct fair_queue *queue)
{
    return queue->flow_count;
}
