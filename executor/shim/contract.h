/*
 * How the launcher starts the shim:
 *
 *   shim KIND MODE PROGRAM ARGUMENT...
 *
 * KIND is the back end's name, and PROGRAM its runtime. Stdin and stdout are the sandbox's stream, and stderr
 * is its log. The arguments are those of enum vm_argument, or of enum gvisor_argument.
 */
#pragma once

enum start_mode {
    START_BOOT,
    /* Boots too. At a byte on the control socket it saves the sandbox, and then answers with a byte. */
    START_SAVE,
    START_RESTORE,
    START_MODE_COUNT
};

#define START_MODE_NAMES WORDS("boot", "save", "restore")

enum {
    SNAPSHOT_FILE_COUNT = 3
};

enum shim_fd {
    SHIM_FD_CONTROL = 3,
    /* Files without a name: empty to save, read-only to restore, and /dev/null to boot. */
    SHIM_FD_SNAPSHOT,
    SHIM_FD_PROGRAM = SHIM_FD_SNAPSHOT + SNAPSHOT_FILE_COUNT, /* the shim itself */
    SHIM_FD_IMAGE,                                            /* a virtual machine's */
};

enum vm_argument {
    VM_MEMORY_BYTES, /* these four are the job's limits */
    VM_PROCESSES,
    VM_DISK_BYTES,
    VM_CPUS,
    VM_EMULATE,        /* 0 or 1 */
    VM_PACKAGES_BYTES, /* of VM_MEMORY_BYTES */
    VM_ARGUMENT_COUNT
};

/* The survey's runtime_release and runtime_changed_at. */
enum gvisor_argument {
    GVISOR_RELEASE,
    GVISOR_CHANGED_AT
};

/* What a guest has beyond the job's memory, for its kernel. */
#define GUEST_KERNEL_BYTES (96 * MIB)
