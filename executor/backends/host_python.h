/* A profile's Python, and the host folders that it needs, worked out from its path without running it. */
#pragma once

#include "config/settings.h"

#define PYTHON_UNUSABLE "cannot use the Python interpreter (name one with --python)"

struct host_python {
    char *path;    /* absolute, with its links kept: they are what makes a virtual environment */
    char *loader;  /* its ELF loader; "" if it is static */
    json_t *trees; /* host paths to show read-only; some may not exist */
};

/* `path` is absolute. Fails with err->number ENOEXEC if that is a script, or anything else but ELF. */
int host_python_find(const char *path, struct host_python *out, struct error *err);
/* Fills in the survey's `python`, `loader` and `trees`. */
void host_python_describe(const struct host_python *interpreter, struct survey *survey, struct arena *memory);
void host_python_release(struct host_python *interpreter);
