#include "analyzer/unit.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "analyzer/python/syntax/parser.h"
#include "common/clock.h"

/* Reading the CPU clock is a system call, which a block of ordinary size never makes. */
enum {
    STEPS_PER_CLOCK_READ = 1024,
    NS_PER_US = 1000
};

void unit_set_fault(struct unit *unit, enum fault fault, size_t offset, const char *format, ...)
{
    va_list arguments;

    if (unit->fault)
        return;
    unit->fault = fault;
    unit->fault_offset = offset;
    va_start(arguments, format);
    vsnprintf(unit->fault_cause.message, sizeof(unit->fault_cause.message), format, arguments);
    va_end(arguments);
}

/* CPU time, not wall time: a busy host must not change a verdict. */
bool unit_check_clock(struct unit *unit)
{
    struct allowance *allowance = unit->allowance;
    struct timespec now;

    if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0) {
        int64_t now_us = (int64_t)now.tv_sec * US_PER_SECOND + now.tv_nsec / NS_PER_US;

        if (allowance->cpu_deadline_us == 0)
            allowance->cpu_deadline_us = now_us + (int64_t)UNIT_MAX_CPU_SECONDS * US_PER_SECOND;
        if (now_us > allowance->cpu_deadline_us)
            unit_set_fault(unit, FAULT_LIMIT, 0, "the code takes more than %d seconds to check",
                           UNIT_MAX_CPU_SECONDS);
    }
    return !unit->fault;
}

bool unit_step(struct unit *unit)
{
    return ++unit->allowance->steps % STEPS_PER_CLOCK_READ == 0 ? unit_check_clock(unit) : !unit->fault;
}

void unit_release(struct unit *unit)
{
    parser_forget(unit);
    free(unit->tokens);
    source_release(&unit->source);
}
