#include "broker/scheduler/scheduler.h"

#include "protocol/executor_messages.h"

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

void scheduler_send_to_worker(struct scheduler *scheduler, const struct worker *worker, json_t *header,
                              const struct bytes *parts, size_t part_count)
{
    if (worker->number)
        link_send(scheduler->gateway, header_for_worker(header, worker->number), parts, part_count);
    else
        link_send(scheduler->executor, header, parts, part_count);
}
