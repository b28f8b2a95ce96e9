/* What the sandboxes of one profile share, and what is left of each until its processes have gone. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/clock.h"
#include "executor/backends/relayed.h"
#include "executor/launcher/filter.h"
#include "executor/launcher/launch.h"

enum {
    /* For a container engine, which may be busy with many. */
    REMOVAL_PATIENCE_US = 15 * US_PER_SECOND
};

struct remains {
    LIST_ENTRY(remains) siblings;
    struct subprocess child;
    struct cgroup *cgroup;
    struct event *ended;
};

static const char *const controller_names[CGROUP_CONTROLLER_COUNT] = {
    [CGROUP_MEMORY] = "cgroup-memory",
    [CGROUP_PIDS] = "cgroup-pids",
    [CGROUP_CPU] = "cgroup-cpu",
    [CGROUP_CPUACCT] = "cgroup-cpuacct",
};

static const struct runtime *runtime_of(const json_t *profile, struct error *err)
{
    return (const struct runtime *)backend_find(profile, err);
}

int relayed_check(const json_t *profile, struct error *err)
{
    const struct runtime *runtime = runtime_of(profile, err);
    AUTO_FREE char *program = NULL;

    if (json_array_size(json_object_get(profile, "disable")) > 0)
        return error_set(err, "only the native back end offers `disable`, and this profile uses %s",
                         runtime->backend.name);
    if (!(program = runtime_find(runtime, profile, err)) || runtime->check(profile, program, err) < 0)
        return error_prefix(err, "the %s back end", runtime->backend.name);
    return 0;
}

static void list_missing(const struct relayed_template *template)
{
    json_t *missing = template->recipe.missing;
    enum keeper keeper = template->runtime->keeper;

    if (keeper == KEEPER_ENGINE || keeper == KEEPER_GUEST)
        json_array_append_new(missing, json_string("outside-usage"));
    if (keeper == KEEPER_ENGINE)
        return;
    if (!launch_has_spare_uids())
        json_array_append_new(missing, json_string("uid"));
    if (template->cgroups->count == 0)
        json_array_append_new(missing, json_string("cgroups"));
    for (size_t i = 0; i<CGROUP_CONTROLLER_COUNT &&template->cgroups->count> 0; i++)
        if (!template->cgroups->of[i])
            json_array_append_new(missing, json_string(controller_names[i]));
}

/* RLIMIT_NPROC, where no cgroup counts the job's processes. It counts the relay and its runtime too. */
static int64_t process_rlimit(const struct relayed_template *template)
{
    enum {
        RUNTIME_THREADS = 16
    };
    int64_t processes = template->recipe.limits.processes;

    if (template->runtime->keeper == KEEPER_EMULATOR)
        return processes + 1;
    return template->runtime->keeper == KEEPER_HOST && !template->cgroups->of[CGROUP_PIDS]
               ? processes + RUNTIME_THREADS
               : 0;
}

static int write_settings(struct relayed_template *template, json_t *preload, struct error *err)
{
    bool in_image = template->recipe.child.confinement != SUBPROCESS_STAGED;
    json_t *files = json_array();

    template->settings =
        json_pack("{ss sO s[ss] so sb sI si}", "type", "setup", "preload", preload, "parts", "job_filter",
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

struct sandbox_template *relayed_template_new(const struct template_spec *spec, struct error *err)
{
    static const struct cgroup_tree no_cgroups;
    const struct runtime *runtime = runtime_of(spec->profile, err);
    struct relayed_template *template = xmalloc(sizeof(*template));
    struct recipe *recipe = &template->recipe;

    *template = (struct relayed_template){
        .base.backend = &runtime->backend,
        .runtime = runtime,
        .loop = spec->loop,
        .cgroups = runtime->keeper == KEEPER_ENGINE ? &no_cgroups : spec->cgroups,
        .recipe = {.profile = spec->profile,
                   .limits = limits_from_json(json_object_get(spec->profile, "limits")),
                   .missing = json_array()},
        .users = 1,
    };
    list_missing(template);
    if (!(recipe->program = runtime_find(runtime, spec->profile, err)) ||
        !(recipe->boot_code = runtime_read_boot_code(err)) || runtime->write_recipe(recipe, err) < 0 ||
        write_settings(template, spec->preload, err) < 0) {
        relayed_template_delete(&template->base);
        return NULL;
    }
    recipe->profile = NULL;
    return &template->base;
}

static void finish(struct remains *remains, int64_t patience_us)
{
    event_free(remains->ended);
    subprocess_wait(&remains->child, patience_us);
    cgroup_delete(remains->cgroup);
    LIST_REMOVE(remains, siblings);
    free(remains);
}

static void on_ended(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    finish(context, 0);
}

static void await(struct relayed_template *template, struct subprocess child, struct cgroup *cgroup)
{
    struct remains *remains = xmalloc(sizeof(*remains));
    struct timeval patience = clock_timeval(REMOVAL_PATIENCE_US);

    *remains = (struct remains){
        .child = child,
        .cgroup = cgroup,
        .ended = event_new(template->loop, child.pidfd, EV_READ, on_ended, remains),
    };
    event_add(remains->ended, &patience);
    LIST_INSERT_HEAD(&template->remains, remains, siblings);
}

/*
 * An engine's client is left to finish: killed while it creates the container, it would leave that behind.
 * If the removal comes too early for it, the relay finds its stream closed and exits by itself.
 */
void relayed_template_bury(struct relayed_template *template, struct subprocess child, struct cgroup *cgroup,
                           const char *name)
{
    if (child.pid == 0) {
        cgroup_delete(cgroup);
        return;
    }
    await(template, child, cgroup);
    if (!template->recipe.removal) {
        subprocess_kill(&child);
        return;
    }
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct subprocess_plan plan = {.command = template->recipe.removal};
    struct subprocess remover;
    struct error ignored;

    if (subprocess_start(&remover, &plan,
                         &(struct subprocess_ties){.stream_fd = -1, .log_fd = nowhere, .name = name},
                         &ignored) == 0)
        await(template, remover, NULL);
}

/* The loop may never run again, so the last user waits here. */
void relayed_template_delete(struct sandbox_template *base)
{
    struct relayed_template *template = (struct relayed_template *)base;
    int64_t deadline_us = clock_monotonic_us() + REMOVAL_PATIENCE_US;

    if (--template->users > 0)
        return;
    for (struct remains *remains = LIST_FIRST(&template->remains), *next; remains; remains = next) {
        int64_t left_us = deadline_us - clock_monotonic_us();

        next = LIST_NEXT(remains, siblings);
        finish(remains, left_us > 0 ? left_us : 0);
    }
    recipe_release(&template->recipe);
    root_plan_release(&template->runner_files);
    json_decref(template->settings);
    free(template);
}
