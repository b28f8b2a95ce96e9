/* The state of one walk through a shell block, and the small steps that all its parts share. */
#pragma once

#include "analyzer/bash/outline.h"
#include "analyzer/bash/syntax/work.h"
#include "analyzer/compare.h"

/* Between the elements of an array, in the guess at its value. */
#define SHELL_ELEMENT_BREAK "\x02"

/* A stretch of commands in which each runs only after those before it. What it defines holds until it ends.
 */
struct shell_region {
    const void *shell; /* the same for all of one shell and its subshells */
    bool has_ended;
};

/* A function whose body is being walked, or a loop whose condition always holds, as things were at its start.
 */
struct shell_cycle {
    const struct shell_command *body;
    unsigned conditions;
    unsigned forks;
    unsigned backgrounds;
    size_t exits;
    bool spawns;   /* each round of the loop starts a process in the background */
    bool is_paced; /* it also does something that takes time */
    struct shell_cycle *outer;
};

/* Where a command stands. Each construct makes a changed copy for what is within it. */
struct shell_setting {
    struct shell_region *region;
    const struct shell_descriptor *descriptors;
    struct shell_values arguments; /* guesses at $0, $1 and so on */
    struct data_flow *gap_flow;    /* what fills the gaps in the text that is being walked */
    struct shell_cycle *function;
    struct shell_cycle *loop;
    /* How many of each are around it. */
    unsigned guesses;     /* texts that are not certain */
    unsigned conditions;  /* branches that may not be taken */
    unsigned forks;       /* new processes */
    unsigned backgrounds; /* those of them that nothing waits for */
    unsigned overlaps;    /* loops, functions and the like, which may read one input many times or at once */
    bool is_doubtful;     /* as in struct shell_step */
    bool is_posix;
};

/* One invocation on its way. */
struct shell_call {
    const struct shell_setting *setting;
    struct shell_step *step;
    struct shell_values argv;
    bool is_wrapped;     /* another command starts it, so it is no function, and may be no builtin */
    bool is_alternative; /* for a further guess at the step's words */
    const struct shell_invocation *invocation; /* once it is recorded */
};

struct shell_walker {
    struct unit *unit;
    struct arena *arena; /* for the outline, and all else of this walk */
    struct shell_work *work;
    struct shell_grammar *grammar;
    struct shell_outline *outline;
    struct pair_map table;

    /* These let the files of this folder call back up. A script is a list that a shell reads line by line. */
    struct shell_step *(*walk_list)(struct shell_walker *walker, const struct shell_setting *setting,
                                    const struct shell_command *first, bool is_script);
    void (*walk_function)(struct shell_walker *walker, const struct shell_setting *setting,
                          const struct shell_command *body);
    void (*invoke)(struct shell_walker *walker, struct shell_call call);

    /* See variables.h. */
    unsigned common_facts;
    unsigned relied_facts;
    bool is_stale;

    size_t exits;            /* how many of exit, return and break it has passed */
    size_t call_work;        /* spent on walking functions again, for their calls */
    const void *first_shell; /* the block's own, as in struct shell_region */
    bool has_named_pipes;
    bool has_saved_files;
    struct shell_values set_arguments; /* from the latest `set`, after a word in place of $0 */
};

/* A new region of the setting's shell. */
struct shell_region *shell_region_new(struct shell_walker *walker, const struct shell_setting *setting);
bool shell_region_holds(const struct shell_region *region, const struct shell_setting *setting);

void shell_note(struct shell_walker *walker, enum shell_note_kind kind, struct span span,
                struct data_flow *flow);
static inline void shell_note_unknown(struct shell_walker *walker, struct span span)
{
    shell_note(walker, NOTE_UNKNOWN, span, NULL);
}

/* A value of which nothing is known. */
struct shell_value shell_value_unknown(struct shell_walker *walker, struct span span, struct data_flow *flow);
/* From here on, it is a guess. */
void shell_value_doubt(struct shell_value *value, size_t offset);
void shell_value_append(struct shell_walker *walker, struct shell_value *value,
                        const struct shell_value *more);
/* With `separator` between them. */
struct shell_value shell_values_join(struct shell_walker *walker, struct shell_values values,
                                     const char *separator);
struct shell_value shell_value_slice(struct shell_walker *walker, const struct shell_value *value,
                                     struct span range);

static inline bool shell_value_is(const struct shell_value *value, const char *text)
{
    return string_is(shell_value_text(value), text);
}

/* Whether it is one argument, and its first bytes are certain. */
static inline bool shell_value_starts_surely(const struct shell_value *value, size_t length)
{
    return !value->is_uncertain || (!value->may_split && value->certain_length >= length);
}

static inline bool shell_value_is_only_gaps(const struct shell_value *value)
{
    return value->text.length > 0 && strspn(shell_value_text(value), SHELL_GAP) == value->text.length;
}
