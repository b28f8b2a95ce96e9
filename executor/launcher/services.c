#include "executor/launcher/services.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/paths.h"
#include "config/upstream_proxy.h"
#include "executor/guest/microvm/contract.h"
#include "executor/launcher/certificates.h"

static const char *const proxy_variables[] = {"LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS"};

int services_start_proxy(struct subprocess *proxy, const struct settings *settings,
                         const struct profile *profile, struct fd_list *fds, struct error *err)
{
    AUTO_JSON json_t *policy = proxy_policy_write(settings, profile);
    AUTO_BUFFER struct buffer text = {0};
    /* By this name it is the running binary, even after an upgrade has replaced the file. */
    CLEANUP(subprocess_plan_release)
    struct subprocess_plan plan = {subprocess_words(WORDS("/proc/self/exe", "role", "proxy")),
                                   .environment = json_array()};

    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        if (getenv(proxy_variables[i]))
            json_array_append_new(plan.environment,
                                  json_sprintf("%s=%s", proxy_variables[i], getenv(proxy_variables[i])));
    json_append(&text, policy);
    AUTO_CLOSE int input = io_memory_file("policy", buffer_bytes(&text), err);
    if (input < 0 || subprocess_connect(CONNECT_STREAM, fds, &plan.fds, err) < 0)
        return -1;
    return subprocess_start(proxy, &plan, &(struct subprocess_context){input, .log_fd = STDERR_FILENO}, err);
}

static int add_file(struct root_plan *files, const char *name, const char *path, struct error *err)
{
    return path ? buffer_read_file(root_plan_add(files, ROOT_FILE, name, ""), AT_FDCWD, path, err) : -1;
}

static int list_installer_files(struct root_plan *files, const char *pip_wheel, struct error *err)
{
    AUTO_FREE char *script = paths_data("runner/install_packages.py", err);

    if (add_file(files, "script", script, err) < 0)
        return -1;
    return *pip_wheel ? add_file(files, "pip.whl", pip_wheel, err) : 0;
}

int services_read_files(const struct network_settings *network, const struct package_source *source,
                        struct fd_list *fds, struct error *err)
{
    CLEANUP(root_plan_release) struct root_plan files = {0};
    AUTO_BUFFER struct buffer packed = {0};

    if ((source ? list_installer_files(&files, source->pip_wheel, err) : root_plan_add_runner(&files, err)) <
            0 ||
        (!source && network &&
         certificates_load(network->ca_file, root_plan_add(&files, ROOT_FILE, SENT_CERTIFICATES, ""), err) <
             0))
        return -1;
    for (const struct root_entry *file = files.entries; file < files.entries + files.count; file++) {
        buffer_append(&packed, file->path, strlen(file->path) + 1);
        buffer_append(&packed, &file->content.length, sizeof(file->content.length));
        buffer_append(&packed, buffer_bytes(&file->content).data, file->content.length);
    }
    int fd = io_memory_file("files", buffer_bytes(&packed), err);
    if (fd >= 0)
        fds->fds[fds->count++] = fd;
    return fd < 0 ? -1 : 0;
}
