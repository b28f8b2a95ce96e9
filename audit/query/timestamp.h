/* Times as people read and write them. Without a zone they are UTC. */
#pragma once

#include "common/error.h"

enum {
    SECONDS_PER_MINUTE = 60,
    SECONDS_PER_HOUR = 60 * SECONDS_PER_MINUTE,
    SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR
};

struct timestamp {
    char text[sizeof("-292277-01-01T00:00:00.000000Z")];
};

/* `format` is strftime's. */
struct timestamp timestamp_format(int64_t time_us, const char *format);
/* 2026-03-01T12:00:00Z */
struct timestamp timestamp_seconds(int64_t time_us);
/* 2026-03-01T12:00:00.000000Z */
struct timestamp timestamp_exact(int64_t time_us);

/* A date, a date and time as in ISO 8601, or a span before `now_us`, such as 15m. Never gives less than 1. */
int timestamp_parse(const char *text, int64_t now_us, int64_t *time_us, struct error *err);
