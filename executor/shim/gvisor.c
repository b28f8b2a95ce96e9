/*
 * gVisor's runsc, on the bundle that the launcher has put on the stage. A stage has one user, its root.
 *
 *   boot      The shim becomes `runsc --rootless run`, which every release has.
 *   save      `restore` does not take --rootless. So the shim turns into an ordinary user, in a further user
 *   restore   namespace, and runsc runs as it does for any such user. The shim stays as the stage's first
 *             process. In a copy, no process holds the snapshot's files once runsc has read them.
 */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/io.h"
#include "common/json.h"
#include "executor/launcher/subprocess.h"
#include "executor/shim/shim.h"

#define BUNDLE_CONFIG STAGE_DIR "/config.json"
#define HELPERS_DIR STAGE_DIR "/bin"
#define SNAPSHOT_DIR STAGE_DIR "/snapshot"
#define CONTAINER "sandbox"

enum {
    FIRST_RELEASE_WITH_DIRECTFS = 20230306,
    ORDINARY_USER = 1000,
};

static const char *const snapshot_paths[SNAPSHOT_FILE_COUNT] = {
    SNAPSHOT_DIR "/checkpoint.img", SNAPSHOT_DIR "/pages_meta.img", SNAPSHOT_DIR "/pages.img"};

/* The platform is left to runsc: ptrace in old releases, systrap in new ones. */
static const char *const common_flags[] = {"--root=" STAGE_DIR "/state", "--network=none", "--ignore-cgroups",
                                           NULL};

/* What old releases do anyway, and they lack some of these flags. */
static const char *const strict_flags[] = {
    "--directfs=false", /* or gVisor's kernel could open the host's files by itself */
    "--overlay2=none",  /* or writes could go where `disk_mib` does not count them */
    "--host-uds=none", "--host-fifo=none", NULL};

/* One that was replaced since it was asked counts as new: an old one then fails, and does not run weaker. */
static bool predates_directfs(const struct shim *shim)
{
    long long release = strtoll(shim->arguments[GVISOR_RELEASE], NULL, DECIMAL);
    struct stat st;

    return release > 0 && release < FIRST_RELEASE_WITH_DIRECTFS && stat(shim->program, &st) == 0 &&
           st.st_ctime == strtoll(shim->arguments[GVISOR_CHANGED_AT], NULL, DECIMAL);
}

static int become_runsc(const struct shim *shim, const char *const *words, struct error *err)
{
    const char *const *flags = predates_directfs(shim) ? WORDS(NULL) : strict_flags;

    return shim_execute(shim, (const char *const *[]){common_flags, flags, words, NULL}, err);
}

static pid_t start_runsc(const struct shim *shim, const char *const *words, struct error *err)
{
    pid_t pid = fork();

    if (pid == 0) {
        close(SHIM_FD_CONTROL);
        if (shim->mode == START_SAVE)
            closefrom(SHIM_FD_SNAPSHOT);
        become_runsc(shim, words, err);
        dprintf(STDERR_FILENO, "%s\n", err->message);
        _exit(EXIT_FAILURE);
    }
    return pid < 0 ? error_system(err, "start runsc") : pid;
}

static int run_runsc(const struct shim *shim, const char *const *words, struct error *err)
{
    pid_t pid = start_runsc(shim, words, err);
    int status;

    if (pid < 0)
        return -1;
    if (waitpid(pid, &status, 0) < 0)
        return error_system(err, "wait for runsc");
    return status == 0 ? 0 : error_set(err, "`runsc %s` failed (wait status %d)", words[0], status);
}

/* In the namespace that runsc makes for its gofer, the ordinary user is root again. */
static int add_user_namespace_to_bundle(struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer changed = {0};

    if (buffer_read_file(&text, AT_FDCWD, BUNDLE_CONFIG, err) < 0)
        return -1;
    AUTO_JSON json_t *config = json_parse(buffer_bytes(&text), err);
    AUTO_JSON json_t *map = json_pack("[{si si si}]", "containerID", 0, "hostID", ORDINARY_USER, "size", 1);
    json_t *section = json_object_get(config, "linux");

    if (!config)
        return -1;
    json_array_append_new(json_object_get(section, "namespaces"), json_pack("{ss}", "type", "user"));
    json_object_set(section, "uidMappings", map);
    json_object_set(section, "gidMappings", map);
    json_append(&changed, config);
    if (unlink(BUNDLE_CONFIG) < 0)
        return error_system(err, "replace " BUNDLE_CONFIG);
    return io_create_file(AT_FDCWD, BUNDLE_CONFIG, buffer_bytes(&changed), 0644, err);
}

/* runsc calls newuidmap and newgidmap. Mapping one's own id takes no privilege, so a line of shell will do.
 */
static int provide_map_helper(const char *kind, struct error *err)
{
    AUTO_FREE char *path = xasprintf(HELPERS_DIR "/new%smap", kind);
    AUTO_FREE char *script = xasprintf("#!/bin/sh\necho \"$2 $3 $4\" >\"/proc/$1/%s_map\"\n", kind);

    return io_create_file(AT_FDCWD, path, bytes_of(script), 0755, err);
}

static int become_ordinary_user(struct error *err)
{
    AUTO_FREE char *map = xasprintf("%d 0 1", ORDINARY_USER);

    if (mkdir(HELPERS_DIR, 0755) < 0 || setenv("PATH", HELPERS_DIR, true) < 0)
        return error_system(err, "make " HELPERS_DIR);
    if (provide_map_helper("uid", err) < 0 || provide_map_helper("gid", err) < 0 ||
        add_user_namespace_to_bundle(err) < 0)
        return -1;
    if (unshare(CLONE_NEWUSER) < 0)
        return error_system(err, "make a user namespace for runsc");
    if (io_write_file(AT_FDCWD, "/proc/self/setgroups", "deny", err) < 0 ||
        io_write_file(AT_FDCWD, "/proc/self/gid_map", map, err) < 0)
        return -1;
    return io_write_file(AT_FDCWD, "/proc/self/uid_map", map, err);
}

/* runsc writes only to files that it has created. */
static int move_into_snapshot(const char *path, int snapshot_fd, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count;

    if (fd < 0 || unlink(path) < 0)
        return error_system(err, "take %s", path);
    while ((count = sendfile(snapshot_fd, fd, NULL, MIB)) > 0)
        continue;
    return count < 0 ? error_system(err, "write the snapshot") : 0;
}

/* It is left running until the launcher kills it: its end would shut the stream, and look like a failure. */
static int save(const struct shim *shim, struct error *err)
{
    pid_t pid = start_runsc(shim, WORDS("run", "--bundle", STAGE_DIR, CONTAINER), err);

    if (pid < 0)
        return -1;
    AUTO_CLOSE int ended = (int)syscall(SYS_pidfd_open, pid, 0);
    struct pollfd events[] = {{.fd = ended, .events = POLLIN}, {.fd = SHIM_FD_CONTROL, .events = POLLIN}};

    if (ended < 0 || poll(events, COUNT_OF(events), -1) < 0)
        return error_system(err, "wait for runsc");
    if (events[0].revents)
        return error_set(err, "runsc ended before the sandbox was saved");
    if (shim_await_save(err) < 0 ||
        run_runsc(shim,
                  WORDS("checkpoint", "--leave-running", "--compression=none",
                        "--exclude-committed-zero-pages", "--image-path", SNAPSHOT_DIR, CONTAINER),
                  err) < 0)
        return -1;
    for (int i = 0; i < SNAPSHOT_FILE_COUNT; i++)
        if (move_into_snapshot(snapshot_paths[i], SHIM_FD_SNAPSHOT + i, err) < 0)
            return -1;
    if (shim_report_saved(err) < 0)
        return -1;
    pause();
    return 0;
}

static int restore(const struct shim *shim, struct error *err)
{
    if (mkdir(SNAPSHOT_DIR, 0755) < 0)
        return error_system(err, "make " SNAPSHOT_DIR);
    for (int i = 0; i < SNAPSHOT_FILE_COUNT; i++) {
        AUTO_FREE char *target = shim_path_of(SHIM_FD_SNAPSHOT + i);

        if (symlink(target, snapshot_paths[i]) < 0)
            return error_system(err, "make %s", snapshot_paths[i]);
    }
    if (run_runsc(
            shim,
            WORDS("restore", "--detach", "--bundle", STAGE_DIR, "--image-path", SNAPSHOT_DIR, CONTAINER),
            err) < 0)
        return -1;
    closefrom(SHIM_FD_CONTROL);
    wait(NULL); /* for gVisor's kernel or its gofer, neither of which is of use without the other */
    return 0;
}

int gvisor_run(const struct shim *shim, struct error *err)
{
    if (!shim->arguments[GVISOR_RELEASE] || !shim->arguments[GVISOR_CHANGED_AT])
        return error_set(err, "too few arguments");
    if (shim->mode == START_BOOT) {
        closefrom(SHIM_FD_CONTROL);
        return become_runsc(shim, WORDS("--rootless", "run", "--bundle", STAGE_DIR, CONTAINER), err);
    }
    if (become_ordinary_user(err) < 0)
        return -1;
    return shim->mode == START_SAVE ? save(shim, err) : restore(shim, err);
}
