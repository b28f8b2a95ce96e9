#include "executor/job/job_limits.h"

#include "common/clock.h"

/* Room for a plot and a traceback even under a tiny output limit. */
#define REPORT_BASE_BYTES (4 * MIB)

struct job_limits limits_from_json(const json_t *section)
{
    return (struct job_limits){
        .timeout_us = (int64_t)(json_get_number(section, "timeout") * US_PER_SECOND),
        .cpu_us = (int64_t)(json_get_number(section, "cpu_seconds") * US_PER_SECOND),
        .cpus = json_get_number(section, "cpus"),
        .processes = (int64_t)json_get_number(section, "processes"),
        .memory_bytes = (size_t)json_get_number(section, "memory_mib") * MIB,
        .disk_bytes = (size_t)json_get_number(section, "disk_mib") * MIB,
        .output_bytes = (size_t)json_get_number(section, "output_kib") * KIB,
        .files_bytes = (size_t)json_get_number(section, "files_mib") * MIB,
    };
}

size_t limits_report_bytes(const struct job_limits *limits)
{
    return REPORT_BASE_BYTES + 2 * limits->output_bytes;
}
