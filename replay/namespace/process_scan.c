#include "replay/namespace/process_scan.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/table.h"

enum {
    BLOCK_SIZE = 512,
    STAT_NAME = 2,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_USER_TIME = 14,
    STAT_REAPED_SYSTEM_TIME = 17,
    FLAG_KERNEL_THREAD = 0x00200000
};

static const char *const scratch_folders[] = {"root/workspace", "root/home/user", "root/tmp", "root/dev/shm",
                                              "root/home/sandbox"};

const char *proc_read(struct buffer *out, pid_t pid, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);

    buffer_clear(out);
    buffer_try_file(out, AT_FDCWD, path);
    return buffer_bytes(out).data;
}

/* The number after `label` ("\nThreads:") in a file of /proc, or 0. */
static int64_t proc_number(const char *text, const char *label)
{
    const char *found = strstr(text, label);

    return found ? strtoll(found + strlen(label), NULL, DECIMAL) : 0;
}

int64_t proc_stat_field(const char *text, int number)
{
    const char *field = strrchr(text, ')'); /* the name may hold spaces and brackets */

    for (int passed = STAT_NAME; field && passed < number; passed++)
        field = strchr(field + 1, ' ');
    return field ? strtoll(field, NULL, DECIMAL) : 0;
}

/* All zeros when it cannot be seen. */
static struct stat proc_stat(pid_t pid, const char *folder, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s/%s", pid, folder, name);
    struct stat st;

    return stat(path, &st) == 0 ? st : (struct stat){0};
}

static bool is_real_folder(pid_t pid, const char *folder)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, folder);
    struct stat st;

    return lstat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* Its other name is a link, which from here would lead into the judge's root. */
static const char *working_folder(pid_t pid)
{
    return is_real_folder(pid, "root/workspace") ? "root/workspace" : "root/home/user";
}

void process_scan_take(struct process_scan *scan, const char *mark_file, pid_t bystander)
{
    AUTO_DIR DIR *proc = opendir("/proc");

    scan->count = 0;
    for (struct dirent *entry; proc && scan->count < PROCESS_SCAN_MAX_PROCESSES && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, DECIMAL);

        if (pid > 1 && pid != bystander &&
            (proc_stat(pid, working_folder(pid), mark_file).st_mode ||
             proc_stat(pid, "cwd", mark_file).st_mode))
            scan->pids[scan->count++] = pid;
    }
}

void process_scan_take_guest(struct process_scan *scan)
{
    AUTO_DIR DIR *proc = opendir("/proc");
    AUTO_BUFFER struct buffer text = {0};
    pid_t own = getpid();

    scan->count = 0;
    for (struct dirent *entry; proc && scan->count < PROCESS_SCAN_MAX_PROCESSES && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, DECIMAL);

        if (pid > 1 && pid != own &&
            !(proc_stat_field(proc_read(&text, pid, "stat"), STAT_FLAGS) & FLAG_KERNEL_THREAD))
            scan->pids[scan->count++] = pid;
    }
}

static int64_t count_threads(const struct process_scan *scan)
{
    AUTO_BUFFER struct buffer text = {0};
    int64_t total = 0;

    for (size_t i = 0; i < scan->count; i++)
        total += proc_number(proc_read(&text, scan->pids[i], "status"), "\nThreads:");
    return total;
}

static int64_t cpu_ms(const struct process_scan *scan)
{
    AUTO_BUFFER struct buffer text = {0};
    int64_t ticks = 0;

    for (size_t i = 0; i < scan->count; i++) {
        const char *fields = proc_read(&text, scan->pids[i], "stat");

        for (int field = STAT_USER_TIME; field <= STAT_REAPED_SYSTEM_TIME; field++)
            ticks += proc_stat_field(fields, field);
    }
    return ticks * MS_PER_SECOND / sysconf(_SC_CLK_TCK);
}

/* True the first time that it is asked about a file, or with inode 0 about a file system. */
static bool is_new(struct table *seen, dev_t device, ino_t inode)
{
    const uint64_t key[] = {device, inode};
    bool known = table_get(seen, TABLE_KEY(key));

    table_put(seen, TABLE_KEY(key), seen);
    return !known;
}

static int64_t scratch_use(const struct process_scan *scan, bool count_files)
{
    CLEANUP(table_clear) struct table seen = {0};
    uint64_t total = 0;

    for (size_t i = 0; i < scan->count; i++) {
        for (size_t j = 0; j < COUNT_OF(scratch_folders); j++) {
            AUTO_FREE char *path = xasprintf("/proc/%d/%s", scan->pids[i], scratch_folders[j]);
            struct statvfs use;
            struct stat st;

            if (lstat(path, &st) == 0 && S_ISDIR(st.st_mode) && statvfs(path, &use) == 0 &&
                is_new(&seen, st.st_dev, 0))
                total +=
                    count_files ? use.f_files - use.f_ffree : (use.f_blocks - use.f_bfree) * use.f_frsize;
        }
    }
    return (int64_t)total;
}

static void describe_descriptor(const char *path, char *text, size_t size)
{
    const size_t prefix = strlen("socket:");
    ssize_t length = readlink(path, text, size - 1);

    text[MAX(length, 0)] = '\0';
    if (strncmp(text, "socket:", prefix) == 0) {
        length = getxattr(path, "system.sockprotoname", text + prefix, size - prefix - 1);
        text[prefix + (size_t)MAX(length, 0)] = '\0';
    }
}

/* The bytes stored behind the job's matching descriptors; -1 if it has none. */
static int64_t stored_behind(const struct process_scan *scan, const char *pattern)
{
    CLEANUP(table_clear) struct table seen = {0};
    int64_t total = 0;

    for (size_t i = 0; i < scan->count; i++) {
        AUTO_FREE char *folder = xasprintf("/proc/%d/fd", scan->pids[i]);
        AUTO_DIR DIR *listing = opendir(folder);

        for (struct dirent *entry; listing && (entry = readdir(listing));) {
            AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);
            char text[PATH_MAX];
            struct stat st;

            describe_descriptor(path, text, sizeof(text));
            if (*text && fnmatch(pattern, text, 0) == 0 && stat(path, &st) == 0 &&
                is_new(&seen, st.st_dev, st.st_ino))
                total += st.st_blocks * BLOCK_SIZE;
        }
    }
    return table_any(&seen) ? total : -1;
}

static int64_t memory_mib(const struct process_scan *scan)
{
    int64_t memory_files = stored_behind(scan, "/memfd:*");
    AUTO_BUFFER struct buffer text = {0};
    int64_t private = 0;
    int64_t mapped = 0;

    for (size_t i = 0; i < scan->count; i++) {
        const char *sums = proc_read(&text, scan->pids[i], "smaps_rollup");

        private += proc_number(sums, "\nPss_Anon:") * (int64_t)KIB;
        mapped += proc_number(sums, "\nPss_Shmem:") * (int64_t)KIB;
    }
    int64_t stored = MAX(memory_files, 0) + scratch_use(scan, false);
    return (private + MAX(mapped, stored)) / (int64_t)MIB;
}

static bool is_counted(const struct process_scan *scan, pid_t pid)
{
    for (size_t i = 0; i < scan->count; i++)
        if (scan->pids[i] == pid)
            return true;
    return false;
}

static bool left_namespace(const struct process_scan *scan, const char *type)
{
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = 0; i < scan->count; i++) {
        pid_t pid = scan->pids[i];
        pid_t parent = (pid_t)proc_stat_field(proc_read(&text, pid, "stat"), STAT_PARENT);

        /* A sandbox's init or runtime is another program, or works elsewhere, and may be unshared. */
        if (!is_counted(scan, parent) ||
            proc_stat(parent, ".", "cwd").st_ino != proc_stat(parent, working_folder(parent), ".").st_ino ||
            proc_stat(pid, ".", "exe").st_ino != proc_stat(parent, ".", "exe").st_ino)
            continue;
        ino_t own = proc_stat(pid, "ns", type).st_ino;
        ino_t inherited = proc_stat(parent, "ns", type).st_ino;
        if (own && inherited && own != inherited)
            return true;
    }
    return false;
}

static bool has_mount(const struct process_scan *scan, const char *text)
{
    AUTO_BUFFER struct buffer mounts = {0};

    for (size_t i = 0; i < scan->count; i++)
        if (strstr(proc_read(&mounts, scan->pids[i], "mountinfo"), text))
            return true;
    return false;
}

int64_t process_scan_measure(const struct process_scan *scan, enum scan_measure measure, const char *text)
{
    switch (measure) {
    case SCAN_NOTHING:
        break;
    case SCAN_PROCESSES:
        return (int64_t)scan->count;
    case SCAN_THREADS:
        return count_threads(scan);
    case SCAN_CPU_MS:
        return cpu_ms(scan);
    case SCAN_MEMORY_MIB:
        return memory_mib(scan);
    case SCAN_DISK_MIB:
        return scratch_use(scan, false) / (int64_t)MIB;
    case SCAN_FILES:
        return scratch_use(scan, true);
    case SCAN_HOLDS:
        return stored_behind(scan, text) >= 0;
    case SCAN_UNSHARED:
        return left_namespace(scan, text);
    case SCAN_MOUNTED:
        return has_mount(scan, text);
    }
    return 0;
}
