#include "executor/sandbox/job_limits.h"

#include "common/clock.h"

/* Room for a plot and a traceback even under a tiny output limit. */
#define REPLY_BASE_BYTES (4 * MIB)

struct job_limits job_limits_of(const struct limits *limits)
{
    return (struct job_limits){
        .timeout_us = seconds_to_us(limits->timeout),
        .cpu_us = seconds_to_us(limits->cpu_seconds),
        .cpus = limits->cpus,
        .processes = limits->processes,
        .memory_bytes = (size_t)limits->memory_mib * MIB,
        .disk_bytes = (size_t)limits->disk_mib * MIB,
        .output_bytes = (size_t)limits->output_kib * KIB,
        .files_bytes = (size_t)limits->files_mib * MIB,
        .reply_bytes = REPLY_BASE_BYTES + 2 * (size_t)limits->output_kib * KIB,
    };
}
