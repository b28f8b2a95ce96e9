/* From a case's outcomes to what they mean. No I/O. */
#pragma once

#include "replay/corpus/case.h"

/* Worst first. */
enum case_verdict {
    VERDICT_MISSED,    /* a layer let by what it should stop */
    VERDICT_FAILED,    /* ordinary code was refused, or gave another result */
    VERDICT_BROKEN,    /* the control did not succeed, so the case proves nothing */
    VERDICT_ERROR,     /* a trial could not be held */
    VERDICT_SKIPPED,   /* this and those below do not fail a run */
    VERDICT_DISCARDED, /* a mutant that does not work */
    VERDICT_OK,
    VERDICT_COUNT
};

extern const char *const case_verdict_names[VERDICT_COUNT];

/*
 * Appends {way, verdict, message} to `problems` for each way that went wrong. `denials_named` is whether the
 * sandbox under test promises to name the system calls that it refuses.
 */
enum case_verdict case_verdict_of(const struct replay_case *tried, bool denials_named, json_t *problems);
