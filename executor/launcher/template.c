#include "executor/launcher/template.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "config/state_folder.h"
#include "executor/launcher/runtimes/runtime.h"
#include "executor/launcher/snapshot.h"
#include "executor/launcher/zygote_process.h"

enum {
    NAME_SIZE = 32,
    /* The runtime's own processes and threads. On the host's kernel the limit is made exact once they run. */
    RUNTIME_TASKS = 256,
    /* A kernel in user space needs several host tasks for each of the job's. */
    EMULATOR_TASKS_PER_PROCESS = 8,
};

struct launched_template {
    size_t references; /* its handle, and each of its sandboxes */
    struct launcher_host *host;
    const struct cgroup_tree *cgroups;
    struct cgroup_limits limits; /* with what the runtime needs for itself */
    struct zygote_process *zygote;
    const struct runtime *runtime; /* NULL for the native back end */
    struct runtime_plan plan;
    struct snapshot snapshot;
};

struct launched_sandbox {
    struct launched_template *template;
    struct cgroup *cgroup;
    struct subprocess child; /* a runtime's */
    char name[NAME_SIZE];    /* for a container engine */
    bool may_limit_processes;
};

static void release(struct launched_template *template)
{
    if (--template->references > 0)
        return;
    runtime_plan_release(&template->plan);
    snapshot_release(&template->snapshot);
    free(template);
}

void template_stop(struct launched_template *template)
{
    zygote_process_stop(template->zygote);
    template->zygote = NULL;
    release(template);
}

int template_check(const struct launched_template *template, struct error *err)
{
    return snapshot_check(&template->snapshot, err);
}

static void choose_protections(struct launched_template *template, const struct profile *profile,
                               struct template_facts *facts)
{
    static const struct cgroup_tree no_cgroups;

    facts->enforcer = template->runtime ? template->runtime->enforcer : ENFORCER_HOST;
    facts->missing_layers = template->runtime ? 0 : zygote_missing_layers(profile);
    if (template->host->cgroups->count == 0 || facts->enforcer == ENFORCER_ENGINE)
        facts->missing_layers |= LAYER_CGROUPS;
    if (!template->host->has_sandbox_users)
        facts->missing_layers |= LAYER_UID;
    template->cgroups = facts->missing_layers &LAYER_CGROUPS ? &no_cgroups : template->host->cgroups;
    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
        facts->has_controller[i] = template->cgroups->of[i] != NULL;
}

static struct cgroup_limits choose_limits(const struct runtime *runtime, const struct profile *profile)
{
    struct job_limits job = job_limits_of(&profile->limits);
    struct cgroup_limits limits = {job.memory_bytes, job.processes, job.cpus,
                                   profile->network || profile->workspace};

    if (runtime) {
        limits.memory_bytes += runtime->overhead_bytes;
        limits.processes *= runtime->enforcer == ENFORCER_EMULATOR ? EMULATOR_TASKS_PER_PROCESS : 1;
        limits.processes += RUNTIME_TASKS;
    } else if (profile->workspace) {
        limits.processes++; /* its init */
    }
    return limits;
}

/* The cache's folder is the operator's to place. All beneath it is the executor's: root.c follows no link. */
static char *find_packages(const struct chosen_profile *chosen, const struct package_tree_id *id,
                           struct error *err)
{
    AUTO_FREE char *named = xasprintf("%s/" STATE_PACKAGES, chosen->state);
    AUTO_FREE char *cache = realpath(named, NULL);
    char digest[2 * TREE_DIGEST_SIZE + 1];

    if (cache && chosen->profile->packages)
        return xasprintf("%s/%s/trees/%s/site-%" PRIx64, cache, chosen->survey->name,
                         sodium_bin2hex(digest, sizeof(digest), id->digest, TREE_DIGEST_SIZE), id->time_us);
    error_format(err, 0, "this profile has no packages");
    return NULL;
}

static int plan_runtime(struct runtime_plan *plan, const struct chosen_profile *chosen, struct error *err)
{
    if (runtime_plan_make(plan, chosen->profile, chosen->survey, err) < 0)
        return -1;
    if (backend_has_image(chosen->profile->backend))
        return 0;
    return root_plan_extend(&plan->child.root, chosen->profile->network, chosen->packages, err);
}

struct launched_template *template_start(struct launcher_host *host, const struct chosen_profile *named,
                                         const struct launcher_request *request, struct template_facts *facts,
                                         struct fd_list *fds, struct error *err)
{
    const struct runtime *runtime = runtime_of(named->profile);
    /* These copies are narrowed to this template. Only a tree that an image must hold is left as `packages`.
     */
    struct profile profile = *named->profile;
    struct survey survey = *named->survey;
    struct package_settings copied = {0};
    AUTO_FREE char *tree = NULL;

    if (request->packages.time_us != 0 && !(tree = find_packages(named, &request->packages, err)))
        return NULL;
    if (tree && backend_has_image(profile.backend))
        copied.size_mib = (int64_t)MIN(request->packages.size_mib, (uint64_t)profile.packages->size_mib);
    profile.packages = copied.size_mib > 0 ? &copied : NULL;
    profile.limits.memory_mib += copied.size_mib;
    survey.environment = request->installer ? survey.installer_environment : survey.environment;
    if (!json_is_array(survey.environment)) { /* its sandboxes would inherit this process's */
        error_format(err, 0, "this profile has no environment");
        return NULL;
    }

    const struct chosen_profile *chosen = &(struct chosen_profile){&profile, &survey, named->state, tree};
    struct launched_template *template = xmalloc(sizeof(*template));
    *template = (struct launched_template){1, host, .limits = choose_limits(runtime, chosen->profile),
                                           .runtime = runtime};
    choose_protections(template, chosen->profile, facts);
    facts->has_snapshots = runtime && runtime->has_snapshots;
    snapshot_init(&template->snapshot, chosen->state, chosen->survey->snapshot_sources);
    if (runtime
            ? plan_runtime(&template->plan, chosen, err) == 0
            : (template->zygote = zygote_process_start(host->loop, chosen, request, facts, fds, err)) != NULL)
        return template;
    template_stop(template);
    return NULL;
}

static int start_runtime(struct launched_sandbox *sandbox, enum start_mode mode, struct fd_list *fds,
                         struct error *err)
{
    CLEANUP(fd_list_close) struct fd_list far = {0};
    CLEANUP(fd_list_close) struct fd_list joins = {0};
    CLEANUP(fd_list_close) struct fd_list for_shim = {0};
    bool has_shim = sandbox->template->runtime->has_snapshots;
    enum enforcer enforcer = sandbox->template->runtime->enforcer;
    unsigned long long random;

    /* Several services may share one container engine. */
    randombytes_buf(&random, sizeof(random));
    snprintf(sandbox->name, sizeof(sandbox->name), "lockgate-%016llx", random);
    sandbox->may_limit_processes = enforcer == ENFORCER_HOST;
    if (subprocess_connect(CONNECT_STREAM, fds, &far, err) < 0 ||
        subprocess_connect(CONNECT_OUTPUT, fds, &far, err) < 0 ||
        cgroup_open_join_files(sandbox->cgroup, &joins, err) < 0 ||
        (has_shim && (subprocess_connect(CONNECT_STREAM, fds, &for_shim, err) < 0 ||
                      snapshot_lend(&sandbox->template->snapshot, mode, &for_shim, err) < 0)))
        return -1;
    struct subprocess_context context = {far.fds[RELAYED_FD_STREAM],
                                         far.fds[RELAYED_FD_LOG],
                                         joins,
                                         has_shim ? START_MODE_NAMES[mode] : sandbox->name,
                                         enforcer == ENFORCER_EMULATOR || enforcer == ENFORCER_GUEST,
                                         for_shim};
    return subprocess_start(&sandbox->child, &sandbox->template->plan.child, &context, err);
}

/* cgroup_renew sees for itself that no process is left. */
static struct cgroup *find_cgroup(struct launched_template *template, enum start_mode mode,
                                  struct launched_sandbox *reused, struct error *err)
{
    struct cgroup_limits limits = template->limits;

    /* Saving writes all the memory again. And each page that a copy touches leaves one in a tmpfs too. */
    if (template->runtime && template->runtime->has_snapshots &&
        (mode == START_SAVE || (mode == START_RESTORE && template->snapshot.is_on_tmpfs &&
                                template->runtime->enforcer == ENFORCER_GUEST)))
        limits.memory_bytes *= 2;
    if (!reused || reused->template != template || template->runtime ||
        !cgroup_renew(reused->cgroup, &template->limits))
        return cgroup_new(template->cgroups, &limits, err);

    struct cgroup *cgroup = reused->cgroup;
    reused->cgroup = NULL;
    return cgroup;
}

struct launched_sandbox *template_start_sandbox(struct launched_template *template, enum start_mode mode,
                                                struct launched_sandbox *reused, int *network_fd,
                                                struct launcher_reply *reply, struct fd_list *fds,
                                                struct error *err)
{
    struct launched_sandbox *sandbox = xmalloc(sizeof(*sandbox));

    *sandbox = (struct launched_sandbox){template, .cgroup = find_cgroup(template, mode, reused, err)};
    template->references++;
    if (sandbox->cgroup &&
        (template->runtime
             ? start_runtime(sandbox, mode, fds, err)
             : zygote_process_spawn(template->zygote, sandbox->cgroup, network_fd, reply, fds, err)) == 0 &&
        cgroup_share_counters(sandbox->cgroup, &reply->counters, fds, err) == 0)
        return sandbox;
    template_discard_sandbox(sandbox);
    return NULL;
}

int template_limit_memory(struct launched_sandbox *sandbox, uint64_t memory_bytes, struct error *err)
{
    const struct launched_template *template = sandbox->template;
    size_t overhead_bytes = template->runtime ? template->runtime->overhead_bytes : 0;
    size_t most_bytes = template->limits.memory_bytes - overhead_bytes;

    return cgroup_limit_memory(sandbox->cgroup, MIN(memory_bytes, most_bytes) + overhead_bytes, err);
}

/* The job's first process is among those that are there. Asking again would let the limit creep up. */
int template_limit_processes(struct launched_sandbox *sandbox, struct error *err)
{
    if (!sandbox->may_limit_processes)
        return error_set(err, "this sandbox's limit on processes is final");
    sandbox->may_limit_processes = false;
    return cgroup_allow_processes(sandbox->cgroup, sandbox->template->plan.limits.processes - 1, err);
}

const struct cgroup *template_cgroup(const struct launched_sandbox *sandbox)
{
    return sandbox->cgroup;
}

/*
 * An engine's client is left to finish: killed while it creates the container, it would leave that behind.
 * If the removal comes too early for it, the relay finds its stream closed and exits by itself.
 */
static void end_runtime(const struct launched_sandbox *sandbox)
{
    struct launcher_host *host = sandbox->template->host;
    struct subprocess_plan removal = {.command = sandbox->template->plan.removal};
    struct subprocess remover;

    reaper_add(&host->reaper, host->loop, sandbox->child, sandbox->cgroup);
    if (!removal.command) {
        kill(sandbox->child.pid, SIGKILL);
        return;
    }
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct subprocess_context context = {.stream_fd = -1, .log_fd = nowhere, .name = sandbox->name};

    if (subprocess_start(&remover, &removal, &context, IGNORE_ERROR) == 0)
        reaper_add(&host->reaper, host->loop, remover, NULL);
}

void template_discard_sandbox(struct launched_sandbox *sandbox)
{
    if (sandbox->child.pid > 0)
        end_runtime(sandbox);
    else
        cgroup_delete(sandbox->cgroup);
    release(sandbox->template);
    free(sandbox);
}
