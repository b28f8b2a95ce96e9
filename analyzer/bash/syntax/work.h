/* What reading one shell block may cost, with all the text that it hands to eval and to other shells. */
#pragma once

#include "analyzer/unit.h"

/* Work is counted in bytes that are read or kept. */
enum {
    SHELL_MAX_DEPTH = 200,
    SHELL_ITEM_WORK = 128, /* a word, a part of one, or a command */
    SHELL_BASE_WORK = 8 * 1024 * 1024,
    SHELL_WORK_PER_BYTE = 1024,
    SHELL_MAX_WORK = 256 * 1024 * 1024
};

struct shell_work {
    struct unit *unit;
    size_t done;
    size_t limit;
    unsigned depth;
};

static inline struct shell_work shell_work_for(struct unit *unit, size_t size)
{
    size_t limit = SHELL_BASE_WORK + SHELL_WORK_PER_BYTE * size;

    return (struct shell_work){.unit = unit, .limit = limit < SHELL_MAX_WORK ? limit : SHELL_MAX_WORK};
}

/* False once the unit has a fault. */
static inline bool shell_spend(struct shell_work *work, size_t amount)
{
    work->done += amount;
    if (work->done > work->limit)
        unit_set_fault(work->unit, FAULT_LIMIT, 0, "the shell text, with all it expands to, is too large");
    return unit_step(work->unit);
}

/* Whether there is room for work that only improves a guess. */
static inline bool shell_can_spare(const struct shell_work *work, size_t amount)
{
    return work->done + amount < work->limit / 2;
}

/* Goes one level deeper, at this offset of the unit's text. If that succeeds, shell_leave must follow. */
static inline bool shell_enter(struct shell_work *work, size_t offset)
{
    if (work->depth == SHELL_MAX_DEPTH)
        unit_set_fault(work->unit, FAULT_LIMIT, offset, "the shell text is nested more than %d deep",
                       SHELL_MAX_DEPTH);
    if (work->unit->fault)
        return false;
    work->depth++;
    return true;
}

static inline void shell_leave(struct shell_work *work)
{
    work->depth--;
}
