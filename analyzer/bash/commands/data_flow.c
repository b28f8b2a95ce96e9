#include "analyzer/bash/commands/data_flow.h"

struct data_edge {
    struct data_flow *to;
    struct data_edge *next;
};

void data_flow_connect(struct arena *arena, struct data_flow *from, struct data_flow *to)
{
    if (!from || !to || (from->edges && from->edges->to == to))
        return;

    struct data_edge *edge = ARENA_NEW(arena, struct data_edge);
    *edge = (struct data_edge){to, from->edges};
    from->edges = edge;
}

struct data_flow *data_flow_join(struct arena *arena, struct data_flow *first, struct data_flow *second)
{
    if (!first || !second || first == second)
        return first ? first : second;

    struct data_flow *both = ARENA_NEW(arena, struct data_flow);
    data_flow_connect(arena, first, both);
    data_flow_connect(arena, second, both);
    return both;
}

static void visit(struct data_flow *flow, const void *search, const char *source, struct data_flow **waiting)
{
    if (flow->search == search)
        return;
    *flow = (struct data_flow){flow->edges, search, source, *waiting};
    *waiting = flow;
}

void data_flow_spread(struct data_flow *from, const void *search, const char *source)
{
    struct data_flow *waiting = NULL;

    visit(from, search, source, &waiting);
    while (waiting) {
        const struct data_flow *flow = waiting;

        waiting = flow->next_to_visit;
        for (const struct data_edge *edge = flow->edges; edge; edge = edge->next)
            visit(edge->to, search, source, &waiting);
    }
}
