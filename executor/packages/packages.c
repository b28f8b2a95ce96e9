#include "executor/packages/packages.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "executor/backends/registry.h"
#include "executor/egress/egress.h"
#include "executor/packages/cache_writer.h"
#include "executor/packages/recipe.h"
#include "executor/sandbox/runner_reply.h"

#define NOT_INSTALLED "The packages could not be installed: %s."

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
    char *profile;
    char *key;
    struct packages *packages;
    struct job_limits limits;    /* the installer's own */
    struct launcher_files files; /* its script, then pip if the interpreter has none */
    struct buffer recipe;
    size_t cache_bytes;
    uint64_t max_mib;
    struct result *result;
    struct denials denials; /* taken from the sandbox; the result borrows some */

    struct timer *deadline;
    struct sandbox *sandbox;
    struct egress *egress;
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
    watch_free(install->written);
    fd_close(&install->writer_fd);
    timer_free(install->deadline);
    launcher_files_release(&install->files);
    buffer_release(&install->recipe);
    result_delete(install->result);
    denials_clear(&install->denials);
    free(install->profile);
    free(install->key);
    free(install);
}

static void refuse(struct package_request *request, enum status status, const char *cause)
{
    AUTO_RESULT struct result *result = result_new();

    result_fail(result, status, NULL, NOT_INSTALLED, cause);
    request->on_answer(request->context, NULL, result);
}

/* Of a tree, in whole blocks, where each sandbox holds a copy. The launcher gives that no more room. */
static uint64_t max_tree_mib(const struct profile *profile)
{
    return backend_has_image(profile->backend) ? (uint64_t)profile->packages->size_mib : UINT64_MAX;
}

static void give(struct package_request *request, struct package_tree *tree, uint64_t max_mib,
                 const struct result *result)
{
    if (tree->id.size_mib <= max_mib) {
        request->on_answer(request->context, tree, result);
        return;
    }
    AUTO_FREE char *cause =
        xasprintf("they would take %llu MiB in each sandbox's memory, and the profile's size_mib is %llu",
                  (unsigned long long)tree->id.size_mib, (unsigned long long)max_mib);

    package_tree_release(tree);
    refuse(request, STATUS_INVALID, cause);
}

/* The result's status is `ok` once the key is in the cache. */
static void finish(struct install *install)
{
    bool installed = install->result->status == STATUS_OK;

    for (struct package_request *request; (request = TAILQ_FIRST(&install->waiting));) {
        struct package_tree *tree = installed ? cache_find(install->profile, install->key) : NULL;

        TAILQ_REMOVE(&install->waiting, request, queue);
        request->install = NULL;
        if (tree)
            give(request, tree, install->max_mib, install->result);
        else if (installed)
            refuse(request, STATUS_UNAVAILABLE, "other packages pushed them out of the cache at once");
        else
            request->on_answer(request->context, NULL, install->result);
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

static void on_written(void *context)
{
    struct install *install = context;
    struct error err;

    if (read(install->writer_fd, &err, sizeof(err)) != (ssize_t)sizeof(err))
        error_format(&err, 0, "the thread that writes the cache ended early");
    if (err.message[0])
        fail(install, err.number == EFBIG ? STATUS_INVALID : STATUS_UNAVAILABLE, err.message);
    else
        finish(install);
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
    struct cache_write order = {
        install->profile,
        install->key,
        install->cache_bytes,
        {returned_file(done, run->files, "listing"), returned_file(done, run->files, "content")}};
    close_sandbox(install);
    if ((install->writer_fd = cache_writer_start(&order, done, &err)) < 0)
        fail(install, STATUS_UNAVAILABLE, err.message);
    else
        install->written =
            watch_new(install->packages->loop, install->writer_fd, EV_READ, on_written, install);
}

static void send_request(struct install *install)
{
    bool brings_pip = install->files.count > 1;
    struct runner_request request = {
        .op = OP_RUN,
        .workspace_imports = true,
        .output_bytes = (int64_t)install->limits.output_bytes,
        .report_bytes = (int64_t)install->limits.reply_bytes,
        .files_bytes = (int64_t)install->limits.files_bytes,
        .files = {(const char *[]){"pip.whl"}, brings_pip},
    };
    struct bytes parts[PART_COUNT] = {install->files.items[0].content, buffer_bytes(&install->recipe)};

    if (brings_pip)
        parts[PART_PIP] = install->files.items[1].content;
    install->sandbox->operations->send(install->sandbox, runner_request_write(&request), parts,
                                       brings_pip ? PART_COUNT : PART_PIP, NULL);
}

static void on_message(void *context, struct message *received)
{
    struct install *install = context;
    AUTO_MESSAGE struct message *decoded = received->header ? NULL : frame_decode(received, IGNORE_ERROR);
    struct message *message = decoded ? decoded : received;

    if (message_is(message, "ready") && !install->egress) {
        install->egress = egress_open(install->packages->loop, install->packages->launcher, install->sandbox,
                                      install->profile, true);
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

static int start(struct install *install, const struct profile *profile, struct error *err)
{
    struct template_spec spec = {install->packages->loop, install->packages->launcher, profile,
                                 .installer = true};
    const struct backend *backend = backend_of(profile);
    struct launcher_request request;
    const struct profile *installer = template_describe(&spec, &request, err);

    if (!installer ||
        launcher_read_files(spec.launcher, LAUNCHER_READ_INSTALLER, request, &install->files, err) < 0)
        return -1;
    install->limits = job_limits_of(&installer->limits);
    struct sandbox_template *template = backend->template_new(&spec, err);
    if (!template)
        return -1;
    install->sandbox = backend->sandbox_new(template, err);
    backend->template_delete(template);
    if (!install->sandbox)
        return -1;
    install->sandbox->listener = &listener;
    install->sandbox->context = install;
    timer_start_deadline(install->deadline, install->limits.timeout_us);
    return 0;
}

/* Joins the same installation if one is under way. */
static struct install *find_or_start(struct packages *packages, const struct profile *profile,
                                     const json_t *recipe, const char *key, struct error *err)
{
    struct install *install;

    LIST_FOREACH (install, &packages->installs, siblings)
        if (strcmp(install->key, key) == 0 && strcmp(install->profile, profile->name) == 0)
            return install;
    install = xmalloc(sizeof(*install));
    *install = (struct install){
        .profile = xstrdup(profile->name),
        .key = xstrdup(key),
        .packages = packages,
        .cache_bytes = (size_t)profile->packages->cache_mib * MIB,
        .max_mib = max_tree_mib(profile),
        .result = result_new(),
        .deadline = timer_new(packages->loop, on_deadline, install),
        .writer_fd = -1,
    };
    TAILQ_INIT(&install->waiting);
    LIST_INSERT_HEAD(&packages->installs, install, siblings);
    json_append(&install->recipe, recipe);
    if (start(install, profile, err) == 0)
        return install;
    install_delete(install);
    return NULL;
}

void packages_take(struct packages *packages, const struct profile *profile, struct texts pins,
                   struct package_request *request)
{
    const struct survey *survey =
        profile ? MAP_FIND(packages->launcher->settings->surveys, profile->name) : NULL;
    const struct package_source *source = survey ? survey->packages : NULL;
    struct error err;
    AUTO_JSON json_t *recipe = source ? package_recipe_new(source, profile->packages, pins, &err) : NULL;

    if (!recipe) {
        refuse(request, STATUS_INVALID, source ? err.message : "this profile allows none");
        return;
    }
    AUTO_FREE char *key = cache_key(recipe);
    struct package_tree *tree = cache_find(profile->name, key);
    if (tree) {
        give(request, tree, max_tree_mib(profile), NULL);
        return;
    }
    request->install = find_or_start(packages, profile, recipe, key, &err);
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
