#include "common/clock.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "common/base.h"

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

int64_t clock_thread_cpu_us(void)
{
    return read_us(CLOCK_THREAD_CPUTIME_ID);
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

/* Returns what follows the time of day, or NULL. */
static const char *parse_clock(const char *text, struct tm *parts, int64_t *fraction_us)
{
    const char *rest = strptime(text, "%H:%M", parts);

    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", parts);
    if (rest && *rest == '.')
        for (int64_t weight = US_PER_SECOND / DECIMAL; isdigit((unsigned char)*++rest); weight /= DECIMAL)
            *fraction_us += (*rest - '0') * weight;
    return rest && *rest ? strptime(rest, "%z", parts) : rest;
}

bool clock_parse_date(const char *text, int64_t *time_us)
{
    struct tm parts = {0};
    int64_t fraction_us = 0;
    const char *rest =
        strspn(text, "0123456789") == strlen("YYYY") ? strptime(text, "%Y-%m-%d", &parts) : NULL;

    if (rest && (*rest == 'T' || *rest == ' '))
        rest = parse_clock(rest + 1, &parts, &fraction_us);
    if (!rest || *rest)
        return false;

    int64_t offset = parts.tm_gmtoff;
    int day = parts.tm_mday;
    *time_us = (timegm(&parts) - offset) * US_PER_SECOND + fraction_us;
    return parts.tm_mday == day; /* timegm turns 30 February into March */
}
