/* What a process can see of where it is. An enclosure is used only once this shows it apart from the host. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

enum {
    SURROUNDINGS_NAMESPACE_COUNT = 6
};

struct surroundings {
    ino_t namespaces[SURROUNDINGS_NAMESPACE_COUNT];
    dev_t root_device;
    bool root_is_tmpfs;
    bool has_other_interface; /* than the loopback */
    bool is_machine_root;     /* may change settings of the kernel that no namespace covers */
};

/* Changes nothing. */
int surroundings_read(struct surroundings *out, struct error *err);
/* Fails, naming the first thing that `inside` shares with `host`. */
int surroundings_check_apart(const struct surroundings *inside, const struct surroundings *host,
                             struct error *err);
