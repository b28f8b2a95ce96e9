/* A profile's Python, and the host folders that it needs, worked out from its path without running it. */
#pragma once

#include "common/json.h"

struct interpreter {
    char *path;    /* absolute, with its links kept: they are what makes a virtual environment */
    char *loader;  /* its ELF loader; "" if it is static */
    json_t *trees; /* host paths to show read-only; some may not exist */
};

/* `name` is a path, or a command on PATH. A wrapper script, such as pyenv's, is asked what it starts. */
int interpreter_find(const char *name, struct interpreter *out, struct error *err);
void interpreter_release(struct interpreter *interpreter);
