/* What a process can see of where it is. A test namespace is used only once this shows it apart from the
 * host. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

enum {
    ISOLATION_NAMESPACE_COUNT = 6
};

struct isolation_facts {
    ino_t namespaces[ISOLATION_NAMESPACE_COUNT];
    dev_t root_device;
    bool root_is_tmpfs;
    bool has_other_interface; /* than the loopback */
    bool is_machine_root;     /* may change settings of the kernel that no namespace covers */
};

/* Changes nothing. */
int isolation_read(struct isolation_facts *out, struct error *err);
/* Fails, naming the first thing that `inside` shares with `host`. */
int isolation_check(const struct isolation_facts *inside, const struct isolation_facts *host,
                    struct error *err);
