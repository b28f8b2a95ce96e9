#include "service/sockets.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/log.h"
#include "config/config.h"

/* Each ipc endpoint, to its tenant's `socket_group`. */
static json_t *list_files(const json_t *settings)
{
    json_t *found = json_object();
    const char *name;
    json_t *tenant;
    json_t *endpoint;
    size_t index;

    json_object_foreach (json_object_get(settings, "tenants"), name, tenant)
        for (const char *const *kind = (const char *[]){"jobs", "push", "results", NULL}; *kind; kind++)
            json_array_foreach (json_object_get(tenant, *kind), index, endpoint)
                if (endpoint_path(json_string_value(endpoint)))
                    json_object_set(found, json_string_value(endpoint),
                                    json_object_get(tenant, "socket_group"));
    return found;
}

int sockets_prepare(json_t *known, const json_t *settings, struct error *err)
{
    AUTO_JSON json_t *files = list_files(settings);
    const char *endpoint;
    json_t *group;
    struct stat st;

    json_object_foreach (files, endpoint, group) {
        if (endpoint_check(endpoint, false, err) < 0)
            return error_prefix(err,
                                "use a shorter --state, or name the tenant's endpoints in a config file");
        if (lstat(endpoint_path(endpoint), &st) == 0 && !S_ISSOCK(st.st_mode))
            return error_set(err, "%s exists and is not a socket", endpoint_path(endpoint));
    }
    json_object_update(known, files);
    return endpoints_prepare(json_object_get(settings, "tenants"), err);
}

/* Through a descriptor, since others may be able to put a link in the socket's place. */
static int share(const char *path, const char *group_name, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *held = xasprintf("/proc/self/fd/%d", fd);
    const struct group *group = group_name ? getgrnam(group_name) : NULL;
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISSOCK(st.st_mode) || st.st_uid != geteuid())
        return 0;
    if (group && chown(held, (uid_t)-1, group->gr_gid) < 0)
        return error_system(err, "give %s to the group %s", path, group_name);
    if (chmod(held, S_IRUSR | S_IWUSR | (group ? S_IRGRP | S_IWGRP : 0)) < 0)
        return error_system(err, "set the mode of %s", path);
    return 0;
}

void sockets_share(const json_t *settings)
{
    AUTO_JSON json_t *files = list_files(settings);
    const char *endpoint;
    json_t *group;
    struct error err;

    json_object_foreach (files, endpoint, group)
        if (share(endpoint_path(endpoint), json_string_value(group), &err) < 0)
            log_error("%s", err.message);
}

void sockets_remove(json_t *known, const json_t *kept)
{
    AUTO_JSON json_t *in_use = list_files(kept);
    const char *endpoint;
    json_t *group;
    void *next;
    struct error err;

    json_object_foreach_safe (known, next, endpoint, group) {
        if (json_object_get(in_use, endpoint))
            continue;
        if (endpoint_remove_abandoned(endpoint, &err) < 0)
            log_warning("%s", err.message);
        if (access(endpoint_path(endpoint), F_OK) < 0)
            json_object_del(known, endpoint);
    }
}
