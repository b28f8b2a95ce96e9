#include "executor/packages/install.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/landlock.h"
#include "common/paths.h"
#include "common/privileges.h"
#include "config/schema.h"
#include "executor/backends/registry.h"
#include "executor/egress/egress.h"
#include "executor/packages/cache.h"
#include "executor/sandbox/runner_reply.h"

enum {
    /* The scratch space holds the wheels, and the files twice while pip moves them. It counts as memory. */
    DISK_FACTOR = 3,
    SPARE_DISK_MIB = 32,
    PIP_MEMORY_MIB = 512,
    PROCESSES = 16,
    OUTPUT_KIB = 64,
    CONNECTIONS = 4096,
    UPLOAD_MIB = 16,
    INDEX_PAGES_MIB = 64,
    WRITER_FD = 3
};

enum part {
    PART_CODE,
    PART_RECIPE,
    PART_PIP,
    PART_COUNT
};

struct install {
    struct install_request request;
    struct event_base *loop;
    struct job_limits limits; /* the installer's own, as is the network */
    struct network_settings network;
    json_t *network_source;
    struct buffer parts[PART_COUNT];
    size_t cache_bytes;
    struct result *result;
    struct denials denials; /* taken from the sandbox; the result borrows some */

    struct timer *deadline;
    struct sandbox *sandbox;
    struct egress *egress;
    pid_t writer;
    int writer_fd;
    struct watch *written;
};

static void close_sandbox(struct install *install)
{
    struct result *result = install->result;

    if (!install->sandbox)
        return;
    egress_close(install->egress, result);
    FOR_EACH (attempt, result->egress)
        attempt->installer = true;
    install->denials = install->sandbox->denials;
    install->sandbox->denials = (struct denials){0};
    FOR_EACH (denial, install->denials)
        if (denial->kind == DENIAL_NETWORK)
            *ARENA_APPEND(&result->memory, &result->denials) = *denial;
    install->sandbox->operations->destroy(install->sandbox);
    install->sandbox = NULL;
}

/* `invalid` when asking again would not help. */
static void fail(struct install *install, enum status status, const char *cause)
{
    close_sandbox(install);
    if (install->result->denials.count > 0)
        result_fail(
            install->result, STATUS_INVALID, NULL,
            "The packages could not be installed, because pip was refused a connection. %s The "
            "operator sets pip's limits under \"packages\": file_hosts, private_addresses and size_mib.",
            install->result->denials.items[0].message);
    else
        result_fail(install->result, status, NULL, "The packages could not be installed: %s.", cause);
    install->request.on_end(install->request.context, install->result);
}

static int store_confined(const struct install *install, const struct package_bundle *bundle,
                          struct error *err)
{
    const struct path_rule cache = {".", PATH_READ | PATH_WRITE};

    if (io_make_folders(AT_FDCWD, install->request.cache_folder, S_IRWXU, err) < 0)
        return -1;
    if (chdir(install->request.cache_folder) < 0)
        return error_system(err, "enter %s", install->request.cache_folder);
    if (privileges_drop(err) < 0 || (landlock_version() > 0 && landlock_restrict(&cache, 1, err) < 0))
        return -1;
    return cache_store(install->request.key, bundle, install->cache_bytes, err);
}

/* Reports a struct error, which is empty on success. It must not keep other sandboxes' descriptors open. */
static _Noreturn void become_writer(const struct install *install, const struct package_bundle *bundle,
                                    int fd)
{
    struct error err = {0};

    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || dup2(fd, WRITER_FD) < 0 ||
        syscall(SYS_close_range, WRITER_FD + 1, ~0U, 0) < 0)
        _exit(EXIT_FAILURE);
    if (store_confined(install, bundle, &err) == 0)
        err = (struct error){0};
    _exit(write(WRITER_FD, &err, sizeof(err)) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void on_written(void *context)
{
    struct install *install = context;
    struct error err;

    if (read(install->writer_fd, &err, sizeof(err)) != (ssize_t)sizeof(err))
        error_format(&err, 0, "the process that writes the cache ended early");
    err.message[sizeof(err.message) - 1] = '\0';
    if (err.message[0])
        fail(install, err.number == EFBIG ? STATUS_INVALID : STATUS_UNAVAILABLE, err.message);
    else
        install->request.on_end(install->request.context, install->result);
}

/* Hashing and writing take seconds for large packages, and other jobs need the executor meanwhile. */
static int start_writer(struct install *install, const struct package_bundle *bundle, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int far = ends[1];
    install->writer_fd = ends[0];
    install->writer = fork();
    if (install->writer == 0)
        become_writer(install, bundle, far);
    if (install->writer < 0)
        return error_system(err, "fork");
    install->written = watch_new(install->loop, install->writer_fd, EV_READ, on_written, install);
    return 0;
}

static struct bytes returned_file(const struct message *done, struct files files, const char *name)
{
    const struct file *file = MAP_FIND(files, name);

    return file ? message_part(done, (size_t)(file - files.items)) : bytes_of("");
}

static void take_reply(struct install *install, struct message *done)
{
    AUTO_RESULT struct result *run = result_new();
    struct error err;
    const struct runner_reply *reply =
        runner_reply_read(done, &install->limits, run, &install->sandbox->denials, &err);

    if (!reply) {
        fail(install, STATUS_UNAVAILABLE, err.message);
        return;
    }
    if (reply->exit_code != 0) {
        fail(install,
             strcmp(reply->error.name.data, "PackageError") == 0 ? STATUS_INVALID : STATUS_UNAVAILABLE,
             reply->error.value.data);
        return;
    }
    struct package_bundle bundle = {returned_file(done, run->files, "listing"),
                                    returned_file(done, run->files, "content")};
    close_sandbox(install);
    if (start_writer(install, &bundle, &err) < 0)
        fail(install, STATUS_UNAVAILABLE, err.message);
}

static void send_request(struct install *install)
{
    bool brings_pip = install->parts[PART_PIP].length > 0;
    struct runner_request request = {
        .op = OP_RUN,
        .workspace_imports = true,
        .output_bytes = (int64_t)install->limits.output_bytes,
        .report_bytes = (int64_t)install->limits.reply_bytes,
        .files_bytes = (int64_t)install->limits.files_bytes,
        .files = {(const char *[]){"pip.whl"}, brings_pip},
    };
    struct bytes parts[PART_COUNT];

    for (size_t i = 0; i < PART_COUNT; i++)
        parts[i] = buffer_bytes(&install->parts[i]);
    install->sandbox->operations->send(install->sandbox, runner_request_write(&request), parts,
                                       brings_pip ? PART_COUNT : PART_PIP);
}

static void on_message(void *context, struct message *message)
{
    struct install *install = context;

    if (message_is(message, "ready") && !install->egress) {
        install->egress = egress_open(install->loop, install->sandbox, &install->network);
        send_request(install);
    } else if (message_is(message, "done")) {
        take_reply(install, message);
    } else {
        fail(install, STATUS_UNAVAILABLE, "the installer sent an unexpected message");
    }
}

static void on_exit_early(void *context, int status)
{
    (void)status;
    fail(context, STATUS_UNAVAILABLE,
         "the installer ended early (are they too large for the profile's size_mib?)");
}

static void on_violation(void *context, const char *what)
{
    AUTO_FREE char *cause = xasprintf("the installer %s", what);

    fail(context, STATUS_UNAVAILABLE, cause);
}

static void on_failure(void *context, const struct error *why)
{
    fail(context, STATUS_UNAVAILABLE, why->message);
}

/* No output: the installer keeps pip's, and puts what matters of it in its error. */
static const struct sandbox_listener listener = {on_message, NULL, on_exit_early, on_violation, on_failure};

static void on_deadline(void *context)
{
    struct install *install = context;
    AUTO_FREE char *cause =
        xasprintf("that took longer than %g s", (double)install->limits.timeout_us / US_PER_SECOND);

    fail(context, STATUS_UNAVAILABLE, cause);
}

/* Nothing of the jobs' own network or limits, and no protection disabled. */
static struct profile installer_profile(const struct install_request *request,
                                        struct network_settings *network)
{
    const struct package_settings *section = request->profile->packages;
    int64_t disk_mib = DISK_FACTOR * section->size_mib + SPARE_DISK_MIB;

    *network = (struct network_settings){
        .allow = request->source->hosts,
        .private_addresses = section->private_addresses,
        .ca_file = request->source->ca_file,
        .connections = CONNECTIONS,
        .upload_mib = UPLOAD_MIB,
        .download_mib = section->size_mib + INDEX_PAGES_MIB,
    };
    return (struct profile){
        .python = request->profile->python,
        .backend = request->profile->backend,
        .limits = {.timeout = section->timeout,
                   .cpus = 1,
                   .processes = PROCESSES,
                   .memory_mib = disk_mib + PIP_MEMORY_MIB,
                   .disk_mib = disk_mib,
                   .output_kib = OUTPUT_KIB,
                   .files_mib = section->size_mib + SPARE_DISK_MIB},
        .network = network,
    };
}

static int start(struct install *install, const struct install_request *request, struct error *err)
{
    AUTO_FREE char *script = paths_data("runner/install_packages.py", err);
    const char *pip_wheel = request->source->pip_wheel;
    struct profile profile = installer_profile(request, &install->network);
    const struct backend *backend = backend_of(&profile);
    struct template_spec spec = {
        .loop = install->loop, .cgroups = request->spec->cgroups, .profile = &profile};

    install->limits = job_limits_of(&profile.limits);
    json_append(&install->parts[PART_RECIPE], request->recipe);
    /* A copy, since a reload may free what it borrows. */
    install->network_source = fields_write(network_fields, &install->network, json_object());
    if (!script ||
        fields_read(network_fields, install->network_source, &install->network, &install->result->memory,
                    err) < 0 ||
        buffer_read_file(&install->parts[PART_CODE], AT_FDCWD, script, err) < 0 ||
        (*pip_wheel && buffer_read_file(&install->parts[PART_PIP], AT_FDCWD, pip_wheel, err) < 0))
        return -1;
    struct sandbox_template *template = backend->template_new(backend, &spec, err);
    if (!template)
        return -1;
    install->sandbox = backend->sandbox_new(template, err);
    backend->template_delete(template);
    if (!install->sandbox)
        return -1;
    install->sandbox->listener = &listener;
    install->sandbox->context = install;
    timer_start(install->deadline, install->limits.timeout_us);
    return 0;
}

struct install *install_new(const struct install_request *request, struct error *err)
{
    struct install *install = xmalloc(sizeof(*install));

    *install = (struct install){
        .request = *request,
        .loop = request->spec->loop,
        .cache_bytes = (size_t)request->profile->packages->cache_mib * MIB,
        .result = result_new(),
        .deadline = timer_new(request->spec->loop, on_deadline, install),
        .writer_fd = -1,
    };
    if (start(install, request, err) < 0) {
        install_delete(install);
        return NULL;
    }
    return install;
}

void install_delete(struct install *install)
{
    close_sandbox(install);
    if (install->writer > 0) {
        kill(install->writer, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(install->writer, NULL, 0));
    }
    watch_free(install->written);
    fd_close(&install->writer_fd);
    timer_free(install->deadline);
    for (size_t i = 0; i < PART_COUNT; i++)
        buffer_release(&install->parts[i]);
    json_decref(install->network_source);
    result_delete(install->result);
    denials_clear(&install->denials);
    free(install);
}
