/* What patterns share while they search one unit, and what they find. */
#pragma once

#include "analyzer/python/names/reaching.h"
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
    bool is_uncertain; /* in shell: the text is only a guess, and so excuses nothing */
    const struct capture *next;
};

enum match_kind {
    MATCH_PLAIN,
    MATCH_INSIDE, /* from pattern-inside: it stands for the code within it */
    MATCH_REGEX,
};

struct match {
    struct span span;
    struct node *node; /* the innermost node with that span; NULL for several statements, or plain text */
    const struct capture *captures;
    enum match_kind kind;
    const struct node *callee; /* the pattern's, if that is a call of a dotted name and `node` is that call */
};
/* In order of their start, and longer ones first. */
struct matches LIST_OF(struct match);

struct nodes LIST_OF(struct node *);
struct vocabulary;
struct shell_outline;

struct search {
    struct unit *unit;
    struct resolver *resolver;           /* has run */
    const struct shell_outline *outline; /* in its place, for a shell block */
    struct arena scratch;                /* holds matches and captures. It is emptied after each rule. */

    /* The rest is for this folder. */
    size_t scratch_size;
    size_t folded_size;
    const bool *has_word; /* for each word of the vocabulary */
    bool is_indexed;
    struct nodes by_kind[NODE_CLASS + 1];
    struct nodes statements;
    size_t *seen_in; /* for each node, the last call of search_origins that came to it */
    size_t origin_searches;
    struct reaching_context order;
    struct folding folding;
};

void search_open(struct search *search, struct unit *unit, struct resolver *resolver,
                 const struct vocabulary *vocabulary);
void search_open_shell(struct search *search, struct unit *unit, const struct shell_outline *outline,
                       const struct vocabulary *vocabulary);
/* Empties the scratch arena, and gives the rule its steps. */
void search_start_rule(struct search *search, const char *id);
void search_close(struct search *search);

/* Scratch memory, which counts against the rule. */
void *search_allocate(struct search *search, size_t size);
/* As ARENA_APPEND. */
#define SEARCH_APPEND(search, list) \
    (search_charge(search, 4 * sizeof(__typeof__((list)->items[0]))), ARENA_APPEND(&(search)->scratch, list))
void search_charge(struct search *search, size_t size);

/* Each is in the order of the text. The statements are the children of the module and of every block. */
struct nodes search_nodes(struct search *search, enum node_kind kind);
struct nodes search_statements(struct search *search);
/* How many of the nodes, which are in order, come before this place in the unit's array. */
size_t nodes_count_before(struct nodes nodes, const struct node *place);
/* The place in the unit's array after the node's last descendant. */
struct node *search_end_of(const struct search *search, const struct node *node);
/* The constants that a read of the node may come to. */
struct constants search_constants(struct search *search, struct node *node);

/*
 * The expressions, other than names, whose value the node gets through any number of variables and choices.
 * For MUST_MATCH it is the one that is certain, or none.
 */
struct nodes search_origins(struct search *search, struct node *node, enum strictness strictness);

/* Whether the node may stand for the qualified name. */
bool node_may_be(const struct node *node, const char *name);

static inline struct bytes search_text(const struct search *search, struct span span)
{
    return (struct bytes){search->unit->source.text.data + span.start, span.end - span.start};
}

/* NULL if there is none of that name. */
const struct capture *capture_find(const struct capture *captures, const char *name);
/* Whether each metavariable that both have stands for the same code. */
bool captures_agree(struct search *search, const struct capture *these, const struct capture *those);
/* All of `these`, and the others of `those`. In the scratch arena. */
const struct capture *captures_merge(struct search *search, const struct capture *these,
                                     const struct capture *those);
/* The text with each metavariable replaced by the code that it stands for. In the unit's arena. */
const char *captures_fill(struct search *search, const struct capture *captures, const char *text);
/* What a finding points at: as in Semgrep, an expression with its parentheses. */
struct span match_reported_span(const struct match *match);
/* Puts them in the order that struct matches has. */
void matches_sort(struct matches matches);
