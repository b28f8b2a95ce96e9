/* QEMU's microvm machine: one guest kernel per sandbox, with one read-only disk, one port and no network. */
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "executor/launcher/runtimes/runtime.h"
#include "executor/shim/image_file.h"
#include "protocol/users.h"

#define KVM_DEVICE "/dev/kvm"
#define GUEST_KERNEL_BYTES (96 * MIB)
#define QEMU_BYTES (192 * MIB) /* with the cache of translated code */
/* A panic or a reboot ends QEMU. Only the gravest messages reach the console, so that init's stand out. */
#define KERNEL_PARAMETERS \
    "console=ttyS0 loglevel=0 panic=-1 reboot=t pci=off edd=off no_timer_check cryptomgr.notests"

enum {
    CLOCK_SAMPLE_US = 20 * US_PER_MS,
    PAGE_TABLE_SHARE = 32, /* the guest kernel's records of its memory take up to 1/N of it */
};

/* QEMU runs as a user that owns nothing if the service is root, and then comes in by the device's group. */
int microvm_find_kvm_group(gid_t *group, struct error *err)
{
    const mode_t group_access = S_IRGRP | S_IWGRP;
    struct stat st;

    if (stat(KVM_DEVICE, &st) < 0 || access(KVM_DEVICE, R_OK | W_OK) < 0)
        return error_system(err, "needs KVM, or --emulate, which is far slower: " KVM_DEVICE);
    if (users_for_sandboxes() && !(st.st_mode & S_IWOTH) &&
        ((st.st_mode & group_access) != group_access || !st.st_gid))
        return error_set(err, "needs KVM, or --emulate, which is far slower: " KVM_DEVICE
                              " is for root alone, and "
                              "QEMU does not run as root (give it the group kvm and the mode 0660)");
    *group = st.st_gid;
    return 0;
}

/* An emulated guest reads the host's time-stamp counter, and may hang if it must find its rate by itself. */
static long long measure_counter_khz(void)
{
#ifdef __x86_64__
    int64_t start_us = clock_monotonic_us();
    unsigned long long start = __builtin_ia32_rdtsc();

    usleep(CLOCK_SAMPLE_US);
    return (long long)(__builtin_ia32_rdtsc() - start) * US_PER_MS / (clock_monotonic_us() - start_us);
#else
    return 0;
#endif
}

static json_t *kernel_command_line(const struct job_limits *limits, bool emulate)
{
    AUTO_BUFFER struct buffer line = {0};

    buffer_printf(&line,
                  KERNEL_PARAMETERS " " GUEST_STREAM "=/dev/vport0p1 " GUEST_MEMORY "=%zu " GUEST_PROCESSES
                                    "=%lld " GUEST_DISK "=%zu",
                  limits->memory_bytes + RELAY_MEMORY_BYTES, (long long)limits->processes + 1,
                  limits->disk_bytes);
    if (emulate)
        buffer_printf(&line, " tsc_early_khz=%lld tsc=reliable", measure_counter_khz());
    return json_string(line.data);
}

/* As descriptors 3, 4 and 5, since QEMU's user may be unable to reach the file. The stream is then 6. */
static int open_image(struct runtime_plan *plan, struct error *err)
{
    struct fd_list *fds = &plan->child.fds;

    for (size_t i = 0; i <= IMAGE_PIECE_COUNT; i++) {
        int fd = i == 0 ? image_open(plan->profile->image, err)
                        : image_extract(fds->fds[0], (enum image_piece)(i - 1), err);

        if (fd < 0)
            return -1;
        fds->fds[fds->count++] = fd;
    }
    plan->child.stream_follows = true;
    return 0;
}

static int write_plan(struct runtime_plan *plan, struct error *err)
{
    const struct job_limits *limits = &plan->limits;
    bool emulate = plan->profile->emulate;
    size_t memory_bytes = limits->memory_bytes + limits->memory_bytes / PAGE_TABLE_SHARE + GUEST_KERNEL_BYTES;
    AUTO_FREE char *memory = xasprintf("%zuM", memory_bytes / MIB);
    AUTO_FREE char *cpus = xasprintf("%.0f", ceil(limits->cpus));

    if (open_image(plan, err) < 0 || (!emulate && microvm_find_kvm_group(&plan->child.extra_group, err) < 0))
        return -1;
    plan->child.confinement = SUBPROCESS_UNPRIVILEGED;
    plan->child.environment = json_array();
    // clang-format off
    plan->child.command = runtime_plan_command(plan, WORDS(
        "-machine", "microvm,rtc=on", "-accel", emulate ? "tcg,tb-size=64" : "kvm",
        "-cpu", emulate ? "qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt" : "host", "-m", memory, "-smp", cpus,
        "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
        "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
        "-kernel", "/proc/self/fd/4", "-initrd", "/proc/self/fd/5",
        "-chardev", "socket,id=stream,fd=6", "-device", "virtio-serial-device,max_ports=2",
        "-device", "virtserialport,chardev=stream,nr=1",
        "-add-fd", "fd=3,set=0", "-drive", "id=root,if=none,format=raw,readonly=on,file=/dev/fdset/0,file.locking=off",
        "-device", "virtio-blk-device,drive=root", "-append"), NULL);
    // clang-format on
    json_array_append_new(plan->child.command, kernel_command_line(limits, emulate));
    return 0;
}

const struct runtime microvm_runtime = {
    .program = "qemu-system-x86_64",
    .package = "qemu-system-x86",
    .enforcer = ENFORCER_GUEST,
    .overhead_bytes = GUEST_KERNEL_BYTES + QEMU_BYTES,
    .write_plan = write_plan,
};
