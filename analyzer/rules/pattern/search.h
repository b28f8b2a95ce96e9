/* What patterns share while they search one unit, and what they find. */
#pragma once

#include "analyzer/python/names/resolver.h"
#include "protocol/field.h"

/*
 * A name can mean several things, and the code's author is the adversary. So what leads to a finding needs
 * only to be possible, and what excuses one has to be certain.
 */
enum strictness {
    MAY_MATCH,
    MUST_MATCH,
};

/* What a metavariable stands for. */
struct capture {
    const char *name;   /* with its $ */
    struct node *first; /* NULL when it is only text, or no arguments at all */
    struct node *last;  /* the same, unless it is a run of arguments, operands or statements */
    struct span span;
    struct bytes text; /* as written; or a string's content, a regex's group, or a part of a resolved name */
    const struct capture *next;
};

struct match {
    struct span span;
    struct node *node; /* the innermost node with that span; NULL for several statements, or plain text */
    const struct capture *captures;
};
/* In order of their start, and longer ones first. */
struct matches LIST_OF(struct match);

struct vocabulary;

struct search {
    struct unit *unit;
    struct resolver *resolver; /* has run */
    struct arena scratch;      /* holds matches and captures. It is emptied after each rule. */

    /* The rest is for this folder. */
    const bool *has_word; /* for each word of the vocabulary */
    struct node **by_kind;
    uint32_t kind_starts[NODE_CLASS + 2];
    struct folding folding;
};

void search_open(struct search *search, struct unit *unit, struct resolver *resolver,
                 const struct vocabulary *vocabulary);
void search_close(struct search *search);

/* NULL if there is none of that name. */
const struct capture *capture_find(const struct capture *captures, const char *name);
/* Whether each metavariable that both have stands for the same code. */
bool captures_agree(struct search *search, const struct capture *these, const struct capture *those);
/* All of `these`, and the others of `those`. In the scratch arena. */
const struct capture *captures_merge(struct search *search, const struct capture *these,
                                     const struct capture *those);
/* The text with each metavariable replaced by the code that it stands for. In the unit's arena. */
const char *captures_fill(struct search *search, const struct capture *captures, const char *text);
