/* What a shell block would do, as far as its text shows. Each `span` is in the unit's text. */
#pragma once

#include "analyzer/bash/commands/data_flow.h"
#include "analyzer/bash/syntax/tree.h"

/* The commands of a $(...), a <(...) or a >(...), and what passes through it. */
struct shell_substitution {
    enum shell_part_kind kind;
    struct shell_step *steps;
    struct shell_stream *stream;
};

/* One argument, with its quoting resolved. */
struct shell_value {
    struct placed_text text; /* from `certain_length` on it is only a guess, and may have gaps */
    size_t certain_length;   /* if it is uncertain */
    bool is_uncertain;
    bool may_split;   /* it may be any number of arguments */
    bool is_glob;     /* or any file that it matches */
    bool may_be_text; /* some uncertain part may be other than a number */
    struct span span;
    const struct shell_word *word; /* NULL unless it is all of one, or a field of it */
    struct data_flow *flow;        /* of the uncertain parts */
    struct LIST_OF(const struct shell_substitution *) substitutions;
};
struct shell_values LIST_OF(struct shell_value);

/* One program or builtin with its arguments. `sudo ls` makes two. */
struct shell_invocation {
    struct shell_values argv;
    const char *name; /* the last part of its path, without gaps. It may be a guess, or empty. */
    bool is_function; /* for certain */
    struct span span;
    const struct shell_step *step;
};

struct shell_redirection {
    const struct shell_redirect *syntax;
    struct shell_value target; /* of a here-document, its body */
};

/* One command of the text. One in a function has a step for the definition, and one for each call. */
struct shell_step {
    const struct shell_command *syntax;
    struct span span;
    bool is_doubtful; /* its text is a guess, or its span is not its own */
    struct shell_values assignments;
    struct shell_values words; /* of a command that is not simple */
    struct LIST_OF(struct shell_redirection) redirections;
    struct LIST_OF(struct shell_step *) bodies;
    /* Its own invocations, and all within it, are those in this range of the outline's. */
    size_t first_invocation;
    size_t invocation_end;
    struct data_flow *output;
    struct shell_step *next;
};

enum shell_note_kind {
    NOTE_UNKNOWN, /* a command whose name cannot be worked out may run here */
    NOTE_RUNS,    /* the data of `flow` is run as code */
    NOTE_FORKING, /* processes are started without end */
};

struct shell_note {
    enum shell_note_kind kind;
    struct span span;
    struct data_flow *flow;
};

/* Code that is given to Python. */
struct shell_python {
    struct placed_text text;
    bool is_guess;
};

/* A connection that a redirection opens. */
struct shell_socket {
    const char *device; /* /dev/tcp or /dev/udp */
    struct data_flow *flow;
};

struct shell_outline {
    struct LIST_OF(struct shell_step *) steps;
    struct LIST_OF(const struct shell_invocation *) invocations;
    struct LIST_OF(struct shell_note) notes;
    struct LIST_OF(struct shell_python) python;
    struct LIST_OF(struct shell_socket) sockets;
    bool has_glob_name;
};

static inline const char *shell_value_text(const struct shell_value *value)
{
    return placed_text_bytes(&value->text).data;
}

/* All but the first `count`. */
static inline struct shell_values shell_values_after(struct shell_values values, size_t count)
{
    return count < values.count ? (struct shell_values){values.items + count, values.count - count}
                                : (struct shell_values){0};
}

/* Whether it may be the program of that name. */
bool shell_invocation_may_be(const struct shell_invocation *invocation, const char *name);
/* Whether its name is certain, and has no folder or one of the system's, such as /usr/bin. */
bool shell_invocation_is_plain(const struct shell_invocation *invocation);
/* Appends the value's text, with each gap as the block spells it. */
void shell_value_spell(const struct shell_value *value, const struct unit *unit, struct buffer *out);
