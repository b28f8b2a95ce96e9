#include "replay/namespace/temporary_folder.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/io.h"

static void remove_at_hang_up(int lifeline, const char *path)
{
    sigset_t all;
    char nothing;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setsid();
    dup2(lifeline, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    if (read(STDIN_FILENO, &nothing, 1) == 0)
        io_remove_tree(path);
}

int temporary_folder_make(struct temporary_folder *folder, struct error *err)
{
    const char *chosen = getenv("TMPDIR");
    const char *parent = chosen && *chosen ? chosen : "/var/tmp";
    AUTO_FREE char *pattern = xasprintf("%s/lockgate-replay-XXXXXX", parent);
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int reader = ends[0];
    AUTO_CLOSE int writer = ends[1];
    if (!mkdtemp(pattern) || !(folder->path = realpath(pattern, NULL)))
        return error_system(err, "cannot make a folder in %s (TMPDIR names another place)", parent);
    folder->lifeline = fd_take(&writer);
    folder->remover = fork();
    if (folder->remover == 0) {
        remove_at_hang_up(reader, folder->path);
        _exit(EXIT_SUCCESS);
    }
    return folder->remover < 0 ? error_system(err, "fork") : 0;
}

void temporary_folder_remove(struct temporary_folder *folder)
{
    if (!folder->path)
        return;
    close(folder->lifeline);
    if (folder->remover > 0)
        waitpid(folder->remover, NULL, 0);
    else
        rmdir(folder->path);
    free(folder->path);
    *folder = (struct temporary_folder){0};
}
