/*
 * Preloaded into a workspace's programs, only where the kernel refuses AT_NO_AUTOMOUNT. Debian 12's gVisor
 * does, and its `ls` and `stat` pass that flag. A sandbox has no automounts, so the flag means nothing there.
 */
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct statx;

int statx(int folder_fd, const char *path, int flags, unsigned mask, struct statx *out);

int statx(int folder_fd, const char *path, int flags, unsigned mask, struct statx *out)
{
    return (int)syscall(SYS_statx, folder_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, out);
}
