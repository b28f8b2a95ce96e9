#include "executor/role.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "common/log.h"
#include "executor/backends/registry.h"
#include "executor/egress/egress.h"
#include "executor/job/running_job.h"
#include "executor/job/session_sandbox.h"

/* What ran for a scheduler that is gone can never be reported, so it must not go on. */
static void disconnect(struct executor *executor)
{
    link_delete(executor->scheduler);
    executor->scheduler = NULL;
    while (!TAILQ_EMPTY(&executor->jobs))
        running_job_abandon(TAILQ_FIRST(&executor->jobs));
    while (!TAILQ_EMPTY(&executor->sessions))
        session_sandbox_delete(TAILQ_FIRST(&executor->sessions));
}

static void close_session(struct executor *executor, int64_t number)
{
    struct running_job *job = running_job_find(executor, 0, number);
    struct session_sandbox *session = session_sandbox_find(executor, number);

    if (job)
        running_job_cancel(job, true);
    else if (session)
        session_sandbox_delete(session);
}

static void on_message(void *context, struct message *received)
{
    struct executor *executor = context;
    const struct job_message *order = job_message_read(received);

    if (order) {
        running_job_start(executor, received, order);
        return;
    }
    AUTO_MESSAGE struct message *message = received;
    const struct close_message *close = MESSAGE_AS(message, close_message);
    const struct cancel_message *cancel = MESSAGE_AS(message, cancel_message);
    const struct tool_result_message *answer = MESSAGE_AS(message, tool_result_message);
    struct running_job *job;

    if (close && close->session != 0)
        close_session(executor, close->session);
    else if (cancel && (job = running_job_find(executor, cancel->job, 0)))
        running_job_cancel(job, false);
    else if (answer && (job = running_job_find(executor, answer->job, 0)))
        running_job_answer_tool(job, answer->call, message);
    else if (message_is(message, "job")) /* it could never be answered; this way it ends as `lost` */
        role_fail(executor->role, &(struct error){.message = "the scheduler sent a malformed job"});
}

static void on_close(void *context, const struct error *why)
{
    if (why)
        log_error("scheduler link: %s", why->message);
    disconnect(context);
}

static void offer_slots(struct executor *executor)
{
    AUTO_ARENA struct arena memory = {0};
    struct texts names = {0};

    FOR_EACH (profile, executor->settings->profiles)
        *ARENA_APPEND(&memory, &names) = profile->name;
    link_send(executor->scheduler,
              HEADER(slots_message, .count = executor->settings->slots, .profiles = names), NULL, 0);
}

static void attach(void *context, const char *peer, int fd)
{
    struct executor *executor = context;

    (void)peer;
    disconnect(executor);
    executor->scheduler = link_to_role(executor->loop, fd, on_message, on_close, executor);
    offer_slots(executor);
}

static int check_profiles(struct profiles profiles, struct package_sources *sources, struct error *err)
{
    FOR_EACH (profile, profiles)
        if (egress_check_profile(profile, err) < 0 || backend_check(profile, err) < 0)
            return error_prefix(err, "profile %s", profile->name);
    FOR_EACH (profile, profiles)
        if (profile->packages && package_sources_add(sources, profile, err) < 0)
            return error_prefix(err, "profile %s: packages", profile->name);
    return profiles.count > 0 ? 0 : error_set(err, "there is no profile");
}

/* Changes nothing on failure. */
static int take_settings(struct executor *executor, json_t *object, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = settings_read(object, err);
    struct package_sources sources = {0};

    /* With no slots, all jobs go to workers, and this host need not be able to run any. */
    if (!settings || (settings->slots > 0 && check_profiles(settings->profiles, &sources, err) < 0)) {
        package_sources_release(&sources);
        return -1;
    }
    package_sources_release(&executor->packages.sources);
    executor->packages.sources = sources;
    settings_release(&executor->settings);
    executor->settings = settings_hold(settings);
    return 0;
}

static int reload(void *context, json_t *settings, struct error *err)
{
    struct executor *executor = context;

    if (take_settings(executor, settings, err) < 0)
        return -1;
    pool_manager_keep_only(executor->pools, executor->settings->profiles);
    offer_slots(executor);
    return 0;
}

static void on_probe(void *context, struct sandbox *sandbox, const struct error *why)
{
    struct executor *executor = context;

    (void)sandbox;
    if (why) {
        role_fail(executor->role, why);
        return;
    }
    pool_manager_set_busy(executor->pools, executor->single_use || !TAILQ_EMPTY(&executor->jobs));
    role_ready(executor->role);
}

/* The service is ready once a sandbox has started for the likeliest first job. Others start on first need. */
static void start_first_sandbox(struct executor *executor)
{
    struct settings *settings = executor->settings;
    const struct profile *profile = MAP_FIND(settings->profiles, "default");
    struct pool_choice choice = {.tenant = settings->tenant_names.count > 0 ? settings->tenant_names.items[0]
                                                                            : "local",
                                 .settings = settings,
                                 .profile = profile ? profile : &settings->profiles.items[0]};

    executor->probe = (struct pool_request){.probe = true, .on_answer = on_probe, .context = executor};
    pool_manager_take(executor->pools, &choice, &executor->probe);
}

/* Each sandbox holds ten descriptors here, and there may be hundreds of sessions. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void *start(struct role *role, json_t *settings, struct error *err)
{
    struct executor *executor = xmalloc(sizeof(*executor));

    *executor = (struct executor){.role = role, .loop = role_loop(role), .packages.loop = role_loop(role)};
    if (take_settings(executor, settings, err) < 0) {
        free(executor);
        return NULL;
    }
    allow_many_descriptors();
    executor->single_use = executor->settings->private;
    size_t slots = (size_t)MAX(executor->settings->slots, 1);
    executor->packages.cgroups = executor->cgroups = cgroup_tree_new((unsigned)slots);
    executor->pools = pool_manager_new(executor->loop, executor->cgroups, slots);
    TAILQ_INIT(&executor->jobs);
    TAILQ_INIT(&executor->sessions);
    if (executor->settings->slots > 0)
        start_first_sandbox(executor);
    else
        role_ready(role);
    return executor;
}

static void stop(void *context)
{
    struct executor *executor = context;

    pool_withdraw(&executor->probe);
    disconnect(executor);
    package_sources_release(&executor->packages.sources);
    pool_manager_delete(executor->pools);
    cgroup_tree_delete(executor->cgroups);
    settings_release(&executor->settings);
    free(executor);
}

const struct role_type executor_role = {
    .name = "executor", .start = start, .reload = reload, .attach = attach, .stop = stop};
