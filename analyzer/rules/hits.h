/* Where rules have fired in one unit, before findings.c puts that into words. */
#pragma once

#include "analyzer/python/names/qualified_name.h"
#include "analyzer/python/syntax/node.h"
#include "protocol/result.h"

/* All that it points to lasts as long as the unit. */
struct hit {
    const struct rule *rule; /* NULL in the hits that `explain` adds, one for each reference */
    struct span span;
    const struct node *node; /* NULL unless a name matched */
    const char *name;        /* likewise */
    enum certainty certainty;
    bool is_rebound;     /* a builtin's name that the module or the class also binds */
    const char *message; /* the rule's, with its metavariables filled in; or NULL */
    struct trace trace;  /* for a taint rule */
    struct hit *next;
};

/* Start one as {0}. */
struct hits {
    struct hit *first; /* in no order */
    size_t count;
};

static inline struct hit *hits_add(struct hits *hits, struct unit *unit, const struct rule *rule,
                                   struct span span)
{
    struct hit *hit = ARENA_NEW(unit->arena, struct hit);

    *hit = (struct hit){.rule = rule, .span = span, .next = hits->first};
    hits->count++;
    return hits->first = hit;
}
