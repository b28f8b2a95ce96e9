#include "broker/scheduler/scheduler.h"

#include "protocol/executor_messages.h"

enum {
    /* Even to escape as JSON, this takes about a millisecond. */
    MAX_INLINE_SIZE = 32 * 1024
};

struct scheduler *scheduler_of(const struct tenant *tenant)
{
    return (struct scheduler *)tenant->core;
}

void scheduler_wake(struct scheduler *scheduler)
{
    timer_fire_soon(scheduler->wake);
}

void scheduler_wake_at(struct scheduler *scheduler, int64_t at_us)
{
    if (scheduler->alarm_at_us && scheduler->alarm_at_us <= at_us)
        return;
    scheduler->alarm_at_us = at_us;
    timer_start(scheduler->alarm, at_us - clock_monotonic_us());
}

void scheduler_do(const struct tenant *tenant, struct background **handle, size_t size, loop_callback *work,
                  loop_callback *on_done, void *context)
{
    if (size > MAX_INLINE_SIZE) {
        *handle = background_start(scheduler_of(tenant)->loop, work, on_done, context);
        return;
    }
    work(context);
    on_done(context);
}

void scheduler_send_to_worker(const struct tenant *tenant, const struct worker *worker, json_t *header,
                              const struct bytes *parts, size_t part_count, struct message *owner)
{
    struct scheduler *scheduler = scheduler_of(tenant);

    link_send_in_lane(worker->number ? scheduler->gateway : scheduler->executor, tenant->name,
                      worker->number ? header_for_worker(header, worker->number) : header, parts, part_count,
                      owner);
}

void scheduler_send_to_frontend(const struct tenant *tenant, enum frontend_kind kind, json_t *header,
                                const struct bytes *parts, size_t part_count, struct message *owner)
{
    link_send_in_lane(scheduler_of(tenant)->frontends[kind].link, tenant->name, header, parts, part_count,
                      owner);
}

size_t scheduler_count_unsent(const struct tenant *tenant)
{
    size_t size = 0;

    for (size_t kind = 0; kind < FRONTEND_COUNT; kind++)
        size += link_lane_backlog(scheduler_of(tenant)->frontends[kind].link, tenant->name);
    return size;
}
