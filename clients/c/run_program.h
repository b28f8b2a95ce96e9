/* One program from the shell: its request, its output as it comes, and how it ended. */
#pragma once

#include "clients/c/client.h"

/* As they were typed. NULL when not given. */
struct run_options {
    struct client_options client;
    const char *code;    /* exactly one of this and `program` */
    const char *program; /* a path, or "-" for stdin */
    const char *language;
    const char *cwd;
    const char *input;
    const char *user;
    const char *id;
    const char *timeout;
    const char *memory_mib;
    const char *const *env; /* these three are always there, and NULL-ended */
    const char *const *files;
    const char *const *packages;
    const char *output; /* the folder for the job's files */
    bool as_json;
};

/* Returns the exit code of `lockgate run`. */
int run_program(const struct run_options *options);
