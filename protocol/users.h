/*
 * The host users that a service run by root hands out. They are numbers with no account, so a host needs no
 * setting up, and each is also the number of that user's only group.
 */
#pragma once

#include <sys/types.h>

#include "common/base.h"

enum {
    /* Above the ranges of accounts, subordinate ids and systemd's containers; all stay below 2^31. */
    FIRST_SANDBOX_UID = 2000000000,
    /* The first is the warm interpreters'. Each sandbox takes one of the rest. */
    SANDBOX_UID_COUNT = 1 << 24,
    FIRST_ROLE_UID = 2100000000,
};

/* State folders hold files of these users, so a value never changes. */
enum role_user {
    USER_BROKER = FIRST_ROLE_UID,
    USER_SCHEDULER,
    USER_ANALYZER,
    USER_AUDIT,
    USER_EXECUTOR,
    USER_PROXY,
    USER_GATEWAY,
    USER_UPLINK,
    USER_MONITOR,
    USER_HTTP,
    USER_END
};

/* Whether this process is root, and its user namespace has that range of user and group ids. */
bool users_can_map(uid_t first, unsigned count);
/* Whether this process may give each sandbox a user of its own. */
bool users_for_sandboxes(void);
/* Whether it may do that for each role, hand files to those users, and signal their processes. */
bool users_for_roles(void);
/* For privileges_become: the role's uid, or 0 if the role has to stay this process's user. */
uid_t users_role_uid(enum role_user user);
