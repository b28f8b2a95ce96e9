#include "executor/backends/host_python.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Libraries and data that ordinary code and the scientific stack look for. No programs, no settings. */
static const char *const system_trees[] = {
    "/usr/lib",
    "/usr/lib64",
    "/lib",
    "/lib64",
    "/usr/local/lib",
    "/etc/ld.so.cache",
    "/etc/alternatives", /* Debian's BLAS is linked through here */
    "/usr/share/zoneinfo",
    "/usr/share/fonts",
    "/usr/share/matplotlib",
    "/etc/matplotlibrc",
    "/etc/mime.types",
};

/* Beneath an installation's or a virtual environment's prefix. */
static const char *const prefix_trees[] = {"lib", "lib64", "pyvenv.cfg", "share/zoneinfo", "fonts"};

/* Fails with err->number ENOEXEC if the file is not ELF. */
static char *read_loader(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = access(path, X_OK) < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ElfW(Ehdr) file;
    ElfW(Phdr) segment;
    char loader[PATH_MAX] = "";

    if (fd < 0) {
        error_format_system(err, "%s", path);
        return NULL;
    }
    if (pread(fd, &file, sizeof(file), 0) != (ssize_t)sizeof(file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0) {
        error_format(err, ENOEXEC, "%s is not a program", path);
        return NULL;
    }
    for (size_t i = 0; i < file.e_phnum; i++) {
        if (pread(fd, &segment, sizeof(segment), (off_t)(file.e_phoff + i * sizeof(segment))) !=
            (ssize_t)sizeof(segment))
            break;
        if (segment.p_type == PT_INTERP && pread(fd, loader, sizeof(loader) - 1, (off_t)segment.p_offset) < 0)
            loader[0] = '\0';
    }
    return xstrdup(loader);
}

/* The prefix is the folder above bin/. */
static void add_installation(json_t *trees, const char *program)
{
    AUTO_FREE char *copy = xstrdup(program);
    const char *prefix = dirname(dirname(copy));

    json_array_append_new(trees, json_string_nocheck(program));
    for (size_t i = 0; i < COUNT_OF(prefix_trees); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", strcmp(prefix, "/") == 0 ? "" : prefix, prefix_trees[i]);

        json_array_append_new(trees, json_string_nocheck(path));
    }
}

/* A virtual environment made with --copies has no link to its base, only a `home = .../bin` line. */
static void add_base_of_environment(json_t *trees, const char *program)
{
    AUTO_FREE char *copy = xstrdup(program);
    AUTO_FREE char *path = xasprintf("%s/pyvenv.cfg", dirname(dirname(copy)));
    AUTO_BUFFER struct buffer text = {.cap = 64 * KIB};
    static const char key[] = "home = /";

    for (char *rest = buffer_try_file(&text, AT_FDCWD, path), *line; (line = strsep(&rest, "\r\n"));) {
        if (strncmp(line, key, strlen(key)) == 0) {
            AUTO_FREE char *base = xasprintf("/%s/python3", line + strlen(key));

            add_installation(trees, base);
        }
    }
}

/* Resolves the folders but not the last link, so that no ".." is left. */
static char *tidy(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    AUTO_FREE char *folder = xmemdup((struct bytes){path, (size_t)(name - path)});
    AUTO_FREE char *resolved = realpath(folder, NULL);

    return xasprintf("%s/%s", resolved ? resolved : folder, name);
}

int host_python_find(const char *path, struct host_python *out, struct error *err)
{
    *out = (struct host_python){.loader = read_loader(path, err)};
    if (!out->loader)
        return error_prefix(err, PYTHON_UNUSABLE);
    out->path = tidy(path);
    AUTO_FREE char *real = realpath(out->path, NULL);

    out->trees = json_array();
    for (size_t i = 0; i < COUNT_OF(system_trees); i++)
        json_array_append_new(out->trees, json_string(system_trees[i]));
    add_installation(out->trees, real ? real : out->path);
    add_installation(out->trees, out->path);
    add_base_of_environment(out->trees, out->path);
    if (*out->loader)
        json_array_append_new(out->trees, json_string_nocheck(out->loader));
    return 0;
}

void host_python_describe(const struct host_python *interpreter, struct survey *survey, struct arena *memory)
{
    survey->python = arena_printf(memory, "%s", interpreter->path);
    survey->loader = arena_printf(memory, "%s", interpreter->loader);
    JSON_FOR_EACH (tree, interpreter->trees)
        *ARENA_APPEND(memory, &survey->trees) = arena_printf(memory, "%s", json_string_value(tree));
}

void host_python_release(struct host_python *interpreter)
{
    free(interpreter->path);
    free(interpreter->loader);
    json_decref(interpreter->trees);
    *interpreter = (struct host_python){0};
}
