#include "executor/packages/packages.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/landlock.h"
#include "common/paths.h"
#include "common/privileges.h"
#include "common/process.h"
#include "executor/backends/registry.h"
#include "executor/egress/egress.h"
#include "executor/sandbox/runner_reply.h"

#define NOT_INSTALLED "The packages could not be installed: %s."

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

/* One installation, and the jobs that wait for it. */
struct install {
    LIST_ENTRY(install) siblings;
    TAILQ_HEAD(, package_request) waiting;
    char *cache_folder;
    char *key;
    struct event_base *loop;
    struct job_limits limits; /* the installer's own, as is the network */
    struct network_settings network;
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

/* Calls it off, if it has not ended. */
static void install_delete(struct install *install)
{
    LIST_REMOVE(install, siblings);
    close_sandbox(install);
    process_kill(&install->writer);
    watch_free(install->written);
    fd_close(&install->writer_fd);
    timer_free(install->deadline);
    for (size_t i = 0; i < PART_COUNT; i++)
        buffer_release(&install->parts[i]);
    result_delete(install->result);
    denials_clear(&install->denials);
    free(install->cache_folder);
    free(install->key);
    free(install);
}

static void refuse(struct package_request *request, enum status status, const char *cause)
{
    AUTO_RESULT struct result *result = result_new();

    result_fail(result, status, NULL, NOT_INSTALLED, cause);
    request->on_answer(request->context, NULL, result);
}

/* The result's status is `ok` once the key is in the cache. */
static void finish(struct install *install)
{
    bool installed = install->result->status == STATUS_OK;

    for (struct package_request *request; (request = TAILQ_FIRST(&install->waiting));) {
        struct package_tree *tree = installed ? cache_find(install->cache_folder, install->key) : NULL;

        TAILQ_REMOVE(&install->waiting, request, queue);
        request->install = NULL;
        if (installed && !tree)
            refuse(request, STATUS_UNAVAILABLE, "other packages pushed them out of the cache at once");
        else
            request->on_answer(request->context, tree, install->result);
    }
    install_delete(install);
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
        result_fail(install->result, status, NULL, NOT_INSTALLED, cause);
    finish(install);
}

static int store_confined(const struct install *install, const struct package_bundle *bundle,
                          struct error *err)
{
    const struct path_rule cache = {".", PATH_READ | PATH_WRITE};

    if (io_make_folders(AT_FDCWD, install->cache_folder, S_IRWXU, err) < 0)
        return -1;
    if (chdir(install->cache_folder) < 0)
        return error_system(err, "enter %s", install->cache_folder);
    if (privileges_drop(err) < 0 || (landlock_version() > 0 && landlock_restrict(&cache, 1, err) < 0))
        return -1;
    return cache_store(install->key, bundle, install->cache_bytes, err);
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
        finish(install);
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
static struct profile installer_profile(const struct profile *profile, const struct package_source *source,
                                        struct install *install)
{
    struct arena *memory = &install->result->memory;
    const struct package_settings *section = profile->packages;
    int64_t disk_mib = DISK_FACTOR * section->size_mib + SPARE_DISK_MIB;

    /* Copies, since a reload may free the originals. */
    install->network = (struct network_settings){
        .allow = texts_copy(memory, source->hosts),
        .private_addresses = texts_copy(memory, section->private_addresses),
        .ca_file = arena_printf(memory, "%s", source->ca_file),
        .connections = CONNECTIONS,
        .upload_mib = UPLOAD_MIB,
        .download_mib = section->size_mib + INDEX_PAGES_MIB,
    };
    return (struct profile){
        .python = profile->python,
        .backend = profile->backend,
        .limits = {.timeout = section->timeout,
                   .cpus = 1,
                   .processes = PROCESSES,
                   .memory_mib = disk_mib + PIP_MEMORY_MIB,
                   .disk_mib = disk_mib,
                   .output_kib = OUTPUT_KIB,
                   .files_mib = section->size_mib + SPARE_DISK_MIB},
        .network = &install->network,
    };
}

static int start(struct install *install, struct template_spec spec, const struct package_source *source,
                 struct error *err)
{
    AUTO_FREE char *script = paths_data("runner/install_packages.py", err);
    const char *pip_wheel = source->pip_wheel;
    struct profile profile = installer_profile(spec.profile, source, install);
    const struct backend *backend = backend_of(&profile);

    install->limits = job_limits_of(&profile.limits);
    spec.profile = &profile;
    if (!script || buffer_read_file(&install->parts[PART_CODE], AT_FDCWD, script, err) < 0 ||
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

/* Joins the same installation if one is under way. */
static struct install *find_or_start(struct packages *packages, const struct profile *profile,
                                     const json_t *recipe, const char *folder, const char *key,
                                     struct error *err)
{
    struct template_spec spec = {.loop = packages->loop, .cgroups = packages->cgroups, .profile = profile};
    struct install *install;

    LIST_FOREACH (install, &packages->installs, siblings)
        if (strcmp(install->key, key) == 0 && strcmp(install->cache_folder, folder) == 0)
            return install;
    install = xmalloc(sizeof(*install));
    *install = (struct install){
        .cache_folder = xstrdup(folder),
        .key = xstrdup(key),
        .loop = spec.loop,
        .cache_bytes = (size_t)profile->packages->cache_mib * MIB,
        .result = result_new(),
        .deadline = timer_new(spec.loop, on_deadline, install),
        .writer_fd = -1,
    };
    TAILQ_INIT(&install->waiting);
    LIST_INSERT_HEAD(&packages->installs, install, siblings);
    json_append(&install->parts[PART_RECIPE], recipe);
    if (start(install, spec, MAP_FIND(packages->sources, profile->name), err) == 0)
        return install;
    install_delete(install);
    return NULL;
}

void packages_take(struct packages *packages, const char *state_folder, const struct profile *profile,
                   struct texts pins, struct package_request *request)
{
    const struct package_source *source = profile ? MAP_FIND(packages->sources, profile->name) : NULL;
    struct error err;
    AUTO_JSON json_t *recipe = source ? package_source_recipe(source, profile->packages, pins, &err) : NULL;

    if (!recipe) {
        refuse(request, STATUS_INVALID, source ? err.message : "this profile allows none");
        return;
    }
    AUTO_FREE char *key = cache_key(recipe);
    /* The dot keeps it apart from the folders of tenants, whose names have none. */
    AUTO_FREE char *folder = xasprintf("%s/packages.cache/%s", state_folder, profile->name);
    struct package_tree *tree = cache_find(folder, key);
    if (tree) {
        request->on_answer(request->context, tree, NULL);
        return;
    }
    request->install = find_or_start(packages, profile, recipe, folder, key, &err);
    if (request->install)
        TAILQ_INSERT_TAIL(&request->install->waiting, request, queue);
    else
        refuse(request, STATUS_UNAVAILABLE, err.message);
}

void packages_withdraw(struct package_request *request)
{
    struct install *install = request->install;

    if (!install)
        return;
    TAILQ_REMOVE(&install->waiting, request, queue);
    request->install = NULL;
    if (TAILQ_EMPTY(&install->waiting))
        install_delete(install);
}
