#include "executor/shim/vm.h"

#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "executor/guest/microvm/contract.h"
#include "executor/shim/image_file.h"

/*
 * A panic or a reboot ends the monitor. Only the gravest messages reach the console, so that init's stand
 * out.
 */
#define KERNEL_PARAMETERS "console=ttyS0 loglevel=0 panic=-1 pci=off edd=off no_timer_check cryptomgr.notests"

enum {
    CLOCK_TRIES = 8,
    CLOCK_TOLERANCE_US = 20 * US_PER_MS,
    PAGE_TABLE_SHARE = 32, /* the guest kernel's records of its memory take up to 1/N of it */
};

int vm_describe(struct vm *vm, const struct shim *shim, const char *resume_line, struct error *err)
{
    size_t numbers[VM_ARGUMENT_COUNT];

    *vm = (struct vm){0};
    for (size_t i = 0; i < VM_ARGUMENT_COUNT; i++) {
        if (!shim->arguments[i])
            return error_set(err, "the shim lacks an argument");
        numbers[i] = strtoull(shim->arguments[i], NULL, DECIMAL);
    }
    /* The file may have been replaced since the service looked at it. */
    if (image_check(SHIM_FD_IMAGE, "the profile's image", err) < 0)
        return -1;
    if (shim->mode != START_BOOT && image_format(SHIM_FD_IMAGE) == OLDEST_IMAGE_FORMAT)
        return error_set(err, "the image is from an earlier release; run `lockgate image build` again");

    size_t job_bytes = numbers[VM_MEMORY_BYTES];
    vm->memory_mib = (job_bytes + job_bytes / PAGE_TABLE_SHARE + GUEST_KERNEL_BYTES) / MIB;
    vm->cpus = (unsigned)numbers[VM_CPUS];
    vm->emulate = numbers[VM_EMULATE] != 0;
    buffer_printf(&vm->parameters,
                  KERNEL_PARAMETERS " " GUEST_MEMORY "=%zu " GUEST_PROCESSES "=%zu " GUEST_DISK "=%zu",
                  job_bytes + RELAY_MEMORY_BYTES, numbers[VM_PROCESSES] + 1, numbers[VM_DISK_BYTES]);
    if (numbers[VM_PACKAGES_BYTES] > 0)
        buffer_printf(&vm->parameters, " " GUEST_PACKAGES "=%zu", numbers[VM_PACKAGES_BYTES]);
    if (shim->mode != START_BOOT)
        buffer_printf(&vm->parameters, " " GUEST_RESUME "=%s", resume_line);
    return shim->mode == START_SAVE ? shim_check_room(vm->memory_mib * MIB, err) : 0;
}

void vm_release(struct vm *vm)
{
    buffer_release(&vm->parameters);
}

static int tell_guest(int line_fd, const void *data, size_t size, struct error *err)
{
    char answer;

    if (io_write_all(line_fd, (struct bytes){data, size}, err) < 0 || read(line_fd, &answer, 1) != 1)
        return error_set(err, "the restored guest did not answer");
    return 0;
}

/* The guest's clock ends up behind by less than the last round trip. */
static int set_clock(int line_fd, struct error *err)
{
    for (int i = 0; i < CLOCK_TRIES; i++) {
        int64_t now_us = clock_wall_us();

        if (tell_guest(line_fd, &now_us, sizeof(now_us), err) < 0)
            return -1;
        if (clock_wall_us() - now_us < CLOCK_TOLERANCE_US)
            break;
    }
    return tell_guest(line_fd, &(int64_t){0}, sizeof(int64_t), err);
}

int vm_resume(int line_fd, struct error *err)
{
    char entropy[GUEST_ENTROPY_SIZE];

    if (getentropy(entropy, sizeof(entropy)) < 0)
        return error_system(err, "get entropy for the guest");
    return tell_guest(line_fd, entropy, sizeof(entropy), err) < 0 ? -1 : set_clock(line_fd, err);
}
