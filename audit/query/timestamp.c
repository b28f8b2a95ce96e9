#include "audit/query/timestamp.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "common/clock.h"

#define DIGITS "0123456789"

static const struct {
    const char *suffix;
    int seconds;
} units[] = {{"s", 1},
             {"m", SECONDS_PER_MINUTE},
             {"h", SECONDS_PER_HOUR},
             {"d", SECONDS_PER_DAY},
             {"w", 7 * SECONDS_PER_DAY}};

struct timestamp timestamp_format(int64_t time_us, const char *format)
{
    time_t seconds = time_us / US_PER_SECOND;
    struct timestamp timestamp = {"?"};
    struct tm parts;

    if (gmtime_r(&seconds, &parts))
        strftime(timestamp.text, sizeof(timestamp.text), format, &parts);
    return timestamp;
}

struct timestamp timestamp_seconds(int64_t time_us)
{
    return timestamp_format(time_us, "%FT%TZ");
}

struct timestamp timestamp_exact(int64_t time_us)
{
    struct timestamp timestamp = timestamp_format(time_us, "%FT%T");
    size_t length = strlen(timestamp.text);

    snprintf(timestamp.text + length, sizeof(timestamp.text) - length, ".%06dZ",
             abs((int)(time_us % US_PER_SECOND)));
    return timestamp;
}

static bool parse_span(const char *text, int64_t now_us, int64_t *time_us)
{
    size_t length = strspn(text, DIGITS ".");
    char *end;
    double count = strtod(text, &end);

    for (size_t i = 0; i < COUNT_OF(units) && length > 0 && end == text + length; i++) {
        if (strcmp(end, units[i].suffix) == 0) {
            *time_us = now_us - (int64_t)MIN(count * units[i].seconds * US_PER_SECOND, (double)now_us);
            return true;
        }
    }
    return false;
}

int timestamp_parse(const char *text, int64_t now_us, int64_t *time_us, struct error *err)
{
    if (!parse_span(text, now_us, time_us) && !clock_parse_date(text, time_us))
        return error_set(err,
                         "\"%s\" is not a time (write 2026-03-01, 2026-03-01T14:30Z, or 90s, 15m, 2h, 7d for "
                         "that long ago)",
                         text);
    *time_us = MAX(*time_us, 1);
    return 0;
}
