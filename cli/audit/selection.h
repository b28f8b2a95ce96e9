/* The flags that the subcommands share: which log, and which of its jobs. */
#pragma once

#include "audit/query/search.h"
#include "audit/store/store.h"
#include "cli/options.h"

/* As typed. */
struct selection {
    const char *state;
    const char *postgres;
    const char *since;
    const char *until;
    struct filter filter;
};

/* clang-format off */
#define STATE_FLAG(selection) \
    {"state", "DIR", "the service's state folder (default: the XDG state folder)", .value = &(selection).state}
#define LOG_FLAGS(selection) \
    STATE_FLAG(selection), \
    {"postgres", "CONNINFO", "read this database, not the state folder's log", .value = &(selection).postgres}
#define OWNER_FLAGS(selection) \
    {"tenant", "NAME", "only this tenant's jobs", .value = &(selection).filter.tenant}, \
    {"user", "NAME", "only this user's jobs", .value = &(selection).filter.user}
#define FILTER_FLAGS(selection) \
    OWNER_FLAGS(selection), \
    {"session", "ID", "only the jobs of this session", .value = &(selection).filter.session}, \
    {"status", "STATUS", "only jobs that ended so, or `running`", .value = &(selection).filter.status}, \
    {"rule", "ID", "only jobs on which this rule fired", .value = &(selection).filter.rule}, \
    {"since", "TIME", "from this time: 2026-03-01, 2026-03-01T14:30Z, or 2h for that long ago", .value = &(selection).since}, \
    {"until", "TIME", "before this time", .value = &(selection).until}
/* clang-format on */

/* Checks the flags, completes `filter`, and opens the log. */
int selection_open(struct selection *selection, struct store *store, struct error *err);
/* The value of a flag that is a whole number, from `least`. */
int selection_number(const char *flag, const char *text, int64_t least, int64_t *number, struct error *err);
