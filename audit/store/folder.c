#include "audit/store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"

enum {
    LOCK_WAIT_US = 15 * US_PER_SECOND,
    LOCK_POLL_US = 2 * US_PER_MS
};

char *folder_path(const char *state)
{
    return xasprintf("%s/audit", state);
}

char *folder_head_path(const char *folder, const char *postgres)
{
    uint8_t digest[crypto_generichash_BYTES_MIN];
    char hex[sizeof(digest) * 2 + 1];

    if (!postgres)
        return xasprintf("%s/head.json", folder);
    crypto_generichash(digest, sizeof(digest), (const uint8_t *)postgres, strlen(postgres), NULL, 0);
    return xasprintf("%s/head-%s.json", folder, sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest)));
}

int folder_lock(const char *folder, struct error *err)
{
    int64_t deadline_us = clock_monotonic_us() + LOCK_WAIT_US;
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return error_system(err, "open %s", folder);
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_system(err, "lock %s", folder);
        if (clock_monotonic_us() > deadline_us)
            return error_set(err, "another lockgate keeps %s locked", folder);
        usleep(LOCK_POLL_US);
    }
    return fd_take(&fd);
}

int folder_replace_file(const char *path, struct bytes content, bool sync, struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_system(err, "create %s", draft);
    if (io_write_all(fd, content, err) < 0)
        return error_prefix(err, "%s", draft);
    if ((sync && fsync(fd) < 0) || rename(draft, path) < 0)
        return error_system(err, "write %s", path);
    return 0;
}
