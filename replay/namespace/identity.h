/* The test namespace's two user namespaces, and who their root is on the host. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

struct identity {
    uid_t uid;
    gid_t gid;
    bool privileged;    /* the caller may map users other than itself */
    bool has_job_ids;   /* the range that the service gives to jobs and roles is mapped too */
    bool has_image_ids; /* and so are the ids from 1 to 65535, which a container's files and job may have */
};

bool identity_can_map_image_ids(void);
void identity_choose(struct identity *identity, bool with_image_ids);
/* Gives this process every capability in a new user namespace. It keeps its user until it changes that. */
int identity_enter_outer(const struct identity *identity, struct error *err);
/*
 * Returns a descriptor of a new user namespace beneath that one, and moves this process into empty network,
 * IPC and UTS namespaces that the new one owns. /proc must be that of this process's pid namespace.
 */
int identity_make_inner(const struct identity *identity, struct error *err);
