/*
 * QEMU's microvm machine: one guest kernel, one read-only disk, two ports and no network. The shim becomes
 * QEMU. To save or restore, it first forks a process that drives it, and that has ended before any job.
 *
 * A snapshot is the guest's memory, which each copy maps privately, and the state of its devices.
 */
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "executor/guest/microvm/contract.h"
#include "executor/shim/image_file.h"
#include "executor/shim/qmp.h"
#include "executor/shim/vm.h"

#define TEXT_OF(number) #number
#define FD(name) TEXT_OF(name)

/* QEMU's descriptors, above the shim's. Macros, since they are part of its command line. */
#define KERNEL_FD 20
#define RAM_DISK_FD 21
#define STREAM_FD 22
#define DISK_FD 23
#define MONITOR_FD 24
#define RESUME_FD 25

enum {
    MEMORY_FILE_FD = SHIM_FD_SNAPSHOT,
    DEVICES_FILE_FD,
    KERNEL_HEADER_SIZE = 128 * 1024,
    CLOCK_READINGS = 100,
    CLOCK_SAMPLE_US = 20 * US_PER_MS,
};

/* The time-stamp counter at `time_us`. A reading counts only if the process was not put aside during it. */
static long long read_counter(int64_t *time_us)
{
    long long ticks = 0;

    for (int i = 0; i < CLOCK_READINGS && (i == 0 || clock_monotonic_us() - *time_us > 1); i++) {
        *time_us = clock_monotonic_us();
#ifdef __x86_64__
        ticks = (long long)__builtin_ia32_rdtsc();
#endif
    }
    return ticks;
}

/* An emulated guest reads the host's counter, and may hang if it must find its rate by itself. */
static long long measure_counter_khz(void)
{
    int64_t start_us;
    int64_t end_us;
    long long start = read_counter(&start_us);

    usleep(CLOCK_SAMPLE_US);
    long long ticks = read_counter(&end_us) - start;
    return ticks * US_PER_MS / (end_us - start_us);
}

/* QEMU keeps the kernel in its own memory for good. A copy never boots, so its header is enough. */
static int extract_kernel(enum start_mode mode, struct error *err)
{
    return mode == START_RESTORE ? image_extract_start(SHIM_FD_IMAGE, IMAGE_KERNEL, KERNEL_HEADER_SIZE, err)
                                 : image_extract(SHIM_FD_IMAGE, IMAGE_KERNEL, err);
}

static int place_descriptors(enum start_mode mode, struct error *err)
{
    AUTO_CLOSE int kernel = extract_kernel(mode, err);
    AUTO_CLOSE int ram_disk = kernel < 0 ? -1 : image_extract(SHIM_FD_IMAGE, IMAGE_RAM_DISK, err);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    const int moves[][2] = {
        {kernel, KERNEL_FD},      {ram_disk, RAM_DISK_FD}, {STDIN_FILENO, STREAM_FD},
        {SHIM_FD_IMAGE, DISK_FD}, {nothing, STDIN_FILENO}, {STDERR_FILENO, STDOUT_FILENO},
    };

    if (ram_disk < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(moves); i++)
        if (dup2(moves[i][0], moves[i][1]) < 0)
            return error_system(err, "arrange QEMU's descriptors");
    return 0;
}

static int save(FILE *qmp, struct error *err)
{
    if (shim_await_save(err) < 0 || qmp_execute(qmp, "stop", NULL, err) < 0 ||
        qmp_migrate(qmp, "migrate", DEVICES_FILE_FD, err) < 0)
        return -1;
    return shim_report_saved(err);
}

static int restore(FILE *qmp, int resume_fd, struct error *err)
{
    if (qmp_migrate(qmp, "migrate-incoming", DEVICES_FILE_FD, err) < 0 ||
        qmp_execute(qmp, "cont", NULL, err) < 0)
        return -1;
    return vm_resume(resume_fd, err);
}

static int drive(enum start_mode mode, int monitor_fd, int resume_fd, struct error *err)
{
    FILE *qmp = qmp_open(monitor_fd, err);

    if (!qmp)
        return -1;
    int result = mode == START_SAVE ? save(qmp, err) : restore(qmp, resume_fd, err);
    fclose(qmp);
    return result;
}

/* Returns QEMU's end as `target`, and the other. */
static int connect_to_qemu(int target, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || dup2(ends[1], target) < 0)
        return error_system(err, "connect to QEMU");
    close(ends[1]);
    return ends[0];
}

static int start_driver(enum start_mode mode, struct error *err)
{
    AUTO_CLOSE int monitor_fd = connect_to_qemu(MONITOR_FD, err);
    AUTO_CLOSE int resume_fd = connect_to_qemu(RESUME_FD, err);
    pid_t qemu = getpid();

    if (monitor_fd < 0 || resume_fd < 0)
        return -1;
    signal(SIGCHLD, SIG_IGN);
    pid_t driver = fork();
    if (driver != 0)
        return driver < 0 ? error_system(err, "fork") : 0;
    closefrom(KERNEL_FD);
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (drive(mode, monitor_fd, resume_fd, err) == 0)
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "%s\n", err->message);
    if (getppid() == qemu)
        kill(qemu, SIGKILL);
    _exit(EXIT_FAILURE);
}

/*
 * Before 8.2, QEMU opens a memory file for writing even to map it privately, and no copy may be able to
 * change the snapshot. That is its only `open` with no other flag, so the kernel answers it with 0: a
 * read-only stdin.
 */
static int lend_memory_read_only(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool done = filter && dup2(MEMORY_FILE_FD, STDIN_FILENO) == STDIN_FILENO &&
                seccomp_rule_add(filter, SCMP_ACT_ERRNO(STDIN_FILENO), SCMP_SYS(openat), 1,
                                 SCMP_A2_32(SCMP_CMP_EQ, O_RDWR)) == 0 &&
                seccomp_load(filter) == 0;

    seccomp_release(filter);
    return done ? 0 : error_set(err, "cannot give QEMU the snapshot's memory");
}

static int become_qemu(const struct shim *shim, const struct vm *vm, struct error *err)
{
    bool restores = shim->mode == START_RESTORE;
    AUTO_FREE char *size = xasprintf("%zuM", vm->memory_mib);
    AUTO_FREE char *cpus = xasprintf("%u", vm->cpus);
    AUTO_FREE char *memory =
        xasprintf("memory-backend-file,id=memory,size=%s,mem-path=/proc/self/fd/%d,share=%s", size,
                  restores ? STDIN_FILENO : MEMORY_FILE_FD, restores ? "off" : "on");
    const char *const *nothing = WORDS(NULL);
    // clang-format off
    const char *const *machine = WORDS(
        "-machine", "microvm,rtc=on", "-accel", vm->emulate ? "tcg,tb-size=32" : "kvm",
        "-cpu", vm->emulate ? "qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt" : "host", "-m", size, "-smp", cpus,
        "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "file:/dev/stdout",
        "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
        "-kernel", "/proc/self/fd/" FD(KERNEL_FD), "-initrd", "/proc/self/fd/" FD(RAM_DISK_FD),
        "-append", vm->parameters.data,
        "-chardev", "socket,id=stream,fd=" FD(STREAM_FD), "-device", "virtio-serial-device,max_ports=3",
        "-device", "virtserialport,chardev=stream,nr=1",
        "-add-fd", "set=0,fd=" FD(DISK_FD),
        "-drive", "id=root,if=none,format=raw,readonly=on,file=/dev/fdset/0,file.locking=off",
        "-device", "virtio-blk-device,drive=root");
    const char *const *with_snapshot = WORDS(
        "-object", memory, "-machine", "memory-backend=memory",
        "-chardev", "socket,id=monitor,fd=" FD(MONITOR_FD), "-mon", "chardev=monitor,mode=control",
        "-chardev", "socket,id=resume,fd=" FD(RESUME_FD), "-device", "virtserialport,chardev=resume,nr=2");
    // clang-format on

    for (int fd = SHIM_FD_CONTROL; fd <= SHIM_FD_IMAGE; fd++)
        if (fd != MEMORY_FILE_FD || shim->mode != START_SAVE)
            close(fd);
    return shim_execute(shim,
                        (const char *const *[]){machine, shim->mode == START_BOOT ? nothing : with_snapshot,
                                                restores ? WORDS("-incoming", "defer") : nothing, NULL},
                        err);
}

int qemu_run(const struct shim *shim, struct error *err)
{
    CLEANUP(vm_release) struct vm vm;

    if (vm_describe(&vm, shim, "/dev/vport0p2", err) < 0 || place_descriptors(shim->mode, err) < 0)
        return -1;
    buffer_append_string(&vm.parameters, " reboot=t " GUEST_STREAM "=/dev/vport0p1");
    if (vm.emulate && shim->mode != START_RESTORE)
        buffer_printf(&vm.parameters, " tsc_early_khz=%lld tsc=reliable", measure_counter_khz());
    if ((shim->mode != START_BOOT && start_driver(shim->mode, err) < 0) ||
        (shim->mode == START_RESTORE && lend_memory_read_only(err) < 0))
        return -1;
    return become_qemu(shim, &vm, err);
}
