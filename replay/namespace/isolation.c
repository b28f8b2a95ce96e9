#include "replay/namespace/isolation.h"

#include <ifaddrs.h>
#include <linux/magic.h>
#include <net/if.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static const char *const namespace_names[ISOLATION_NAMESPACE_COUNT] = {"mnt",  "pid", "net",
                                                                       "user", "ipc", "uts"};

int isolation_read(struct isolation_facts *out, struct error *err)
{
    struct statfs system;
    struct stat st;

    *out = (struct isolation_facts){.is_machine_root = access("/proc/sys/kernel/core_pattern", W_OK) == 0};
    for (size_t i = 0; i < ISOLATION_NAMESPACE_COUNT; i++) {
        AUTO_FREE char *path = xasprintf("/proc/self/ns/%s", namespace_names[i]);

        if (stat(path, &st) < 0)
            return error_system(err, "look at %s", path);
        out->namespaces[i] = st.st_ino;
    }
    if (stat("/", &st) < 0 || statfs("/", &system) < 0)
        return error_system(err, "look at the root folder");
    out->root_device = st.st_dev;
    out->root_is_tmpfs = system.f_type == TMPFS_MAGIC;

    /* Loaded tunnel drivers put a device in every new namespace, but it is down and has no address. */
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return error_system(err, "list the network interfaces");
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        out->has_other_interface |= (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP;
    freeifaddrs(interfaces);
    return 0;
}

int isolation_check(const struct isolation_facts *inside, const struct isolation_facts *host,
                    struct error *err)
{
    for (size_t i = 0; i < ISOLATION_NAMESPACE_COUNT; i++)
        if (inside->namespaces[i] == host->namespaces[i])
            return error_set(err, "it shares the host's %s namespace", namespace_names[i]);
    if (inside->root_device == host->root_device || !inside->root_is_tmpfs)
        return error_set(err, "its root folder is not a scratch one");
    if (inside->has_other_interface)
        return error_set(err, "it has a network interface beside the loopback");
    if (inside->is_machine_root)
        return error_set(err, "its root would be the machine's root; run as another user");
    return 0;
}
