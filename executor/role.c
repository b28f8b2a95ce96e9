#include "executor/role.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/log.h"
#include "executor/backends/native/zygote.h"
#include "executor/confinement.h"
#include "executor/egress/egress.h"
#include "executor/job/memory_report.h"
#include "executor/job/running_job.h"
#include "executor/job/session_sandbox.h"

/* What ran for a scheduler that is gone can never be reported, so it must not go on. */
static void disconnect(struct executor *executor)
{
    link_delete(executor->scheduler);
    executor->scheduler = NULL;
    while (!TAILQ_EMPTY(&executor->jobs))
        running_job_abandon(TAILQ_FIRST(&executor->jobs));
    session_sandbox_delete_all(executor);
}

static void close_session(struct executor *executor, int64_t number)
{
    bool has_job = running_job_cancel_session(executor, number);
    struct session_sandbox *session = session_sandbox_find(executor, number);

    if (session && !has_job)
        session_sandbox_close(session);
    memory_report_wake(executor->memory_report);
}

static void on_message(void *context, struct message *received)
{
    struct executor *executor = context;
    const struct job_message *order = job_message_read(received);

    if (order) {
        memory_report_wake(executor->memory_report);
        running_job_start(executor, received, order);
        return;
    }
    AUTO_MESSAGE struct message *message = received;
    const struct close_message *close = MESSAGE_AS(message, close_message);
    const struct cancel_message *cancel = MESSAGE_AS(message, cancel_message);
    const struct tool_result_message *answer = MESSAGE_AS(message, tool_result_message);
    const struct suspend_message *suspend = MESSAGE_AS(message, suspend_message);
    struct session_sandbox *session = suspend ? session_sandbox_find(executor, suspend->session) : NULL;
    struct running_job *job;

    if (close && close->session != 0)
        close_session(executor, close->session);
    else if (session && session->lasting_work)
        lasting_work_suspend(session->lasting_work, suspend->seconds);
    else if (cancel && (job = running_job_find(executor, cancel->job)))
        running_job_cancel(job, false);
    else if (answer && (job = running_job_find(executor, answer->job)))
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

/* Not before there is a launcher. */
static void offer_slots(struct executor *executor)
{
    AUTO_ARENA struct arena memory = {0};
    struct texts names = {0};
    int64_t max_running = executor->launcher.budget.max_running;

    if (executor->launcher.fd < 0)
        return;
    FOR_EACH (profile, executor->settings->profiles)
        *ARENA_APPEND(&memory, &names) = profile->name;
    link_send(executor->scheduler,
              HEADER(slots_message, MIN(executor->settings->slots, max_running), max_running,
                     .profiles = names, .operations = OP_FETCH, .revision = EXECUTOR_REVISION),
              NULL, 0);
    memory_report_send(executor->memory_report);
}

/* The first call confines the process. A later one changes nothing on failure. */
static int take_settings(struct executor *executor, json_t *object, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = settings_read(object, err);

    if (!settings ||
        (!executor->settings && executor_confine(settings->state, &executor->root_errno, err) < 0) ||
        executor_check_root(settings, executor->root_errno, err) < 0)
        return -1;
    settings_release(&executor->settings);
    executor->settings = executor->launcher.settings = settings_hold(settings);
    executor->launcher.budget = descriptor_budget_of(executor->descriptor_limit, settings->max_running);
    if (executor->launcher.budget.max_running < settings->max_running && !settings->private)
        log_warning("RLIMIT_NOFILE is %" PRId64 ", which allows only %" PRId64 " jobs at once and %" PRId64
                    " sessions",
                    executor->descriptor_limit, executor->launcher.budget.max_running,
                    executor->launcher.budget.max_sessions);
    return 0;
}

static int reload(void *context, json_t *settings, struct error *err)
{
    struct executor *executor = context;

    if (take_settings(executor, settings, err) < 0)
        return -1;
    pool_manager_keep_only(executor->pools, executor->settings->profiles);
    egress_follow_reload(&executor->launcher);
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

/* Its sandboxes have gone with it, so this process starts afresh too. The scheduler ends their jobs as
 * `lost`. */
static void on_launcher_lost(void *context)
{
    role_fail(((struct executor *)context)->role, &(struct error){.message = "the launcher has ended"});
}

static void attach_launcher(struct executor *executor, int fd)
{
    if (executor->launcher.fd >= 0) {
        close(fd);
        on_launcher_lost(executor);
        return;
    }
    launcher_client_attach(&executor->launcher, executor->loop, fd);
    offer_slots(executor);
    if (executor->settings->slots > 0)
        start_first_sandbox(executor);
    else
        role_ready(executor->role);
}

static void attach(void *context, const char *peer, int fd)
{
    struct executor *executor = context;

    if (strcmp(peer, "launcher") == 0) {
        attach_launcher(executor, fd);
        return;
    }
    disconnect(executor);
    executor->scheduler = link_to_role(executor->loop, fd, on_message, on_close, executor);
    offer_slots(executor);
}

static void *start(struct role *role, json_t *settings, struct error *err)
{
    struct executor *executor = xmalloc(sizeof(*executor));

    *executor = (struct executor){
        .role = role,
        .descriptor_limit = descriptor_limit(),
        .loop = role_loop(role),
        .launcher = {.fd = -1, .on_lost = on_launcher_lost, .context = executor},
        .packages = {.loop = role_loop(role), .launcher = &executor->launcher},
    };
    executor->memory_report = memory_report_new(executor, host_memory_open());
    if (take_settings(executor, settings, err) < 0) {
        memory_report_delete(executor->memory_report);
        free(executor);
        return NULL;
    }
    executor->single_use = executor->settings->private;
    executor->pools =
        pool_manager_new(executor->loop, &executor->launcher, (size_t)MAX(executor->settings->slots, 1));
    TAILQ_INIT(&executor->jobs);
    TAILQ_INIT(&executor->sessions);
    TAILQ_INIT(&executor->closed_sessions);
    executor->closing = timer_new(executor->loop, session_sandbox_delete_closed, executor);
    return executor;
}

static void stop(void *context)
{
    struct executor *executor = context;

    pool_withdraw(&executor->probe);
    disconnect(executor);
    timer_free(executor->closing);
    tool_checks_release(&executor->tool_checks);
    tenant_loads_release(&executor->tenant_loads);
    pool_manager_delete(executor->pools);
    zygote_free_ending(&executor->launcher);
    memory_report_delete(executor->memory_report);
    launcher_client_close(&executor->launcher);
    settings_release(&executor->settings);
    free(executor);
}

const struct role_type executor_role = {
    .name = "executor", .start = start, .reload = reload, .attach = attach, .stop = stop};
