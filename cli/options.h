/* Commands and their flags, from tables that also give --help. */
#pragma once

#include "common/log.h"

enum {
    FLAG_MAX_VALUES = 256,
    FLAG_MAX_LIST_SIZE = 32 * 1024
};

/* For a flag that may be repeated. */
struct flag_values {
    const char *items[FLAG_MAX_VALUES + 1]; /* NULL-ended */
    size_t count;
};

/* For a flag whose one `value` is a list. Repeating the flag adds to it. */
struct flag_list {
    char separator;
    char text[FLAG_MAX_LIST_SIZE];
};
#define FLAG_LIST(its_separator) .list = (&(struct flag_list){.separator = (its_separator)})

/* Exactly one of `value`, `on` and `values` is set. */
struct flag {
    const char *name;        /* without the dashes */
    const char *placeholder; /* FILE, for a flag with a value */
    const char *help;
    const char **value;
    bool *on;
    char letter; /* optional short form */
    struct flag_values *values;
    struct flag_list *list; /* without it, a repeated `value` keeps the last, with a warning */
};

struct usage {
    const char *command;  /* "audit list" */
    const char *operands; /* "FILE...", or NULL when it takes none */
    const char *description;
    const struct flag *flags;
    size_t flag_count;
};

/*
 * Returns the index in argv of the first operand, with the operands moved to the end. Like argp_parse, it
 * ends the process after the help, the version or a usage error, so call it before taking hold of anything.
 */
int options_parse(const struct usage *usage, int argc, char **argv);

struct command {
    const char *name;
    int (*run)(int argc, char **argv); /* gets its own name as argv[0], and returns the exit code */
    const char *summary;
};

struct command_group {
    const char *prefix; /* "audit ", or "" for lockgate's own commands */
    const char *description;
    const struct command *commands;
    size_t count;
};

/* If argv[1] asks for the help or the version, prints that and returns true. */
bool group_answer_help(const struct command_group *group, int argc, char **argv);
/* Runs the command that argv[1] names, and returns the exit code. */
int group_run(const struct command_group *group, int argc, char **argv);
