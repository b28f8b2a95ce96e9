/*
 * Firecracker: one guest kernel, one read-only disk, one vsock and no network device.
 *
 *   shim         Describes the machine over the API socket. It then stays, and copies bytes between the
 *                stream and the one connection that the guest makes. The sandbox ends with it.
 *   Firecracker  Its child, with the log as its console. It never has the stream or the control socket.
 *
 * A snapshot is the guest's memory, which each copy maps privately, and the state of its devices.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/io.h"
#include "executor/guest/microvm/contract.h"
#include "executor/shim/firecracker_api.h"
#include "executor/shim/firecracker_jail.h"
#include "executor/shim/image_file.h"
#include "executor/shim/vm.h"

/* A snapshot holds the vsock's path and the image's, so each copy must have the same. */
#define API_PATH JAIL_FOLDER "/api"
#define VSOCK_PATH JAIL_FOLDER "/vsock"
#define KERNEL_PATH JAIL_FOLDER "/vmlinux"
#define RAM_DISK_PATH JAIL_FOLDER "/initrd"
/* Firecracker has just enough of a keyboard controller to hear of a reboot, at which it ends. */
#define OWN_PARAMETERS "reboot=k i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd"

enum {
    GUEST_CID = 3,
    MAX_CPUS = 32,
    RETRY_PAUSE_MS = 1,
    CHUNK_SIZE = 64 * 1024,
};

struct machine {
    struct vm vm;
    pid_t monitor;
    int monitor_fd; /* readable once it has ended */
    int kernel_fd;  /* a copy has neither of these two */
    int ram_disk_fd;
    int listener_fd; /* for the guest's call */
    int line_fd;     /* that call */
    FILE *api;
};

static struct sockaddr_un address_of(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    return address;
}

static int place_piece(enum image_piece piece, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (fd < 0)
        return error_system(err, "make %s", path);
    return image_copy(SHIM_FD_IMAGE, piece, fd, err) < 0 ? -1 : fd_take(&fd);
}

/* Firecracker passes the guest's call to a port on to the socket that has that port after its own name. */
static int prepare_files(struct machine *machine, enum start_mode mode, struct error *err)
{
    AUTO_FREE char *path = xasprintf(VSOCK_PATH "_%d", GUEST_VSOCK_PORT);
    struct sockaddr_un address = address_of(path);

    machine->listener_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(machine->listener_fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(machine->listener_fd, 1) < 0)
        return error_system(err, "listen for the guest");
    if (mode == START_RESTORE)
        return 0;
    if ((machine->kernel_fd = place_piece(IMAGE_VMLINUX, KERNEL_PATH, err)) < 0)
        return -1;
    return (machine->ram_disk_fd = place_piece(IMAGE_RAM_DISK, RAM_DISK_PATH, err)) < 0 ? -1 : 0;
}

static int become_monitor(const struct shim *shim, struct error *err)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

    if (dup2(nothing, STDIN_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0 ||
        close(SHIM_FD_CONTROL) < 0)
        return error_system(err, "arrange Firecracker's descriptors");
    if (jail_confine_monitor(shim, err) < 0)
        return -1;
    return shim_execute(
        shim, (const char *const *[]){WORDS("--api-sock", API_PATH, "--level", "Error"), NULL}, err);
}

static int start_monitor(struct machine *machine, const struct shim *shim, struct error *err)
{
    machine->monitor = fork();
    if (machine->monitor == 0) {
        become_monitor(shim, err);
        fprintf(stderr, "%s\n", err->message);
        _exit(EXIT_FAILURE);
    }
    if (machine->monitor < 0 || (machine->monitor_fd = (int)syscall(SYS_pidfd_open, machine->monitor, 0)) < 0)
        return error_system(err, "start Firecracker");
    return jail_confine_shim(err);
}

/* Returns 0 at the timeout or when `fd` is readable, and fails if Firecracker ends first. */
static int wait_for(const struct machine *machine, int fd, int timeout_ms, struct error *err)
{
    struct pollfd events[] = {{machine->monitor_fd, .events = POLLIN}, {fd, .events = POLLIN}};
    int status = 0;

    if (TEMP_FAILURE_RETRY(poll(events, COUNT_OF(events), timeout_ms)) < 0)
        return error_system(err, "wait for Firecracker");
    if (!events[0].revents)
        return 0;
    waitpid(machine->monitor, &status, 0);
    if (WIFSIGNALED(status))
        return error_set(err, "Firecracker was killed by signal %d", WTERMSIG(status));
    return error_set(err, "Firecracker ended with code %d before its guest was ready", WEXITSTATUS(status));
}

/* The executor ends a sandbox that takes too long to start. */
static int connect_api(struct machine *machine, struct error *err)
{
    struct sockaddr_un address = address_of(API_PATH);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    while (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        if (errno != ENOENT && errno != ECONNREFUSED)
            return error_system(err, "connect to Firecracker");
        if (wait_for(machine, -1, RETRY_PAUSE_MS, err) < 0)
            return -1;
    }
    if (!(machine->api = fdopen(fd, "r")))
        return error_system(err, "connect to Firecracker");
    fd_take(&fd);
    return 0;
}

static int put(const struct machine *machine, const char *path, json_t *body, struct error *err)
{
    return firecracker_ask(machine->api, "PUT", path, body, err);
}

static int boot(const struct machine *machine, bool will_be_saved, struct error *err)
{
    const struct vm *vm = &machine->vm;
    AUTO_FREE char *image = shim_path_of(SHIM_FD_IMAGE);

    if (put(machine, "/machine-config",
            json_pack("{si sI sb}", "vcpu_count", (int)MIN(vm->cpus, MAX_CPUS), "mem_size_mib",
                      (json_int_t)vm->memory_mib, "track_dirty_pages", will_be_saved),
            err) < 0 ||
        put(machine, "/boot-source",
            json_pack("{ss ss ss+}", "kernel_image_path", KERNEL_PATH, "initrd_path", RAM_DISK_PATH,
                      "boot_args", vm->parameters.data, " " OWN_PARAMETERS " " GUEST_STREAM "=" GUEST_VSOCK),
            err) < 0 ||
        put(machine, "/drives/image",
            json_pack("{ss ss sb sb}", "drive_id", "image", "path_on_host", image, "is_root_device", false,
                      "is_read_only", true),
            err) < 0 ||
        put(machine, "/vsock", json_pack("{si ss}", "guest_cid", GUEST_CID, "uds_path", VSOCK_PATH), err) <
            0 ||
        put(machine, "/actions", json_pack("{ss}", "action_type", "InstanceStart"), err) < 0)
        return -1;
    /* The guest has them now, and Firecracker would keep them open. */
    if (ftruncate(machine->kernel_fd, 0) < 0 || ftruncate(machine->ram_disk_fd, 0) < 0)
        return error_system(err, "free the kernel's copy");
    return 0;
}

static int restore(const struct machine *machine, struct error *err)
{
    AUTO_FREE char *memory = shim_path_of(MEMORY_FILE_FD);
    AUTO_FREE char *state = shim_path_of(STATE_FILE_FD);

    return put(machine, "/snapshot/load",
               json_pack("{ss s{ss ss} sb}", "snapshot_path", state, "mem_backend", "backend_type", "File",
                         "backend_path", memory, "resume_vm", true),
               err);
}

/* A machine's first "Diff" is a whole snapshot, with holes for the pages that were never written. */
static int save(const struct machine *machine, struct error *err)
{
    AUTO_FREE char *memory = shim_path_of(MEMORY_FILE_FD);
    AUTO_FREE char *state = shim_path_of(STATE_FILE_FD);

    if (shim_await_save(err) < 0 ||
        firecracker_ask(machine->api, "PATCH", "/vm", json_pack("{ss}", "state", "Paused"), err) < 0 ||
        put(machine, "/snapshot/create",
            json_pack("{ss ss ss}", "snapshot_type", "Diff", "snapshot_path", state, "mem_file_path", memory),
            err) < 0)
        return -1;
    return shim_report_saved(err);
}

/* After this, nothing listens to the guest, and nothing new can reach it or the API. */
static int take_call(struct machine *machine, struct error *err)
{
    if (wait_for(machine, machine->listener_fd, -1, err) < 0)
        return -1;
    machine->line_fd = accept4(machine->listener_fd, NULL, NULL, SOCK_CLOEXEC);
    if (machine->line_fd < 0 || unlink(API_PATH) < 0 || unlink(VSOCK_PATH) < 0)
        return error_system(err, "take the guest's call");
    fd_close(&machine->listener_fd);
    return 0;
}

/* Until either side closes. */
static void copy(int from, int to)
{
    char chunk[CHUNK_SIZE];
    ssize_t count;

    while ((count = TEMP_FAILURE_RETRY(read(from, chunk, sizeof(chunk)))) > 0)
        if (io_write_all(to, (struct bytes){chunk, (size_t)count}, IGNORE_ERROR) < 0)
            return;
}

/* A thread ends the sandbox by shutting the line. What the guest has sent by then is still passed on. */
static void *feed_guest(void *context)
{
    const struct machine *machine = context;

    copy(STDIN_FILENO, machine->line_fd);
    shutdown(machine->line_fd, SHUT_RDWR);
    return NULL;
}

static void *save_when_told(void *context)
{
    const struct machine *machine = context;
    struct error err;

    if (save(machine, &err) < 0) {
        fprintf(stderr, "%s\n", err.message);
        shutdown(machine->line_fd, SHUT_RDWR);
    }
    return NULL;
}

static int start_thread(void *(*run)(void *context), struct machine *machine, struct error *err)
{
    pthread_t thread;

    errno = pthread_create(&thread, NULL, run, machine);
    return errno == 0 ? 0 : error_system(err, "start a thread");
}

int firecracker_run(const struct shim *shim, struct error *err)
{
    /* Its threads use it until the shim exits, which also ends Firecracker. */
    static struct machine machine;
    bool is_copy = shim->mode == START_RESTORE;

    signal(SIGPIPE, SIG_IGN);
    if (vm_describe(&machine.vm, shim, GUEST_VSOCK, err) < 0 || jail_enter_root(err) < 0 ||
        prepare_files(&machine, shim->mode, err) < 0 || start_monitor(&machine, shim, err) < 0 ||
        connect_api(&machine, err) < 0)
        return -1;
    if ((is_copy ? restore(&machine, err) : boot(&machine, shim->mode == START_SAVE, err)) < 0 ||
        take_call(&machine, err) < 0 || (is_copy && vm_resume(machine.line_fd, err) < 0))
        return -1;
    if (shim->mode != START_SAVE)
        fclose(machine.api);
    else if (start_thread(save_when_told, &machine, err) < 0)
        return -1;
    if (start_thread(feed_guest, &machine, err) < 0)
        return -1;
    copy(machine.line_fd, STDOUT_FILENO);
    return 0;
}
