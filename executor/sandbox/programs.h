/* The programs that a workspace has started since its last result. Each sandbox has one, which starts as {0}.
 */
#pragma once

#include "common/table.h"
#include "executor/guest/jail/spec.h"
#include "protocol/result.h"

/* The name in `sandbox.missing`, for a workspace whose record is not kept. */
#define PROGRAM_RECORD "program-record"

enum {
    /* Once the record has this many entries or bytes, further starts are listed without their arguments. */
    MAX_FULL_PROGRAMS = 1000,
    MAX_FULL_PROGRAMS_BYTES = 256 * 1024,
    MAX_SHORT_PROGRAMS = 250,
};

struct program_record {
    bool is_kept; /* set by a back end that can see what starts */
    struct LIST_OF(struct recorded_program *) entries;
    struct table by_text;
    size_t full_bytes;
    size_t short_count;
    int64_t shortened_starts; /* with those that found no room at all */
    struct arena memory;
};

/*
 * Notes one execve of the process `pid` (0 if unknown). `start` is hostile: the path, then each argument,
 * each ended by a NUL. If the last NUL is missing, the arguments were cut there. What looks like the
 * supervisor's own shell is left out.
 */
void programs_note(struct program_record *record, uint32_t pid, struct bytes start);
/* The same, for one that is known not to be the supervisor's, whatever it looks like. */
void programs_note_from_job(struct program_record *record, uint32_t pid, struct bytes start);
/* Whether a result would list any. */
bool programs_pending(const struct program_record *record);
/* Moves them to `programs` and `truncated.programs`. Does nothing unless the record is kept. */
void programs_take(struct program_record *record, struct result *result);
/* Forgets them, and frees their memory. */
void programs_clear(struct program_record *record);
