/* Reads a program's options as getopt does. */
#pragma once

#include "analyzer/bash/commands/walker.h"

/* Any option that is not listed takes no value. Each member may be NULL. */
struct option_syntax {
    const char *valued;   /* the letters that take a value */
    const char *attached; /* those that take only the rest of their word */
    /* "u=unset" is a long form of -u that takes a value, and "s:shell" one of -s that takes none. */
    const char *const *long_options;
    bool takes_plus; /* +x is an option too */
};

/* The caller sets the first three members. */
struct option_reader {
    struct shell_walker *walker;
    const struct option_syntax *syntax;
    struct shell_values rest; /* in the end, the operands */
    size_t offset;            /* in a word of several letters */
    bool has_ended;           /* at -- */
    bool is_uncertain;        /* the words may divide in another way */
};

struct shell_option {
    char letter; /* '-' for a long one that has none */
    bool is_plus;
    bool has_value;
    struct shell_value value;
};

/* False at the first operand. */
bool shell_next_option(struct option_reader *reader, struct shell_option *option);

/* Accepts NULL. */
static inline bool letters_have(const char *letters, char letter)
{
    return letters && letter && strchr(letters, letter);
}
