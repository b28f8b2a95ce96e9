#include "replay/trial/attempt.h"

#include "common/clock.h"

int attempt_start(struct attempt *attempt, struct error *err)
{
    attempt->driver = attempt->fixture->way == WAY_CONTROL ? &control_driver : &job_driver;
    attempt->returned.cap = MAX_RETURNED_SIZE;
    attempt->started_us = clock_monotonic_us();
    return attempt->driver->start(attempt, err);
}

void attempt_release(struct attempt *attempt)
{
    if (attempt->state)
        attempt->driver->stop(attempt);
    attempt->state = NULL;
    json_release(&attempt->result);
    json_release(&attempt->reported);
    buffer_release(&attempt->returned);
}
