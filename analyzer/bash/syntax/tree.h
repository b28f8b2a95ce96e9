/* Shell text as it is written. Each `range` is in the text that was parsed, which may be a part of the block.
 */
#pragma once

#include "analyzer/bash/syntax/placed_text.h"

enum shell_part_kind {
    PART_TEXT,
    PART_ESCAPED,     /* what is inside $'...' */
    PART_BRACE,       /* a {, a } or a comma outside quotes */
    PART_PARAMETER,   /* $name or ${...} */
    PART_ARITHMETIC,  /* $((...)) or $[...] */
    PART_SUBSCRIPT,   /* the [...] of an assignment */
    PART_ARRAY,       /* the (...) of an assignment */
    PART_OUTPUT,      /* $(...) */
    PART_READ_PIPE,   /* <(...) */
    PART_WRITE_PIPE,  /* >(...) */
    PART_BACKTICKS,   /* what is between them, which bash parses only when it runs */
    PART_WEAK_QUOTES, /* what is inside single quotes that are weak */
};

struct shell_parameter {
    char prefix; /* '!', '#' or 0 */
    const char *name;
    struct shell_word *subscript; /* or NULL */
    char operation[sizeof(":-")]; /* its first byte, and the second of :- := :+ :? and @P */
    struct shell_word *operand;   /* or NULL */
    bool has_braces;
};

struct shell_part {
    enum shell_part_kind kind;
    bool is_quoted;
    struct span range;
    bool is_weak;      /* quotes that do not stop substitutions, as in arithmetic */
    bool drops_escape; /* backticks directly within double quotes, where \" stands for " */
    struct shell_parameter *parameter;
    struct shell_word *inner;       /* of arithmetic or a subscript; an array's first element */
    struct shell_command *commands; /* of a substitution */
};

struct shell_word {
    const struct placed_text *text;
    struct span range;
    struct LIST_OF(struct shell_part) parts;
    bool is_assignment;      /* so it is neither split nor a glob */
    struct shell_word *next; /* in an array */
};
struct shell_words LIST_OF(struct shell_word *);

enum shell_redirect_kind {
    REDIRECT_READ,       /* < */
    REDIRECT_READ_WRITE, /* <> */
    REDIRECT_WRITE,      /* >, >> and >| */
    REDIRECT_WRITE_ALL,  /* &> and &>> */
    REDIRECT_COPY_IN,    /* <& */
    REDIRECT_COPY_OUT,   /* >& */
    REDIRECT_STRING,     /* <<< */
    REDIRECT_DOCUMENT,   /* << and <<- */
};

struct shell_redirect {
    enum shell_redirect_kind kind;
    const char *descriptor; /* its number, or the name in {name} */
    struct shell_word *target;
    /* For a here-document, whose target is its delimiter. */
    struct placed_text body;
    bool strips_tabs;
    bool is_literal;
};

enum shell_command_kind {
    SHELL_SIMPLE,
    SHELL_TEST,       /* [[ words ]], without &&, ||, ! and parentheses */
    SHELL_ARITHMETIC, /* (( word )) */
    SHELL_GROUP,
    SHELL_SUBSHELL,
    SHELL_IF,    /* a body for each condition and each branch */
    SHELL_WHILE, /* a body for the condition, and one for the loop */
    SHELL_UNTIL,
    SHELL_FOR,          /* and select: the variable, and then its values */
    SHELL_COUNTING_FOR, /* for (( word )) */
    SHELL_CASE,         /* the subject and all the patterns; a body for each branch */
};

/* What stands between a command and the next one. */
enum shell_joint {
    JOINT_SEQUENCE,
    JOINT_LINE,
    JOINT_BACKGROUND,
    JOINT_AND,
    JOINT_OR,
    JOINT_PIPE,
    JOINT_PIPE_ALL, /* |& */
};

/* A list is its first command. */
struct shell_command {
    enum shell_command_kind kind;
    enum shell_joint joint;
    const struct placed_text *text;
    struct span range;
    struct shell_words assignments;
    struct shell_words words;
    struct LIST_OF(struct shell_redirect *) redirects;
    struct LIST_OF(struct shell_command *) bodies; /* an empty one is NULL */
    const struct shell_word *function;             /* the name, if this command is a function's body */
    const char *coprocess;                         /* the name, if it is one */
    bool is_negated;
    bool has_values; /* a `for` with `in` */
    struct shell_command *next;
};

static inline bool shell_joint_is_pipe(enum shell_joint joint)
{
    return joint == JOINT_PIPE || joint == JOINT_PIPE_ALL;
}

static inline struct bytes shell_text_in(const struct placed_text *text, struct span range)
{
    return (struct bytes){placed_text_bytes(text).data + range.start, range.end - range.start};
}

/* NAME=(...), with nothing after it. Accepts NULL. */
static inline bool shell_word_is_array(const struct shell_word *word)
{
    return word && word->parts.count > 0 && word->parts.items[word->parts.count - 1].kind == PART_ARRAY;
}

/* As it is written, with its quotes. */
static inline struct bytes shell_word_spelling(const struct shell_word *word)
{
    return shell_text_in(word->text, word->range);
}
