#include "config/interpreter.h"

#include <string.h>

#include "common/process.h"
#include "config/read.h"

char *config_find_python(const char *name, const char *folder, struct error *err)
{
    static const char *const suffixes[] = {"", "/bin/python3", "/bin/python"};
    char *command = strchr(name, '/') ? NULL : process_find_command(name);

    if (command)
        return command;

    AUTO_FREE char *path = config_path(folder, name);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        AUTO_FREE char *candidate = xasprintf("%s%s", path, suffixes[i]);

        if (process_can_execute(candidate))
            return xstrdup(candidate);
    }
    error_format(err, 0, "there is no Python interpreter or virtual environment at %s", path);
    return NULL;
}
