/* Where data may go in a shell block: through pipes, substitutions, variables and descriptors, in any order.
 */
#pragma once

#include "common/arena.h"

struct data_flow {
    struct data_edge *edges;
    /* For data_flow_spread. */
    const void *search;
    const char *source;
    struct data_flow *next_to_visit;
};

/* Either may be NULL. */
void data_flow_connect(struct arena *arena, struct data_flow *from, struct data_flow *to);
/* What either holds. NULL holds nothing. */
struct data_flow *data_flow_join(struct arena *arena, struct data_flow *first, struct data_flow *second);

/* Marks all that the data of `from` reaches. One search visits each place once, however often it spreads. */
void data_flow_spread(struct data_flow *from, const void *search, const char *source);
/* The source that the latest search found for this place, or NULL. */
static inline const char *data_flow_source(const struct data_flow *flow, const void *search)
{
    return flow && flow->search == search ? flow->source : NULL;
}
