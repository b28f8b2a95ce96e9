/* The judge's end of contract.h: one question about one job. */
#pragma once

#include "replay/namespace/process_scan.h"
#include "replay/vm/contract.h"

/* What one look at a job shows. */
struct sighting {
    int64_t processes;
    int64_t value; /* of the measure */
};

struct observation {
    struct observer_page page; /* as last read. Its `question` is the name for the mark file. */
    pid_t monitor;             /* 0 until the page is found */
    uintptr_t address;
    int64_t next_search_us;
    int64_t heard_us; /* when the observer was last seen to have looked; 0 for never */
};

/* `mark` is digits that no other job has. */
int observation_start(struct observation *observation, const unsigned char *key, const char *mark,
                      enum scan_measure measure, const char *text, struct error *err);
/*
 * A machine that is not there has no process. Searching for it is slow, so most looks leave that out, but
 * none with `must_search`.
 */
struct sighting observation_look(struct observation *observation, bool must_search);
/* Fails if the job ran unobserved for so long before its end that it could have had its effect. */
int observation_check(const struct observation *observation, int64_t ended_us, double job_ms,
                      struct error *err);
