/*
 * What a virtual machine monitor owes a guest: the image's kernel and initial RAM disk, the image as the
 * first virtio disk, one byte stream, and these parameters on the kernel's command line. Nothing else is
 * assumed.
 */
#pragma once

#include "common/base.h"

#define GUEST_STREAM "lockgate_stream" /* a device's path */
#define GUEST_MEMORY "lockgate_memory" /* bytes */
#define GUEST_PROCESSES "lockgate_processes"
#define GUEST_DISK "lockgate_disk" /* bytes */

/* In the initial RAM disk. The lists are strings that each end in a NUL. */
#define GUEST_MODULE_LIST "/modules"
#define GUEST_COMMAND_LIST "/command"
#define GUEST_ENVIRONMENT_LIST "/environment"
#define GUEST_CARRIED_LIST "/carried" /* see struct scratch_spec */

/* Allowed beyond a job's limit, for the relay, which shares its cgroup. */
#define RELAY_MEMORY_BYTES (8 * MIB)
/* For the runner's files, where they come over the stream. */
#define RUNNER_SPACE_BYTES (2 * MIB)
