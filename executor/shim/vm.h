/* What all virtual machine monitors have in common. executor/guest/microvm/contract.h has the guest's side.
 */
#pragma once

#include "common/buffer.h"
#include "executor/shim/shim.h"

struct vm {
    size_t memory_mib; /* the guest's in all */
    unsigned cpus;
    bool emulate;
    struct buffer parameters; /* for its kernel's command line; the monitor adds its own, and GUEST_STREAM */
};

/* `resume_line` is the value for GUEST_RESUME. Release `vm` either way. */
int vm_describe(struct vm *vm, const struct shim *shim, const char *resume_line, struct error *err);
void vm_release(struct vm *vm);
/* Gives a restored guest its entropy and the time, over a blocking socket that leads to GUEST_RESUME. */
int vm_resume(int line_fd, struct error *err);
