#include "executor/shim/shim.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/io.h"

int shim_await_save(struct error *err)
{
    char word;

    return read(SHIM_FD_CONTROL, &word, 1) == 1 ? 0 : error_set(err, "the snapshot is no longer wanted");
}

int shim_report_saved(struct error *err)
{
    return io_write_all(SHIM_FD_CONTROL, bytes_of("."), err);
}

char *shim_path_of(int fd)
{
    return xasprintf("/proc/self/fd/%d", fd);
}

int shim_execute(const struct shim *shim, const char *const *const *lists, struct error *err)
{
    size_t count = 1;

    for (const char *const *const *list = lists; *list; list++)
        for (const char *const *word = *list; *word; word++)
            count++;
    AUTO_FREE const char **command = xcalloc(count + 1, sizeof(*command));
    const char **next = command;

    *next++ = shim->program;
    for (const char *const *const *list = lists; *list; list++)
        for (const char *const *word = *list; *word; word++)
            *next++ = *word;
    execv(shim->program, (char *const *)command);
    return error_system(err, "start %s (every user must be able to run it)", shim->program);
}
