#include "protocol/users.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/buffer.h"

/* Lines are "first-inside first-outside count". */
static bool map_holds(const char *path, unsigned long long first, unsigned long long count)
{
    AUTO_BUFFER struct buffer map = {0};

    for (char *rest = buffer_try_file(&map, AT_FDCWD, path), *line; (line = strsep(&rest, "\n"));) {
        unsigned long long start = strtoull(line, &line, DECIMAL);

        strtoull(line, &line, DECIMAL);
        if (start <= first && first + count <= start + strtoull(line, NULL, DECIMAL))
            return true;
    }
    return false;
}

bool users_can_map(uid_t first, unsigned count)
{
    return geteuid() == 0 && map_holds("/proc/self/uid_map", first, count) &&
           map_holds("/proc/self/gid_map", first, count);
}

bool users_for_sandboxes(void)
{
    return users_can_map(FIRST_SANDBOX_UID, SANDBOX_UID_COUNT);
}

bool users_for_roles(void)
{
    const uint32_t needed =
        CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_KILL);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

    return syscall(SYS_capget, &header, held) == 0 && (held[0].effective & needed) == needed &&
           users_can_map(FIRST_ROLE_UID, USER_END - FIRST_ROLE_UID);
}

uid_t users_role_uid(enum role_user user)
{
    return users_for_roles() ? (uid_t)user : 0;
}
