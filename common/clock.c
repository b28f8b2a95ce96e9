#include "common/clock.h"

#include <time.h>

enum {
    NS_PER_US = 1000
};

static int64_t read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * US_PER_SECOND + now.tv_nsec / NS_PER_US;
}

int64_t clock_monotonic_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t clock_wall_us(void)
{
    return read_us(CLOCK_REALTIME);
}

int64_t seconds_to_us(double seconds)
{
    return (int64_t)(seconds * US_PER_SECOND);
}

struct timeval clock_timeval(int64_t span_us)
{
    if (span_us < 0)
        span_us = 0;
    return (struct timeval){span_us / US_PER_SECOND, span_us % US_PER_SECOND};
}
