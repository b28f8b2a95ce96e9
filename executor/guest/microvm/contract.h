/*
 * What a virtual machine monitor owes a guest: the image's kernel and initial RAM disk, the image as the
 * first virtio disk, one byte stream, and these parameters on the kernel's command line. Nothing else is
 * assumed.
 */
#pragma once

#include "common/base.h"

#define GUEST_STREAM "lockgate_stream" /* a device's path, or GUEST_VSOCK */
#define GUEST_MEMORY "lockgate_memory" /* bytes */
#define GUEST_PROCESSES "lockgate_processes"
#define GUEST_DISK "lockgate_disk"         /* bytes */
#define GUEST_PACKAGES "lockgate_packages" /* bytes of GUEST_MEMORY that are for them; 0 for none */

/*
 * The same, only for a guest that will be saved. After each restore, the host writes GUEST_ENTROPY_SIZE
 * random bytes there, and then the time as an int64_t of microseconds, once or more, and then 0. The guest
 * answers each with a byte. On vsock it dials again first, and that connection goes on as the stream.
 */
#define GUEST_RESUME "lockgate_resume"
#define GUEST_VSOCK "vsock" /* the guest dials the host, at GUEST_VSOCK_PORT */

enum {
    GUEST_VSOCK_PORT = 1024,
    GUEST_ENTROPY_SIZE = 64,
};

/* In the initial RAM disk. The lists are strings that each end in a NUL. */
#define GUEST_MODULE_LIST "/modules"
#define GUEST_COMMAND_LIST "/command"
#define GUEST_ENVIRONMENT_LIST "/environment"
#define GUEST_CARRIED_LIST "/carried" /* see struct scratch_spec */

/* Allowed beyond a job's limit, for the relay, which shares its cgroup. */
#define RELAY_MEMORY_BYTES (8 * MIB)
/* For the runner's files and the certificates, where they come over the stream. Format 1 has 2 MiB. */
#define RUNNER_SPACE_BYTES (4 * MIB)
#define SENT_CERTIFICATES "/opt/lockgate/ca-certificates.crt"
