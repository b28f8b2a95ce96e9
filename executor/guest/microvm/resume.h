/* The guest's side of a snapshot. See contract.h. */
#pragma once

#include "common/error.h"

/* Opens a device, or dials GUEST_VSOCK, as soon as that is possible. */
int device_open(const char *name, int flags, struct error *err);
/*
 * Forks a process that keeps root's rights until the guest has been restored. It then gives the kernel new
 * entropy and the time, writes a byte to the socket that this returns, and ends. On vsock, where a restore
 * cuts the stream, a new one comes with that byte.
 */
int resume_prepare(const char *line_name, struct error *err);
