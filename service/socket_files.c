#include "service/socket_files.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/log.h"
#include "common/table.h"

int socket_files_prepare(struct socket_files *files, const struct settings *settings, struct error *err)
{
    struct stat st;

    FOR_EACH_ENDPOINT (tenant, endpoint, settings) {
        const char *path = endpoint_path(*endpoint);

        if (path && endpoint_check(*endpoint, false, err) < 0)
            return error_prefix(err,
                                "use a shorter --state, or name the tenant's endpoints in a config file");
        if (path && lstat(path, &st) == 0 && !S_ISSOCK(st.st_mode))
            return error_set(err, "%s exists and is not a socket", path);
    }
    FOR_EACH_ENDPOINT (tenant, endpoint, settings)
        if (endpoint_path(*endpoint) && !texts_contain(files->known, *endpoint))
            *ARENA_APPEND(&files->memory, &files->known) = arena_printf(&files->memory, "%s", *endpoint);
    return settings_prepare_endpoints(settings, err);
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

void socket_files_share(const struct settings *settings)
{
    struct error err;

    FOR_EACH_ENDPOINT (tenant, endpoint, settings)
        if (endpoint_path(*endpoint) && share(endpoint_path(*endpoint), tenant->socket_group, &err) < 0)
            log_error("%s", err.message);
}

/* True if there is no file afterwards. */
static bool remove_file(const char *endpoint)
{
    struct error err;

    if (endpoint_remove_abandoned(endpoint, &err) < 0)
        log_warning("%s", err.message);
    return access(endpoint_path(endpoint), F_OK) < 0;
}

void socket_files_remove(struct socket_files *files, const struct settings *kept)
{
    CLEANUP(table_clear) struct table in_use = {0};
    size_t left = 0;

    FOR_EACH_ENDPOINT (tenant, endpoint, kept)
        table_put(&in_use, bytes_of(*endpoint), tenant);
    FOR_EACH (endpoint, files->known)
        if (table_get(&in_use, bytes_of(*endpoint)) || !remove_file(*endpoint))
            files->known.items[left++] = *endpoint;
    files->known.count = left;
}
