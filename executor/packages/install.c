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

#include "common/clock.h"
#include "common/landlock.h"
#include "common/paths.h"
#include "common/privileges.h"
#include "executor/egress/egress.h"
#include "executor/job/runner_reply.h"
#include "executor/packages/cache.h"
#include "protocol/json_result.h"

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
    struct event_base *loop;
    json_t *profile; /* the installer's own */
    struct buffer parts[PART_COUNT];
    char *cache_folder;
    char *key;
    size_t cache_bytes;
    json_t *result;
    void (*on_end)(void *context, json_t *result);
    void *context;

    struct event *deadline;
    struct sandbox *sandbox;
    struct egress *egress;
    pid_t writer;
    int writer_fd;
    struct event *written;
};

static struct job_limits limits_of(const struct install *install)
{
    return limits_from_json(json_object_get(install->profile, "limits"));
}

static void close_sandbox(struct install *install)
{
    json_t *denials = json_object_get(install->result, "denials");
    size_t index;
    json_t *item;

    if (!install->sandbox)
        return;
    egress_close(install->egress, install->result);
    json_array_foreach (json_object_get(install->result, "egress"), index, item)
        json_object_set_new(item, "installer", json_true());
    json_array_foreach (install->sandbox->denials, index, item)
        if (strcmp(json_get_string(item, "kind"), "network") == 0)
            json_array_append(denials, item);
    install->sandbox->operations->destroy(install->sandbox);
    install->sandbox = NULL;
}

/* "invalid" when asking again would not help. */
static void fail(struct install *install, const char *status, const char *cause)
{
    close_sandbox(install);

    const json_t *denial = json_array_get(json_object_get(install->result, "denials"), 0);
    if (denial)
        json_result_fail(
            install->result, "invalid", NULL,
            "The packages could not be installed, because pip was refused a connection. %s The "
            "operator sets pip's limits under \"packages\": file_hosts, private_addresses and size_mib.",
            json_get_string(denial, "message"));
    else
        json_result_fail(install->result, status, NULL, "The packages could not be installed: %s.", cause);
    install->on_end(install->context, install->result);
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

static void on_written(evutil_socket_t fd, short events, void *context)
{
    struct install *install = context;
    struct error err;

    (void)events;
    if (read(fd, &err, sizeof(err)) != (ssize_t)sizeof(err))
        error_format(&err, 0, "the process that writes the cache ended early");
    err.message[sizeof(err.message) - 1] = '\0';
    if (err.message[0])
        fail(install, err.number == EFBIG ? "invalid" : "unavailable", err.message);
    else
        install->on_end(install->context, install->result);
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
    install->written = event_new(install->loop, install->writer_fd, EV_READ, on_written, install);
    event_add(install->written, NULL);
    return 0;
}

static struct bytes returned_file(const struct message *done, const json_t *fields, const char *name)
{
    size_t index;
    json_t *file;

    json_array_foreach (json_object_get(fields, "files"), index, file)
        if (strcmp(json_get_string(file, "name"), name) == 0)
            return message_part(done, index);
    return bytes_of("");
}

static void take_report(struct install *install, const struct message *done)
{
    AUTO_JSON json_t *fields = json_result_new();
    struct job_limits limits = limits_of(install);
    struct report report;
    struct error err;

    if (report_read(done, &limits, fields, install->sandbox->denials, &report, &err) < 0) {
        fail(install, "unavailable", err.message);
        return;
    }
    const char *name = json_get_string(report.error, "name");
    if (report.exit_code != 0) {
        fail(install, strcmp(name, "PackageError") == 0 ? "invalid" : "unavailable",
             json_get_string(report.error, "value"));
        return;
    }
    struct package_bundle bundle = {returned_file(done, fields, "listing"),
                                    returned_file(done, fields, "content")};
    close_sandbox(install);
    if (start_writer(install, &bundle, &err) < 0)
        fail(install, "unavailable", err.message);
}

static void send_order(struct install *install)
{
    struct job_limits limits = limits_of(install);
    struct bytes parts[PART_COUNT];
    bool brings_pip = install->parts[PART_PIP].length > 0;

    for (size_t i = 0; i < PART_COUNT; i++)
        parts[i] = buffer_bytes(&install->parts[i]);
    install->sandbox->operations->send(
        install->sandbox,
        json_pack("{ss sb sb sb si sI sI sI so}", "type", "run", "keep", false, "announce", false,
                  "workspace_imports", true, "past_interrupts", 0, "output_bytes",
                  (json_int_t)limits.output_bytes, "report_bytes", (json_int_t)limits_report_bytes(&limits),
                  "files_bytes", (json_int_t)limits.files_bytes, "files",
                  brings_pip ? json_pack("[s]", "pip.whl") : json_array()),
        parts, brings_pip ? PART_COUNT : PART_PIP);
}

static void on_message(void *context, const struct message *message)
{
    struct install *install = context;

    if (message_is(message, "ready") && !install->egress) {
        install->egress =
            egress_open(install->loop, install->sandbox, json_object_get(install->profile, "network"));
        send_order(install);
    } else if (message_is(message, "done")) {
        take_report(install, message);
    } else {
        fail(install, "unavailable", "the installer sent an unexpected message");
    }
}

/* The installer keeps pip's output, and puts what matters of it in its error. */
static void on_output(void *context, enum stream stream, struct bytes bytes)
{
    (void)context;
    (void)stream;
    (void)bytes;
}

static void on_exit_early(void *context, int status)
{
    (void)status;
    fail(context, "unavailable",
         "the installer ended early (are they too large for the profile's size_mib?)");
}

static void on_violation(void *context, const char *what)
{
    AUTO_FREE char *cause = xasprintf("the installer %s", what);

    fail(context, "unavailable", cause);
}

static void on_failure(void *context, const struct error *why)
{
    fail(context, "unavailable", why->message);
}

static const struct sandbox_listener listener = {on_message, on_output, on_exit_early, on_violation,
                                                 on_failure};

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    AUTO_FREE char *cause =
        xasprintf("that took longer than %g s", (double)limits_of(context).timeout_us / US_PER_SECOND);

    (void)fd;
    (void)events;
    fail(context, "unavailable", cause);
}

/* Nothing of the jobs' own network or limits, and no protection disabled. */
static json_t *installer_profile(const json_t *profile, json_t *survey)
{
    const json_t *section = json_object_get(profile, "packages");
    int size_mib = (int)json_get_integer(section, "size_mib");
    int disk_mib = DISK_FACTOR * size_mib + SPARE_DISK_MIB;
    json_t *limits =
        json_pack("{sO si si si si si si}", "timeout", json_object_get(section, "timeout"), "cpus", 1,
                  "processes", PROCESSES, "memory_mib", disk_mib + PIP_MEMORY_MIB, "disk_mib", disk_mib,
                  "output_kib", OUTPUT_KIB, "files_mib", size_mib + SPARE_DISK_MIB);
    json_t *network = json_pack("{sO sO sO si si si}", "allow", json_object_get(survey, "hosts"),
                                "private_addresses", json_object_get(section, "private_addresses"), "ca_file",
                                json_object_get(survey, "ca_file"), "connections", CONNECTIONS, "upload_mib",
                                UPLOAD_MIB, "download_mib", size_mib + INDEX_PAGES_MIB);

    return json_pack("{sO sO so so}", "python", json_object_get(profile, "python"), "backend",
                     json_object_get(profile, "backend"), "limits", limits, "network", network);
}

static int start(struct install *install, const struct install_order *order, struct error *err)
{
    AUTO_FREE char *script = paths_data("runner/install_packages.py", err);
    const char *pip_wheel = json_get_string(order->survey, "pip_wheel");
    const struct backend *backend = backend_find(install->profile, err);
    struct timeval patience = clock_timeval(limits_of(install).timeout_us);
    struct template_spec spec = *order->spec;

    json_append(&install->parts[PART_RECIPE], order->recipe);
    if (!script || !backend || buffer_read_file(&install->parts[PART_CODE], AT_FDCWD, script, err) < 0 ||
        (*pip_wheel && buffer_read_file(&install->parts[PART_PIP], AT_FDCWD, pip_wheel, err) < 0))
        return -1;
    spec.profile = install->profile;
    spec.preload = NULL;
    struct sandbox_template *template = backend->template_new(&spec, err);
    if (!template)
        return -1;
    install->sandbox = backend->sandbox_new(template, err);
    backend->template_delete(template);
    if (!install->sandbox)
        return -1;
    install->sandbox->listener = &listener;
    install->sandbox->context = install;
    evtimer_add(install->deadline, &patience);
    return 0;
}

struct install *install_new(const struct install_order *order, struct error *err)
{
    struct install *install = xmalloc(sizeof(*install));

    *install = (struct install){
        .loop = order->spec->loop,
        .profile = installer_profile(order->profile, order->survey),
        .cache_folder = xstrdup(order->cache_folder),
        .key = xstrdup(order->key),
        .cache_bytes =
            (size_t)json_get_integer(json_object_get(order->profile, "packages"), "cache_mib") * MIB,
        .result = json_result_new(),
        .on_end = order->on_end,
        .context = order->context,
        .deadline = evtimer_new(order->spec->loop, on_deadline, install),
        .writer_fd = -1,
    };
    if (start(install, order, err) < 0) {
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
    if (install->written)
        event_free(install->written);
    fd_close(&install->writer_fd);
    event_free(install->deadline);
    for (size_t i = 0; i < PART_COUNT; i++)
        buffer_release(&install->parts[i]);
    json_decref(install->profile);
    json_decref(install->result);
    free(install->cache_folder);
    free(install->key);
    free(install);
}
