#include "executor/role.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "common/log.h"
#include "executor/egress/egress.h"
#include "executor/job/job.h"
#include "executor/job/session.h"

struct executor {
    struct pool_request probe; /* first, so that its answer leads here */
    struct supervisor supervisor;
};

/* What ran for a scheduler that is gone can never be reported, so it must not go on. */
static void disconnect(struct supervisor *supervisor)
{
    link_delete(supervisor->scheduler);
    supervisor->scheduler = NULL;
    while (!TAILQ_EMPTY(&supervisor->jobs))
        job_abandon(TAILQ_FIRST(&supervisor->jobs));
    while (!TAILQ_EMPTY(&supervisor->sessions))
        session_delete(TAILQ_FIRST(&supervisor->sessions));
}

static void close_session(struct supervisor *supervisor, int64_t number)
{
    struct job *job = job_find(supervisor, "session", number);
    struct session *session = session_find(supervisor, number);

    if (job)
        job_cancel(job, true);
    else if (session)
        session_delete(session);
}

static void on_message(void *context, struct message *received)
{
    struct supervisor *supervisor = context;

    if (message_is(received, "job")) {
        job_start(supervisor, received);
        return;
    }
    AUTO_MESSAGE struct message *message = received;
    struct job *job = job_find(supervisor, "job", json_get_integer(message->header, "job"));
    if (message_is(message, "close") && json_get_integer(message->header, "session") != 0)
        close_session(supervisor, json_get_integer(message->header, "session"));
    else if (message_is(message, "cancel") && job)
        job_cancel(job, false);
    else if (message_is(message, "tool_result") && job)
        job_answer_tool(job, message);
}

static void on_close(void *context, const struct error *why)
{
    if (why)
        log_error("scheduler link: %s", why->message);
    disconnect(context);
}

static void offer_slots(struct supervisor *supervisor)
{
    json_t *names = json_array();
    const char *name;
    json_t *profile;

    json_object_foreach (supervisor->profiles, name, profile)
        json_array_append_new(names, json_string(name));
    link_send(
        supervisor->scheduler,
        json_pack("{ss sI so}", "type", "slots", "count", (json_int_t)supervisor->slots, "profiles", names),
        NULL, 0);
}

static void attach(void *context, const char *peer, int fd)
{
    struct supervisor *supervisor = &((struct executor *)context)->supervisor;
    struct link_options options = {.max_message_size = LINK_TRUSTED_SIZE,
                                   .on_message = on_message,
                                   .on_close = on_close,
                                   .context = supervisor};

    (void)peer;
    disconnect(supervisor);
    supervisor->scheduler = link_new(supervisor->loop, fd, &options);
    offer_slots(supervisor);
}

/* With no slots, all jobs go to workers, and this host need not be able to run any. */
static int check_profiles(const json_t *settings, struct error *err)
{
    json_t *profiles = json_object_get(settings, "profiles");
    const char *name;
    json_t *profile;

    if (json_get_integer(settings, "slots") == 0)
        return 0;
    json_object_foreach (profiles, name, profile) {
        const struct backend *backend =
            egress_check_profile(profile, err) < 0 ? NULL : backend_find(profile, err);

        if (!backend || backend->check(profile, err) < 0)
            return error_prefix(err, "profile %s", name);
    }
    return json_object_size(profiles) > 0 ? 0 : error_set(err, "there is no profile");
}

/* As packages_survey, once the profiles have passed. */
static json_t *survey_profiles(const json_t *settings, struct error *err)
{
    if (check_profiles(settings, err) < 0)
        return NULL;
    return packages_survey(
        json_get_integer(settings, "slots") > 0 ? json_object_get(settings, "profiles") : NULL, err);
}

static int reload(void *context, json_t *settings, struct error *err)
{
    struct supervisor *supervisor = &((struct executor *)context)->supervisor;
    json_t *profiles = json_object_get(settings, "profiles");
    json_t *surveys = survey_profiles(settings, err);

    if (!surveys)
        return -1;
    packages_reload(supervisor->packages, surveys);
    json_decref(supervisor->profiles);
    supervisor->profiles = json_incref(profiles);
    supervisor->slots = (size_t)json_get_integer(settings, "slots");
    pools_keep_only(supervisor->pools, profiles);
    offer_slots(supervisor);
    return 0;
}

static void on_probe(struct pool_request *probe, struct sandbox *sandbox, const struct error *why)
{
    struct supervisor *supervisor = &((struct executor *)probe)->supervisor;

    (void)sandbox;
    if (why) {
        role_fail(supervisor->role, why);
        return;
    }
    pools_set_busy(supervisor->pools, supervisor->single_use || !TAILQ_EMPTY(&supervisor->jobs));
    role_ready(supervisor->role);
}

/* The service is ready once a sandbox has started for the likeliest first job. Others start on first need. */
static void start_first_sandbox(struct executor *executor, const json_t *settings)
{
    json_t *profiles = executor->supervisor.profiles;
    const char *tenant = json_string_value(json_array_get(json_object_get(settings, "tenant_names"), 0));
    const char *name =
        json_object_get(profiles, "default") ? "default" : json_object_iter_key(json_object_iter(profiles));
    struct pool_choice choice = {.tenant = tenant ? tenant : "local",
                                 .profile_name = name,
                                 .profile = json_object_get(profiles, name)};

    executor->probe = (struct pool_request){.probe = true, .on_answer = on_probe};
    pools_take(executor->supervisor.pools, &choice, &executor->probe);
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
    json_t *profiles = json_object_get(settings, "profiles");
    size_t slots = (size_t)json_get_integer(settings, "slots");
    json_t *surveys = survey_profiles(settings, err);

    if (!surveys)
        return NULL;
    allow_many_descriptors();

    struct executor *executor = xcalloc(1, sizeof(*executor));
    executor->supervisor = (struct supervisor){
        .role = role,
        .loop = role_loop(role),
        .pools = pools_new(role_loop(role), json_get_string(settings, "scratch"), MAX(slots, 1)),
        .profiles = json_incref(profiles),
        .slots = slots,
        .single_use = json_get_bool(settings, "private"),
    };
    executor->supervisor.packages =
        packages_new(pools_spec(executor->supervisor.pools), json_get_string(settings, "state"), surveys);
    TAILQ_INIT(&executor->supervisor.jobs);
    TAILQ_INIT(&executor->supervisor.paces);
    TAILQ_INIT(&executor->supervisor.sessions);
    if (slots > 0)
        start_first_sandbox(executor, settings);
    else
        role_ready(role);
    return executor;
}

static void stop(void *context)
{
    struct executor *executor = context;

    pool_withdraw(&executor->probe);
    disconnect(&executor->supervisor);
    packages_delete(executor->supervisor.packages);
    pools_delete(executor->supervisor.pools);
    json_decref(executor->supervisor.profiles);
    free(executor);
}

const struct role_type executor_role = {
    .name = "executor", .start = start, .reload = reload, .attach = attach, .stop = stop};
