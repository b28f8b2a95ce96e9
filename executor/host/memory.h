/* How much memory the host, and the cgroups above the sandboxes, can still give. */
#pragma once

#include "protocol/executor_messages.h"

struct host_memory;

/* Opens the files that are read later, so it must come before confinement. Never NULL. */
struct host_memory *host_memory_open(void);
/* The same, with a file in the form of /proc/meminfo, and the innermost cgroup's folder or NULL. */
struct host_memory *host_memory_open_at(const char *meminfo, const char *cgroup, bool unified);
void host_memory_close(struct host_memory *memory);

/* Less a reserve for the roles. `total_mib` is 0 if the host tells nothing. */
struct memory_message host_memory_read(const struct host_memory *memory);
