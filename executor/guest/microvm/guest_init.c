/*
 * Pid 1 of a microVM, from the initial RAM disk. It mounts the image, makes a cgroup, gives up root and
 * becomes the relay. If it or the relay exits, the kernel panics, and that ends the machine.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "common/io.h"
#include "executor/guest/jail/loopback.h"
#include "executor/guest/jail/scratch.h"
#include "executor/guest/microvm/contract.h"
#include "executor/guest/microvm/resume.h"

#define ROOT "/root"
#define DISK "/dev/vda"
#define HOSTNAME "sandbox"

enum {
    LIST_SIZE = 16 * 1024,
    MAX_LIST_LENGTH = 64,
    MEMORY_LIMIT_FD = 3, /* as in runner/lockgate_runner/meter.py */
    RESUME_FD = 16,      /* as in snapshot.py there */
    MODULE_IS_COMPRESSED = 4,
};

struct string_list {
    char text[LIST_SIZE];
    char *items[MAX_LIST_LENGTH + 1];
};

struct guest {
    struct string_list modules;
    struct string_list command;
    struct string_list environment;
    struct string_list carried;
};

/* The kernel hands the parameters that it does not know to init, as its environment. */
static const char *parameter(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

static int read_list(const char *path, struct string_list *list, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, list->text, sizeof(list->text) - 1);
    size_t count = 0;

    if (size < 0)
        return error_system(err, "read %s", path);
    for (char *item = list->text; *item && count < MAX_LIST_LENGTH; item += strlen(item) + 1)
        list->items[count++] = item;
    return 0;
}

static int read_lists(struct guest *guest, struct error *err)
{
    if (read_list(GUEST_MODULE_LIST, &guest->modules, err) < 0 ||
        read_list(GUEST_COMMAND_LIST, &guest->command, err) < 0 ||
        read_list(GUEST_ENVIRONMENT_LIST, &guest->environment, err) < 0)
        return -1;
    return read_list(GUEST_CARRIED_LIST, &guest->carried, err);
}

static bool is_workspace(const struct guest *guest)
{
    for (char *const *variable = guest->environment.items; *variable; variable++)
        if (strcmp(*variable, "LOCKGATE_WORKSPACE=1") == 0)
            return true;
    return false;
}

/* Which depends on which differs between kernels, so one that lacks a symbol gets another turn. */
static int load_modules(struct guest *guest, struct error *err)
{
    char **paths = guest->modules.items;

    for (size_t next = 0; paths[0];) {
        AUTO_CLOSE int fd = open(paths[next], O_RDONLY | O_CLOEXEC);

        if (syscall(SYS_finit_module, fd, "", strstr(paths[next], ".ko.") ? MODULE_IS_COMPRESSED : 0) == 0) {
            paths[next] = paths[0];
            paths++;
            next = 0;
        } else if (errno != ENOENT || !paths[++next]) {
            return error_system(err, "load %s", paths[0]);
        }
    }
    return 0;
}

static int connect_stream(struct guest *guest, struct error *err)
{
    (void)guest;
    if (mount("dev", "/dev", "devtmpfs", MS_NOSUID, NULL) < 0)
        return error_system(err, "mount /dev");
    AUTO_CLOSE int fd = device_open(parameter(GUEST_STREAM), O_RDWR, err);
    if (fd < 0)
        return -1;
    return dup2(fd, STDIN_FILENO) < 0 || dup2(fd, STDOUT_FILENO) < 0 ? error_system(err, "dup2") : 0;
}

/* Before the cgroup, in which the helper has no place. */
static int prepare_for_snapshot(struct guest *guest, struct error *err)
{
    (void)guest;
    if (!*parameter(GUEST_RESUME))
        return 0;
    AUTO_CLOSE int fd = resume_prepare(parameter(GUEST_RESUME), err);
    if (fd < 0)
        return -1;
    return dup2(fd, RESUME_FD) < 0 ? error_system(err, "dup2") : 0;
}

static int bind_devices(const char *const *devices, struct error *err)
{
    for (; *devices; devices++) {
        AUTO_FREE char *target = xasprintf(ROOT "%s", *devices);

        if (mount(*devices, target, NULL, MS_BIND, NULL) < 0)
            return error_system(err, "mount %s", *devices);
    }
    return 0;
}

static int mount_root(struct guest *guest, struct error *err)
{
    int disk = device_open(DISK, O_RDONLY, IGNORE_ERROR); /* only to wait for it */
    AUTO_FREE char *runner_options = xasprintf("size=%zu,uid=%d", RUNNER_SPACE_BYTES, SANDBOX_UID);

    fd_close(&disk);
    if (mount(DISK, ROOT, "erofs", MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_system(err, "mount " DISK);
    if (mount("proc", ROOT "/proc", "proc", INERT, NULL) < 0 ||
        mount("runner", ROOT SANDBOX_RUNNER_DIR, "tmpfs", INERT, runner_options) < 0)
        return error_system(err, "mount /proc and " SANDBOX_RUNNER_DIR);
    if (bind_devices(WORDS("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"), err) < 0)
        return -1;
    return is_workspace(guest) ? bind_devices(WORDS("/dev/tty", "/dev/full"), err) : 0;
}

static size_t packages_bytes(void)
{
    return strtoull(parameter(GUEST_PACKAGES), NULL, DECIMAL);
}

/* The relay fills it. Compiled extensions must load from there. */
static int mount_packages(struct guest *guest, struct error *err)
{
    AUTO_FREE char *options = xasprintf("size=%zu,mode=755,uid=%d", packages_bytes(), SANDBOX_UID);

    (void)guest;
    if (packages_bytes() > 0 &&
        (mkdir(ROOT SANDBOX_PACKAGES_DIR, 0755) < 0 ||
         mount("packages", ROOT SANDBOX_PACKAGES_DIR, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0))
        return error_system(err, "mount " SANDBOX_PACKAGES_DIR);
    return 0;
}

/* The job can read its cgroup. Only the relay can change it, by the descriptor that is opened here. */
static int enter_cgroup(struct guest *guest, struct error *err)
{
    (void)guest;
    if (mount("cgroup", "/cgroup", "cgroup2", INERT, NULL) < 0 || chdir("/cgroup") < 0 ||
        mkdir("job", 0755) < 0 || mount("job", ROOT "/sys/fs/cgroup", NULL, MS_BIND, NULL) < 0)
        return error_system(err, "make the cgroup");
    if (io_write_file(AT_FDCWD, "cgroup.subtree_control", "+memory +pids", err) < 0 ||
        io_write_file(AT_FDCWD, "job/memory.max", parameter(GUEST_MEMORY), err) < 0 ||
        io_write_file(AT_FDCWD, "job/pids.max", parameter(GUEST_PROCESSES), err) < 0 ||
        io_write_file(AT_FDCWD, "job/cgroup.procs", "0", err) < 0)
        return -1;
    return dup2(open("job/memory.max", O_WRONLY), MEMORY_LIMIT_FD) < 0 ? error_system(err, "open memory.max")
                                                                       : 0;
}

static int enter_root(struct guest *guest, struct error *err)
{
    struct scratch_spec scratch = {.size_bytes = strtoull(parameter(GUEST_DISK), NULL, DECIMAL),
                                   .memory_bytes = strtoull(parameter(GUEST_MEMORY), NULL, DECIMAL) -
                                                   RELAY_MEMORY_BYTES - packages_bytes(),
                                   .is_workspace = is_workspace(guest)};

    memcpy(scratch.carried, guest->carried.text, sizeof(scratch.carried));
    if (chdir(ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_system(err, "enter the root");
    if (setresgid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) < 0 || sethostname(HOSTNAME, strlen(HOSTNAME)) < 0)
        return error_system(err, "name the machine");
    if (scratch_mount(&scratch, SANDBOX_UID, err) < 0)
        return -1;
    if (mount(SANDBOX_MEMINFO, "/proc/meminfo", NULL, MS_BIND, NULL) < 0)
        return error_system(err, "cover /proc/meminfo");
    for (const char *const *folder = WORDS(SANDBOX_WORKSPACE_DIR, "/tmp", "/dev/shm", SANDBOX_HOME_DIR,
                                           SANDBOX_MEMINFO, SANDBOX_MEMORY_MAX);
         *folder; folder++)
        if (chown(*folder, SANDBOX_UID, SANDBOX_UID) < 0)
            return error_system(err, "hand over %s", *folder);
    return 0;
}

static int equip_workspace(struct guest *guest, struct error *err)
{
    return is_workspace(guest) ? scratch_mount_terminals(err) : 0;
}

/* A workspace's own, and where the relay listens for the proxy. Any other job can open no socket there. */
static int raise_loopback(struct guest *guest, struct error *err)
{
    (void)guest;
    return loopback_raise(err);
}

static int become_relay(struct guest *guest, struct error *err)
{
    if (setresuid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID) < 0)
        return error_system(err, "give up root");
    execve(guest->command.items[0], guest->command.items, guest->environment.items);
    return error_system(err, "start %s", guest->command.items[0]);
}

/* Order matters: each step leaves something behind that an earlier one needs. */
static int (*const steps[])(struct guest *guest, struct error *err) = {
    read_lists,   load_modules, connect_stream,  prepare_for_snapshot, mount_root,   mount_packages,
    enter_cgroup, enter_root,   equip_workspace, raise_loopback,       become_relay,
};

int main(void)
{
    static struct guest guest;
    struct error err;

    if (getpid() != 1)
        return EXIT_FAILURE;
    for (size_t i = 0; i < COUNT_OF(steps) && steps[i](&guest, &err) == 0; i++)
        continue;
    fprintf(stderr, "the guest cannot start: %s\n", err.message);
    tcdrain(STDERR_FILENO);
    return EXIT_FAILURE;
}
