/* What a job and a session may use. These are sections of the config file that travel in messages too. */
#pragma once

#include "protocol/field.h"

/* Bounds for the rows of settings. */
#define INSTANT 0.001
#define DAY 86400.0
#define YEAR (365 * DAY)
#define MILLION 1e6

/* Times are in seconds. */
struct limits {
    double timeout;
    double max_timeout;
    int64_t memory_mib;
    double cpus;
    double cpu_seconds; /* 0 for no limit beyond time and `cpus` */
    int64_t processes;
    int64_t disk_mib;
    int64_t output_kib; /* kept of each stream */
    int64_t code_kib;
    int64_t files_mib;
};

struct session_limits {
    int64_t max; /* open at once, for each tenant */
    double idle_timeout;
    double max_idle_timeout;
    double lifetime;
    double max_lifetime;
};

extern const struct field limits_fields[];
extern const struct field session_limits_fields[];
