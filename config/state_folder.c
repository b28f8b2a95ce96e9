#include "config/state_folder.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static char *absolute(const char *path, struct error *err)
{
    if (path[0] == '/')
        return xstrdup(path);

    AUTO_FREE char *folder = getcwd(NULL, 0);
    if (!folder) {
        error_format_system(err, "find the current folder");
        return NULL;
    }
    return xasprintf("%s/%s", folder, path);
}

char *state_path(const char *flag, struct error *err)
{
    const char *xdg = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");

    if (flag)
        return absolute(flag, err);
    if (xdg && xdg[0] == '/')
        return xasprintf("%s/lockgate", xdg);
    if (!home || home[0] != '/') {
        const struct passwd *user = getpwuid(geteuid());

        home = user ? user->pw_dir : NULL;
    }
    if (!home) {
        error_format(err, 0, "there is no home folder to keep state in (use --state DIR)");
        return NULL;
    }
    return xasprintf("%s/.local/state/lockgate", home);
}
