/* The clocks. Policy code takes their readings as arguments instead of calling these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>

enum {
    US_PER_MS = 1000,
    MS_PER_SECOND = 1000,
    US_PER_SECOND = 1000000
};

int64_t clock_monotonic_us(void);
/* Since the Unix epoch. */
int64_t clock_wall_us(void);
/* The processor time that the calling thread has used. */
int64_t clock_thread_cpu_us(void);
int64_t seconds_to_us(double seconds);
/* A date, or a date and time as in ISO 8601, to the wall clock's reading. Without a zone it is UTC. */
bool clock_parse_date(const char *text, int64_t *time_us);
/* For libevent's timers. A negative span counts as zero. */
struct timeval clock_timeval(int64_t span_us);
