#include "audit/lockdown.h"

#include "audit/store/postgres.h"
#include "common/confine.h"

#define FILE_SYSCALLS                                                                                 \
    "open", "openat", "stat", "lstat", "newfstatat", "statx", "access", "faccessat", "readlink",      \
        "readlinkat", "pread64", "pwrite64", "fsync", "fdatasync", "ftruncate", "unlink", "unlinkat", \
        "rename", "renameat", "renameat2", "geteuid", "flock"

static const char *const sqlite_syscalls[] = {FILE_SYSCALLS, "fallocate", "fstatfs",
                                              "fchown",      "fchmod",    NULL};

/* To connect again after the server went away, which takes name look-up and TLS. */
static const char *const postgres_syscalls[] = {
    FILE_SYSCALLS, "socket",      "connect", "bind",     "getsockopt", "setsockopt",
    "getsockname", "getpeername", "sendto",  "sendmmsg", "recvfrom",   "ioctl",
    "uname",       "getuid",      "getgid",  "getegid",  "getdents64", NULL,
};
static const char *const system_folders[] = {"/etc", "/usr", "/lib", "/lib64", "/run/systemd/resolve"};

static int confine_for_postgres(const struct store *store, struct error *err)
{
    AUTO_JSON json_t *files = postgres_client_files(store->db);
    AUTO_FREE struct path_rule *paths =
        xcalloc(1 + COUNT_OF(system_folders) + json_array_size(files), sizeof(*paths));
    size_t count = 0;

    paths[count++] = (struct path_rule){store->folder, PATH_READ | PATH_WRITE};
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        paths[count++] = (struct path_rule){system_folders[i], PATH_READ};
    for (size_t i = 0; i < json_array_size(files); i++)
        paths[count++] = (struct path_rule){json_string_value(json_array_get(files, i)), PATH_READ};
    return confine_self(
        &(struct confinement){.syscalls = postgres_syscalls, .paths = paths, .path_count = count}, err);
}

int lockdown_apply(const struct store *store, struct error *err)
{
    const struct path_rule folder = {store->folder, PATH_READ | PATH_WRITE};

    if (store->postgres)
        return confine_for_postgres(store, err);
    return confine_self(
        &(struct confinement){
            .syscalls = sqlite_syscalls, .threads = true, .paths = &folder, .path_count = 1},
        err);
}
