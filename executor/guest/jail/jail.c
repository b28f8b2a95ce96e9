#include "executor/guest/jail/jail.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/confinement/landlock.h"
#include "common/confinement/privileges.h"
#include "executor/guest/jail/loopback.h"
#include "executor/guest/jail/scratch.h"
#include "executor/guest/jail/workspace_proc.h"

/* Newer than the oldest supported headers. */
#define FILTER_FLAG_WAIT_KILLABLE (1U << 5)

enum {
    OPEN_FILES_SOFT = 1024,
    OPEN_FILES_HARD = 4096,
    WORKSPACE_OPEN_FILES_SOFT = 4096,
    WORKSPACE_OPEN_FILES_HARD = 16384,
    PENDING_SIGNALS = 1024,
    SOCKET_TABLE_PEEK = 256
};

struct jail {
    const struct zygote_setup *setup;
    const struct job_filters *filters;
    const struct spawn_request *request;
    const struct fd_list *fds;
    int channel_fd;
    int denial_fd;    /* seccomp's notifications, for the executor */
    int proxy_fd;     /* likewise */
    int network_fd;   /* likewise */
    int protocols_fd; /* likewise */
    int sockstat_fd;  /* likewise */
    bool has_network;
    bool is_workspace;
};

/*
 * cgroup v1 moves a process only if the file was opened by that process's user or by the machine's root. The
 * launcher is neither when it is root of a user namespace, as in an unprivileged container.
 */
static int join_cgroup(int join_fd, struct error *err)
{
    if (io_write_all(join_fd, bytes_of("0"), err) == 0)
        return 0;
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", join_fd);
    return err->number == EACCES ? io_write_file(AT_FDCWD, path, "0", err) : -1;
}

static int join_cgroups(struct jail *jail, struct error *err)
{
    for (size_t i = SPAWN_FD_FIRST_CGROUP; i + jail->request->borrows_network < jail->fds->count; i++)
        if (join_cgroup(jail->fds->fds[i], err) < 0)
            return -1;
    return 0;
}

/* Unix sockets that hold each other outlive their processes, until the kernel collects them. */
static bool network_is_empty(void)
{
    AUTO_CLOSE int fd = open("/proc/self/net/unix", O_RDONLY | O_CLOEXEC);
    char table[SOCKET_TABLE_PEEK];
    ssize_t size = fd < 0 ? -1 : read(fd, table, sizeof(table));

    return size > 0 && memchr(table, '\n', (size_t)size) == table + size - 1; /* only the heading */
}

static int borrow_network(struct jail *jail, struct error *err)
{
    if (!jail->request->borrows_network)
        return 0;
    if (setns(jail->fds->fds[jail->fds->count - 1], CLONE_NEWNET) < 0)
        return error_system(err, "enter it");
    jail->has_network = network_is_empty();
    return 0;
}

/* Whatever a preloaded library left open would otherwise be shared by every job, offset and all. */
static int keep_only_own_descriptors(struct jail *jail, struct error *err)
{
    const int *fds = jail->fds->fds;

    if (dup2(fds[SPAWN_FD_STDOUT], STDOUT_FILENO) < 0 || dup2(fds[SPAWN_FD_STDERR], STDERR_FILENO) < 0 ||
        dup3(fds[SPAWN_FD_CHANNEL], JOB_CHANNEL_FD, O_CLOEXEC) < 0)
        return error_system(err, "move them into place");
    jail->channel_fd = JOB_CHANNEL_FD;
    if (syscall(SYS_close_range, STDERR_FILENO + 1, JOB_CHANNEL_FD - 1, 0) < 0 ||
        syscall(SYS_close_range, JOB_CHANNEL_FD + 1, ~0U, 0) < 0 || close(STDIN_FILENO) < 0 ||
        open("/dev/null", O_RDONLY) != STDIN_FILENO)
        return error_system(err, "close the rest");
    return 0;
}

static int leave_namespaces(struct jail *jail, struct error *err)
{
    int flags = CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

    if (!jail->has_network && !(jail->setup->missing_layers & LAYER_NETWORK))
        flags |= CLONE_NEWNET;
    /* A process group reaches across pid namespaces: kill(0, ...) must not find the zygote's. */
    if (setsid() < 0 || unshare(flags) < 0)
        return error_system(err, "unshare");
    if (jail->setup->lends_network &&
        (jail->network_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC)) < 0)
        return error_system(err, "open the network namespace");
    return 0;
}

static int raise_loopback(struct jail *jail, struct error *err)
{
    if (!(jail->setup->has_proxy || jail->is_workspace) || jail->setup->missing_layers & LAYER_NETWORK)
        return 0;
    return jail->is_workspace ? loopback_raise_for_workspace(SANDBOX_PROCESS_DIR, err) : loopback_raise(err);
}

/* A socket stays in the namespace where it was made, so the proxy can answer here from outside. */
static int open_proxy_port(struct jail *jail, struct error *err)
{
    struct sockaddr_in port = {
        .sin_family = AF_INET, .sin_port = htons(SANDBOX_PROXY_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    if (!jail->setup->has_proxy)
        return 0;
    jail->proxy_fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (jail->proxy_fd < 0 || bind(jail->proxy_fd, (struct sockaddr *)&port, sizeof(port)) < 0 ||
        listen(jail->proxy_fd, OPEN_FILES_SOFT) < 0)
        return error_system(err, "listen on the loopback");
    return 0;
}

/* The kernel allows a new /proc only while the zygote's is still in sight. */
static int enter_image(struct error *err)
{
    if (mount(SANDBOX_IMAGE_DIR, SANDBOX_IMAGE_DIR, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_system(err, "mount the image");
    if (workspace_proc_mount(SANDBOX_IMAGE_DIR, err) < 0)
        return -1;
    if (chdir(SANDBOX_IMAGE_DIR) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_system(err, "enter the image");
    return 0;
}

static int mount_processes(struct jail *jail, struct error *err)
{
    if (jail->setup->has_image)
        return enter_image(err);
    return jail->is_workspace ? workspace_proc_mount("", err)
                              : scratch_mount_processes(SANDBOX_PROCESS_DIR, false, err);
}

/* By these the executor counts the namespace's sockets. */
static int open_socket_counts(struct jail *jail, struct error *err)
{
    if (jail->is_workspace &&
        ((jail->protocols_fd = open("/proc/self/net/protocols", O_RDONLY | O_CLOEXEC)) < 0 ||
         (jail->sockstat_fd = open("/proc/self/net/sockstat", O_RDONLY | O_CLOEXEC)) < 0))
        return error_system(err, "open them");
    return 0;
}

static int mount_terminals(struct jail *jail, struct error *err)
{
    return jail->is_workspace ? scratch_mount_terminals(err) : 0;
}

/* Capabilities are kept for now: the next steps need them, and so does Ubuntu's check on user namespaces. */
static int change_user(struct jail *jail, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];
    uint32_t id = jail->request->uid;

    if (syscall(SYS_capget, &header, held) < 0 || prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 ||
        setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0 || syscall(SYS_capset, &header, held) < 0)
        return error_system(err, "become %u", id);
    /* Changing user gave /proc/self to root. */
    return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 ? error_system(err, "take /proc/self back") : 0;
}

/* Its children inherit this. Landlock keeps them all from writing the file again. */
static int raise_oom_score(struct jail *jail, struct error *err)
{
    (void)jail;
    return io_write_file(AT_FDCWD, "/proc/self/oom_score_adj", JOB_OOM_SCORE, err);
}

/*
 * With this, a workspace's supervisor can stay below its children. The kernel lets it go no lower than a
 * privileged process last set it, and it must not leave the descriptor to the job's code.
 */
static int keep_oom_score_open(struct jail *jail, struct error *err)
{
    if (!jail->is_workspace)
        return 0;
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    return fd < 0 || dup3(fd, JOB_OOM_SCORE_FD, O_CLOEXEC) < 0 ? error_system(err, "open it") : 0;
}

static int mount_scratch(struct jail *jail, struct error *err)
{
    return scratch_mount(&jail->setup->scratch, jail->request->uid, err);
}

/* From this one, no capability reaches the mounts or any other namespace: they belong to its parent. */
static int enter_user_namespace(struct jail *jail, struct error *err)
{
    AUTO_FREE char *map = xasprintf("%d %u 1", SANDBOX_UID, jail->request->uid);

    if (unshare(CLONE_NEWUSER) < 0)
        return error_system(err, "unshare");
    if (io_write_file(AT_FDCWD, "/proc/self/setgroups", "deny", err) < 0 ||
        io_write_file(AT_FDCWD, "/proc/self/gid_map", map, err) < 0)
        return -1;
    return io_write_file(AT_FDCWD, "/proc/self/uid_map", map, err);
}

static int set_resource_limits(struct jail *jail, struct error *err)
{
    /* The kernel counts processes per user namespace, so this can stand in for the pids controller. */
    rlim_t processes = jail->setup->processes;
    const struct rlimit open_files =
        jail->is_workspace ? (struct rlimit){WORKSPACE_OPEN_FILES_SOFT, WORKSPACE_OPEN_FILES_HARD}
                           : (struct rlimit){OPEN_FILES_SOFT, OPEN_FILES_HARD};
    const struct {
        int resource;
        struct rlimit limit;
    } limits[] = {
        {RLIMIT_CORE, {1, 1}}, /* 0 would still be piped to the host's crash handler */
        {RLIMIT_MEMLOCK, {0, 0}},
        {RLIMIT_MSGQUEUE, {0, 0}},
        {RLIMIT_NICE, {0, 0}},
        {RLIMIT_NOFILE, open_files},
        {RLIMIT_NPROC, {processes, processes}},
        {RLIMIT_RTPRIO, {0, 0}},
        {RLIMIT_SIGPENDING, {PENDING_SIGNALS, PENDING_SIGNALS}},
    };

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit now;

        if (limits[i].resource == RLIMIT_NPROC && jail->setup->processes == 0)
            continue;
        if (getrlimit(limits[i].resource, &now) < 0)
            return error_system(err, "getrlimit");
        struct rlimit lower = {MIN(now.rlim_max, limits[i].limit.rlim_cur),
                               MIN(now.rlim_max, limits[i].limit.rlim_max)};
        if (setrlimit(limits[i].resource, &lower) < 0)
            return error_system(err, "setrlimit");
    }
    return 0;
}

static int drop_capabilities(struct jail *jail, struct error *err)
{
    (void)jail;
    return privileges_drop(err);
}

static int restrict_paths(struct jail *jail, struct error *err)
{
    const struct zygote_setup *setup = jail->setup;
    const struct path_rule rules[] = {
        {"/", jail->is_workspace ? PATH_READ | PATH_EXECUTE : PATH_READ},
        {SANDBOX_SCRATCH_DIR, PATH_WRITE},
        {SANDBOX_WORKSPACE_DIR, PATH_WRITE},
        {"/tmp", PATH_WRITE},
        {"/dev", PATH_WRITE},
        /* multiprocessing and joblib start new interpreters. */
        {setup->interpreter, PATH_EXECUTE},
        {setup->loader, PATH_EXECUTE},
    };

    if (setup->missing_layers & LAYER_LANDLOCK)
        return 0;
    return landlock_restrict(rules, COUNT_OF(rules), err);
}

static int load_program(const struct filter_program *filter, unsigned flags)
{
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->instructions};

    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

static int guard_supervisor(struct jail *jail, struct error *err)
{
    if (!jail->is_workspace || jail->setup->missing_layers & LAYER_SECCOMP)
        return 0;
    return load_program(&jail->filters->kill_guard, 0) < 0 ? error_system(err, "load") : 0;
}

static int load_filter(struct jail *jail, struct error *err)
{
    if (jail->setup->missing_layers & LAYER_SECCOMP)
        return 0;
    /* From Linux 5.19, a signal need not interrupt an execve that is being recorded. */
    if (jail->is_workspace)
        jail->denial_fd =
            load_program(&jail->filters->main, SECCOMP_FILTER_FLAG_NEW_LISTENER | FILTER_FLAG_WAIT_KILLABLE);
    if (jail->denial_fd < 0)
        jail->denial_fd = load_program(&jail->filters->main, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    return jail->denial_fd < 0 ? error_system(err, "load") : 0;
}

/* Order matters: each step gives up something that an earlier one needs. */
static const struct jail_step {
    const char *name;
    int (*take)(struct jail *jail, struct error *err);
} steps[] = {
    {"cgroups", join_cgroups}, /* first, so that all the rest is charged to the job */
    {"borrowed network", borrow_network},
    {"descriptors", keep_only_own_descriptors},
    {"namespaces", leave_namespaces},
    {"loopback", raise_loopback},
    {"proxy port", open_proxy_port},
    {"/proc", mount_processes},
    {"socket counts", open_socket_counts},
    {"terminals", mount_terminals},
    {"uid", change_user},
    {"oom score", raise_oom_score},
    {"oom score's file", keep_oom_score_open},
    {"scratch", mount_scratch}, /* as the job's user, who then owns the folders */
    {"user namespace", enter_user_namespace},
    {"rlimits", set_resource_limits},
    {"capabilities", drop_capabilities},
    {"landlock", restrict_paths},
    {"kill guard", guard_supervisor},
    {"seccomp", load_filter},
};

/* A message of protocol/message.h with one part, built here because the module links no JSON library. */
static bool tell_executor(const struct jail *jail, const char *header, const char *detail)
{
    struct fd_list fds = {0};

    if (jail->proxy_fd >= 0)
        fds.fds[fds.count++] = jail->proxy_fd;
    if (jail->network_fd >= 0)
        fds.fds[fds.count++] = jail->network_fd;
    if (jail->protocols_fd >= 0)
        fds.fds[fds.count++] = jail->protocols_fd;
    if (jail->sockstat_fd >= 0)
        fds.fds[fds.count++] = jail->sockstat_fd;
    if (jail->denial_fd >= 0)
        fds.fds[fds.count++] = jail->denial_fd;

    uint32_t detail_size = htole32((uint32_t)strlen(detail));
    uint32_t prefix[] = {
        htole32((uint32_t)(2 * sizeof(uint32_t) + strlen(header) + strlen(detail))),
        htole32((uint32_t)fds.count),
        htole32((uint32_t)strlen(header)),
    };
    struct iovec pieces[] = {
        {prefix, sizeof(prefix)},
        {(char *)header, strlen(header)},
        {&detail_size, sizeof(detail_size)},
        {(char *)detail, strlen(detail)},
    };

    return io_send(jail->channel_fd, pieces, COUNT_OF(pieces), &fds) > 0;
}

void jail_enter(const struct zygote_setup *setup, const struct job_filters *filters,
                const struct spawn_request *request, const struct fd_list *fds)
{
    struct jail jail = {setup,
                        filters,
                        request,
                        fds,
                        .channel_fd = fds->fds[SPAWN_FD_CHANNEL],
                        .denial_fd = -1,
                        .proxy_fd = -1,
                        .network_fd = -1,
                        .protocols_fd = -1,
                        .sockstat_fd = -1,
                        .is_workspace = setup->scratch.is_workspace};
    struct error err;

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        if (steps[i].take(&jail, &err) < 0) {
            error_format_prefix(&err, "%s", steps[i].name);
            tell_executor(&jail, "{\"type\":\"failed\"}", err.message);
            _exit(EXIT_FAILURE);
        }
    }
    if (!tell_executor(&jail, "{\"type\":\"jailed\"}", ""))
        _exit(EXIT_FAILURE);
    /* Whoever holds this decides on the refused calls, and could let them through. */
    fd_close(&jail.denial_fd);
    fd_close(&jail.proxy_fd);
    fd_close(&jail.network_fd);
    fd_close(&jail.protocols_fd);
    fd_close(&jail.sockstat_fd);
}
