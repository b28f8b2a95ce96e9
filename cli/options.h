/* Command-line flags from a table, which also gives --help. */
#pragma once

#include "common/log.h"

enum {
    FLAG_MAX_VALUES = 256
};

/* For a flag that may be repeated. */
struct flag_values {
    const char *items[FLAG_MAX_VALUES + 1]; /* NULL-ended */
    size_t count;
};

/* Exactly one of `value`, `on` and `values` is set. */
struct flag {
    const char *name;        /* without the dashes */
    const char *placeholder; /* FILE, for a flag with a value */
    const char *help;
    const char **value;
    bool *on;
    char letter; /* optional short form */
    struct flag_values *values;
};

struct usage {
    const char *command;  /* "audit list" */
    const char *operands; /* "FILE...", or NULL when it takes none */
    const char *description;
    const struct flag *flags;
    size_t flag_count;
};

/*
 * Returns the index in argv of the first operand, with the operands moved to the end. Returns -1 when the
 * command should stop with *exit_code: after printing the help or the version, or a usage error.
 */
int options_parse(const struct usage *usage, int argc, char **argv, int *exit_code);
