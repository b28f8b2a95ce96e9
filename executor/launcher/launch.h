/* Starting a zygote: its namespaces, its users, its root and its interpreter. */
#pragma once

#include <sys/types.h>

#include "executor/launcher/root_plan.h"

/* Above the ranges of accounts, subordinate ids and systemd's containers; below 2^31. */
#define FIRST_SPARE_UID 2000000000ULL
#define DOCTOR_HINT "`lockgate doctor` gives the fix"

/* A zygote's host uids, when the service is root. It is the first; each job takes one of the rest. */
enum {
    ZYGOTE_UID_COUNT = 1 << 24
};

struct launch_request {
    const struct root_plan *plan;
    const char *python;
    struct texts preload;
    uint32_t missing_layers;
    int socket_fd; /* becomes ZYGOTE_SOCKET_FD */
    int log_fd;    /* becomes stdout and stderr; a failure to start is explained there */
    bool has_proxy;
};

/* Whether this process may map that range of user and group ids into a new user namespace. */
bool launch_can_map_ids(unsigned long long first, unsigned long long count);
/* Whether this process may hand out uids that own nothing on the host. */
bool launch_has_spare_uids(void);
/* Gives the file to the user that zygotes run as, when they have spare uids. */
int launch_give_to_zygotes(int fd, struct error *err);
/* Returns the pid of the child, which dies with this process. It waits for one byte on its socket. */
pid_t launch_zygote(const struct launch_request *request, struct error *err);

/* Steps that subprocess.h takes too. */

/* Maps `count` host ids from `first` into the child's user namespace. If `first` is 0, only the caller's. */
int launch_map_users(pid_t pid, uid_t first, unsigned count, struct error *err);
/* Replaces the host's names in a new UTS namespace. Sets errno. */
int launch_hide_host_name(void);
/* A JSON list as execve takes it. It borrows the strings. */
char **launch_strings(const json_t *list);
