/* What one job may use. */
#pragma once

#include "protocol/limits.h"

enum {
    /* A job carries on after a stream is cut, until it has written this many times what is kept. */
    OUTPUT_FLOOD_FACTOR = 16,
    /* The runner keeps within these; a message that does not is forged. */
    MAX_RETURNED_FILES = 10000,
    MAX_OMITTED_FILES = 1000,
    MAX_LISTED_ENTRIES = 10000,
    MAX_LISTED_PROCESSES = 256,
    MAX_PROCESS_CODE_BYTES = 1024,
    MAX_RICH_RESULTS = 1000,
    MAX_RUNNER_DENIALS = 100,
};

struct job_limits {
    int64_t timeout_us;
    int64_t cpu_us; /* 0 for no limit beyond time and `cpus` */
    double cpus;
    int64_t processes;
    size_t memory_bytes;
    size_t disk_bytes;
    size_t output_bytes; /* kept per stream */
    size_t files_bytes;
    size_t reply_bytes; /* for the last expression, the error and the rich results together */
};

/* From the `limits` of a profile or of a job, which are trusted and complete. */
struct job_limits job_limits_of(const struct limits *limits);
