/* Tailing the log. Writers commit in any order, so there is a cursor for each, not one for all. */
#pragma once

#include "audit/query/search.h"

/* Start with `search` set. */
struct follower {
    struct search search;
    json_t *cursors; /* a writer's name to its last position seen */
};

/* Visits the `last` newest matches, as search_jobs does, but none that a poll will bring. */
int follower_start(struct follower *follower, int64_t last, struct error *err);
/* Visits the matches that have finished since the last call. */
int follower_poll(struct follower *follower, struct error *err);
void follower_release(struct follower *follower);
