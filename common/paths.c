#include "common/paths.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>

#include "common/buffer.h"

/* From the binary's folder: in a build, then in an installation. */
static const char *const data_folders[] = {"lib/lockgate", "../lib/lockgate"};

char *paths_executable(struct error *err)
{
    char *path = realpath("/proc/self/exe", NULL);

    if (!path)
        error_format_system(err, "find the lockgate binary through /proc/self/exe");
    return path;
}

char *paths_data(const char *name, struct error *err)
{
    AUTO_FREE char *executable = paths_executable(err);

    if (!executable)
        return NULL;
    const char *folder = dirname(executable);
    for (size_t i = 0; i < COUNT_OF(data_folders); i++) {
        AUTO_FREE char *candidate = xasprintf("%s/%s/%s", folder, data_folders[i], name);
        char *found = realpath(candidate, NULL);

        if (found)
            return found;
    }
    error_format(err, 0, "cannot find lib/lockgate/%s in or beside %s (build or install lockgate again)",
                 name, folder);
    return NULL;
}

char *paths_read_data(const char *name, struct error *err)
{
    AUTO_FREE char *path = paths_data(name, err);
    AUTO_BUFFER struct buffer text = {0};

    return path && buffer_read_file(&text, AT_FDCWD, path, err) == 0 ? buffer_take(&text) : NULL;
}
