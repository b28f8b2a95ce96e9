/* What the sandboxes of one profile share, and what is left of each until its processes have gone. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/paths.h"
#include "executor/backends/relay/relayed.h"
#include "executor/launcher/filter.h"
#include "executor/launcher/launch.h"

enum {
    /* For a container engine, which may be busy with many. */
    REMOVAL_TIMEOUT_US = 15 * US_PER_SECOND,
    RUNTIME_THREADS = 16
};

struct exiting_child {
    LIST_ENTRY(exiting_child) siblings;
    struct subprocess child;
    struct cgroup *cgroup;
    struct event *ended;
};

static char *find_runtime(const struct runtime *runtime, const struct profile *profile, struct error *err)
{
    const char *name = profile->runtime && *profile->runtime ? profile->runtime : runtime->program;

    return runtime_find_program(name, runtime->package, err);
}

int relayed_check(const struct backend *backend, const struct profile *profile, struct error *err)
{
    const struct runtime *runtime = (const struct runtime *)backend;
    const char *name = backend_names[profile->backend];

    if (profile->disable.count > 0)
        return error_set(err, "only the native back end offers `disable`, and this profile uses %s", name);
    AUTO_FREE char *program = find_runtime(runtime, profile, err);
    if (!program || (runtime->check ? runtime->check(profile, program, err)
                                    : host_python_check(profile->python, err)) < 0)
        return error_prefix(err, "the %s back end", name);
    return 0;
}

static void list_missing(struct relayed_template *template)
{
    struct missing_protections *missing = &template->plan.missing;
    enum enforcer enforcer = template->runtime->enforcer;

    if (enforcer == ENFORCER_ENGINE || enforcer == ENFORCER_GUEST)
        missing_add(missing, "outside-usage");
    if (enforcer == ENFORCER_ENGINE)
        return;
    if (!launch_has_spare_uids())
        missing_add(missing, "uid");
    if (template->cgroups->count == 0)
        missing_add(missing, "cgroups");
    else
        missing_add_controllers(missing, template->cgroups);
}

/* RLIMIT_NPROC, where no cgroup counts the job's processes. It counts the relay and its runtime too. */
static int64_t process_rlimit(const struct relayed_template *template)
{
    int64_t processes = template->plan.limits.processes;

    if (template->runtime->enforcer == ENFORCER_EMULATOR)
        return processes + 1;
    return template->runtime->enforcer == ENFORCER_HOST && !template->cgroups->of[CGROUP_PIDS]
               ? processes + RUNTIME_THREADS
               : 0;
}

static int write_settings(struct relayed_template *template, struct texts preload, struct error *err)
{
    bool in_image = template->plan.child.confinement != SUBPROCESS_STAGED;
    json_t *modules = json_array();
    json_t *files = json_array();

    FOR_EACH (name, preload)
        json_array_append_new(modules, json_string(*name));
    template->metered = in_image;
    template->settings =
        json_pack("{ss so s[ss] so sb sI si}", "type", "setup", "preload", modules, "parts", "job_filter",
                  "relay_filter", "files", files, "metered", in_image, "processes",
                  (json_int_t)process_rlimit(template), "seccomp_number", SYS_seccomp);
    if (in_image && root_plan_add_runner(&template->runner_files, err) < 0)
        return -1;
    for (size_t i = 0; i < template->runner_files.count; i++)
        json_array_append_new(files, json_string(template->runner_files.entries[i].path));
    if (filter_build_job(&(struct filter_options){.notify = true}, &template->job_filter, err) < 0)
        return -1;
    return filter_build_job(&(struct filter_options){.listens = true}, &template->relay_filter, err);
}

struct sandbox_template *relayed_template_new(const struct backend *backend, const struct template_spec *spec,
                                              struct error *err)
{
    static const struct cgroup_tree no_cgroups;
    const struct runtime *runtime = (const struct runtime *)backend;
    struct relayed_template *template = xmalloc(sizeof(*template));
    struct runtime_plan *plan = &template->plan;

    *template = (struct relayed_template){
        .kind = spec->profile->backend,
        .runtime = runtime,
        .loop = spec->loop,
        .cgroups = runtime->enforcer == ENFORCER_ENGINE ? &no_cgroups : spec->cgroups,
        .plan = {.profile = spec->profile, .limits = job_limits_of(&spec->profile->limits)},
        .users = 1,
    };
    list_missing(template);
    if (!(plan->program = find_runtime(runtime, spec->profile, err)) ||
        !(plan->boot_code = paths_read_data("runner/boot.py", err)) || runtime->write_plan(plan, err) < 0 ||
        write_settings(template, spec->preload, err) < 0) {
        relayed_template_delete((struct sandbox_template *)template);
        return NULL;
    }
    plan->profile = NULL;
    return (struct sandbox_template *)template;
}

static void finish(struct exiting_child *exiting, int64_t timeout_us)
{
    event_free(exiting->ended);
    subprocess_wait(&exiting->child, timeout_us);
    cgroup_delete(exiting->cgroup);
    LIST_REMOVE(exiting, siblings);
    free(exiting);
}

static void on_ended(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    finish(context, 0);
}

static void await(struct relayed_template *template, struct subprocess child, struct cgroup *cgroup)
{
    struct exiting_child *exiting = xmalloc(sizeof(*exiting));
    struct timeval timeout = clock_timeval(REMOVAL_TIMEOUT_US);

    *exiting = (struct exiting_child){
        .child = child,
        .cgroup = cgroup,
        .ended = event_new(template->loop, child.pidfd, EV_READ, on_ended, exiting),
    };
    event_add(exiting->ended, &timeout);
    LIST_INSERT_HEAD(&template->exiting, exiting, siblings);
}

/*
 * An engine's client is left to finish: killed while it creates the container, it would leave that behind.
 * If the removal comes too early for it, the relay finds its stream closed and exits by itself.
 */
void relayed_template_reap(struct relayed_template *template, struct subprocess child, struct cgroup *cgroup,
                           const char *name)
{
    if (child.pid == 0) {
        cgroup_delete(cgroup);
        return;
    }
    await(template, child, cgroup);
    if (!template->plan.removal) {
        kill(child.pid, SIGKILL);
        return;
    }
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct subprocess_plan plan = {.command = template->plan.removal};
    struct subprocess remover;

    if (subprocess_start(&remover, &plan,
                         &(struct subprocess_context){.stream_fd = -1, .log_fd = nowhere, .name = name},
                         IGNORE_ERROR) == 0)
        await(template, remover, NULL);
}

/* The loop may never run again, so the last user waits here. */
void relayed_template_delete(struct sandbox_template *base)
{
    struct relayed_template *template = (struct relayed_template *)base;
    int64_t deadline_us = clock_monotonic_us() + REMOVAL_TIMEOUT_US;

    if (--template->users > 0)
        return;
    for (struct exiting_child *exiting = LIST_FIRST(&template->exiting), *next; exiting; exiting = next) {
        int64_t left_us = deadline_us - clock_monotonic_us();

        next = LIST_NEXT(exiting, siblings);
        finish(exiting, left_us > 0 ? left_us : 0);
    }
    free(template->plan.program);
    free(template->plan.boot_code);
    subprocess_plan_release(&template->plan.child);
    json_decref(template->plan.removal);
    root_plan_release(&template->runner_files);
    json_decref(template->settings);
    free(template);
}
