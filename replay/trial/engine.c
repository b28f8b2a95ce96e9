#include "replay/trial/engine.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/process.h"

#define STORE "/var/lib/docker"
#define SOCKET_PATH "/run/docker.sock"
#define CGROUPS "/sys/fs/cgroup"

enum {
    FOLDER_MODE = 0755,
    MAX_ANSWER_SIZE = 16 * 1024,
    START_TIMEOUT_US = 300 * US_PER_SECOND,
    START_POLL_MS = 20,
    CLIENT_TIMEOUT_MS = 30 * 60 * MS_PER_SECOND
};

/* Those in which it has a cgroup of its own. It must be shown no other. */
static const char *const v1_controllers[] = {"memory", "pids", "cpu", "cpuacct", "devices"};

/* `membership` is /proc/self/cgroup. Controllers that share a hierarchy can only be mounted together. */
static bool mount_v1_controller(const char *membership, const char *name)
{
    AUTO_FREE char *lines = xstrdup(membership);
    AUTO_FREE char *path = xasprintf(CGROUPS "/%s", name);
    AUTO_FREE char *wanted = xasprintf(",%s,", name);

    for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && strsep(&line, ":") && line;) {
        const char *controllers = strsep(&line, ":");
        AUTO_FREE char *listed = xasprintf(",%s,", controllers);

        if (strstr(listed, wanted))
            return mkdir(path, FOLDER_MODE) == 0 && mount("cgroup", path, "cgroup", 0, controllers) == 0;
    }
    return true;
}

/* Its cgroup namespace starts at its own cgroup, so fresh mounts show nothing above that. */
static const char *prepare_mounts(void)
{
    AUTO_BUFFER struct buffer membership = {0};

    buffer_try_file(&membership, AT_FDCWD, "/proc/self/cgroup");
    bool is_unified = !strstr(buffer_bytes(&membership).data, "memory");
    if (mount("store", STORE, "tmpfs", 0, "mode=700,nr_inodes=0") < 0 ||
        mount("cgroups", CGROUPS, "tmpfs", 0, "mode=755") < 0)
        return "mount the engine's folders";
    if (is_unified) /* a cgroup that holds a process cannot limit its children */
        return mount("cgroup", CGROUPS, "cgroup2", 0, NULL) < 0 ||
                       mkdir(CGROUPS "/daemon", FOLDER_MODE) < 0 ||
                       io_write_file(AT_FDCWD, CGROUPS "/daemon/cgroup.procs", "0", IGNORE_ERROR) < 0
                   ? "give the engine its cgroup"
                   : NULL;
    for (size_t i = 0; i < COUNT_OF(v1_controllers); i++)
        if (!mount_v1_controller(buffer_bytes(&membership).data, v1_controllers[i]))
            return "give the engine its cgroups";
    return NULL;
}

/* The test namespace has no /etc/docker, so these are all of its settings. */
static int start_daemon(const struct fixture *fixture, int log, struct error *err)
{
    struct namespace_process process = {
        .argv = WORDS(fixture->setup->engine.daemon, "--host=unix://" SOCKET_PATH, "--group=root",
                      "--data-root=" STORE, "--bridge=none", "--iptables=false", "--ip6tables=false",
                      "--ip-forward=false", "--ip-masq=false", "--exec-opt=native.cgroupdriver=cgroupfs",
                      "--log-level=error"),
        .folder = "/",
        .member = MEMBER_ENGINE,
        .prepare = prepare_mounts,
        .fds = {{log, STDOUT_FILENO}, {log, STDERR_FILENO}},
    };
    int64_t deadline_us = clock_monotonic_us() + START_TIMEOUT_US;

    if (io_make_folders(AT_FDCWD, STORE, FOLDER_MODE, err) < 0)
        return -1;
    if (symlink("/run", "/var/run") < 0)
        return error_system(err, "link /var/run");
    pid_t daemon = fixture_spawn(fixture, process, NULL, err);
    if (daemon < 0)
        return -1;
    /* It listens before it is ready, and a client then waits. */
    while (access(SOCKET_PATH, F_OK) < 0) {
        if (waitpid(daemon, NULL, WNOHANG) != 0 || clock_monotonic_us() > deadline_us)
            return error_set(err, "the test namespace's dockerd did not start");
        poll(NULL, 0, START_POLL_MS);
    }
    return 0;
}

static int run_client(const struct fixture *fixture, const char *const *argv, int log, struct buffer *answer,
                      struct error *err)
{
    AUTO_CLOSE int output = io_memory_file("answer", bytes_of(""), err);
    struct namespace_process process = {argv, .folder = "/",
                                        .fds = {{output, STDOUT_FILENO}, {log, STDERR_FILENO}}};
    pid_t client = output < 0 ? -1 : fixture_spawn(fixture, process, NULL, err);

    if (client < 0)
        return -1;
    if (process_wait(client, CLIENT_TIMEOUT_MS) != 0)
        return error_set(err, "`%s %s` failed in the test namespace", argv[0], argv[1]);
    lseek(output, 0, SEEK_SET);
    return buffer_read_fd(answer, output, err);
}

static int load_image(const struct fixture *fixture, int log, struct error *err)
{
    const struct engine_image *image = &fixture->setup->engine;
    AUTO_BUFFER struct buffer answer = {.cap = MAX_ANSWER_SIZE};

    if (run_client(fixture, WORDS(image->client, "load", "--quiet", "--input", image->archive), log, &answer,
                   err) < 0)
        return -1;
    const char *word = strrchr(buffer_bytes(&answer).data, ' '); /* "Loaded image ID: sha256:..." */
    if (!word)
        return error_set(err, "%s did not say which image it loaded", image->client);
    AUTO_FREE char *id = xasprintf("%.*s", (int)strcspn(word + 1, "\n"), word + 1);
    return run_client(fixture, WORDS(image->client, "tag", "--", id, ENGINE_IMAGE_NAME), log, &answer, err);
}

int engine_start(struct fixture *fixture, struct error *err)
{
    AUTO_CLOSE int log = fixture_open_log(err);

    if (log < 0)
        return -1;
    if (start_daemon(fixture, log, err) < 0 || load_image(fixture, log, err) < 0)
        return fixture_add_service_log(err);
    return 0;
}
