/* A profile's Python, and the host folders that it needs, worked out from its path without running it. */
#pragma once

#include "common/json.h"

struct host_python {
    char *path;    /* absolute, with its links kept: they are what makes a virtual environment */
    char *loader;  /* its ELF loader; "" if it is static */
    json_t *trees; /* host paths to show read-only; some may not exist */
};

/* `name` is a path, or a command on PATH. A wrapper script, such as pyenv's, is asked what it starts. */
int host_python_find(const char *name, struct host_python *out, struct error *err);
void host_python_release(struct host_python *interpreter);
/* Whether host_python_find would succeed. */
int host_python_check(const char *name, struct error *err);
/* Runs one of lockgate's scripts, by its place in the data folder, and appends what it prints. Blocks. */
int host_python_ask(const char *python, const char *flags, const char *script, struct bytes input,
                    struct buffer *answer, struct error *err);

/* The first such program in `folders`, a list like PATH, for the caller to free; or NULL. */
char *host_find_command(const char *name, const char *folders);
