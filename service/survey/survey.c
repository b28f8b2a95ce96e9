#include "service/survey/survey.h"

#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/process.h"
#include "config/schema.h"
#include "executor/backends/environment.h"
#include "executor/backends/machine_root.h"
#include "executor/backends/workspace_root.h"
#include "protocol/role.h"
#include "service/child.h"
#include "service/kernel.h"
#include "service/survey/backend_survey.h"
#include "service/survey/credentials_survey.h"
#include "service/survey/package_survey.h"

enum {
    ANSWER_FD = 3
};

/* It may not exist yet, and nor may the folders above it. */
static int check_out_of_sight(const struct survey *survey, const char *path, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    char *existing = copy;

    while (access(existing, F_OK) < 0 && strrchr(existing, '/') > existing)
        existing = dirname(existing);
    AUTO_FREE char *resolved = realpath(existing, NULL);
    if (resolved && workspace_root_shows(survey->workspace, resolved))
        return error_set(err, "its jobs would see %s (move it, for example to /var/lib)", path);
    return 0;
}

/* A read-only mount does not keep a job from connecting to a socket. */
static int check_keys_and_sockets(const struct survey *survey, const struct settings *settings,
                                  struct error *err)
{
    FOR_EACH_ENDPOINT (tenant, endpoint, settings)
        if (endpoint_path(*endpoint) && check_out_of_sight(survey, endpoint_path(*endpoint), err) < 0)
            return -1;
    return check_out_of_sight(survey, settings->state, err) < 0
               ? -1
               : check_out_of_sight(survey, settings->server_key, err);
}

/* An image holds nothing of a profile's network, so its relay is sent those variables. */
static json_t *make_environment(const struct profile *profile, const struct survey *survey, json_t *borrowed)
{
    json_t *environment =
        environment_new(profile->root ? survey->image_python : survey->python,
                        backend_has_image(profile->backend) ? NULL : profile, profile->workspace);

    json_array_append_new(borrowed, environment);
    return environment;
}

static int survey_profiles(struct settings *found, json_t *borrowed, struct error *err)
{
    FOR_EACH (profile, found->profiles) {
        struct survey *survey = ARENA_APPEND(&found->memory, &found->surveys);

        *survey = (struct survey){.name = profile->name};
        if (backend_check_network(profile, err) < 0 ||
            backend_survey(profile, survey, &found->memory, err) < 0 ||
            credentials_survey(found->upstream_proxy, survey, err) < 0 ||
            check_keys_and_sockets(survey, found, err) < 0)
            return error_prefix(err, "profile %s", profile->name);
        machine_root_add(&survey->machine, profile, &found->memory);
        if (profile->packages &&
            json_array_append_new(borrowed, package_survey(profile, survey, &found->memory, err)) < 0)
            return error_prefix(err, "profile %s: packages", profile->name);
        survey->environment = make_environment(profile, survey, borrowed);
        if (survey->installer)
            survey->installer_environment = make_environment(survey->installer, survey, borrowed);
    }
    return found->profiles.count > 0 ? 0 : error_set(err, "there is no profile");
}

/* A `failed` message, or settings that hold only `surveys`. */
static json_t *write_answer(const struct settings *settings)
{
    struct settings found = {.profiles = settings->profiles,
                             .tenants = settings->tenants,
                             .server_key = settings->server_key,
                             .upstream_proxy = settings->upstream_proxy,
                             .state = settings->state};
    AUTO_JSON json_t *borrowed = json_array();
    char **own_environment = environ;
    struct error err;

    /* What it finds must hold for the launcher, which sees no more than this. */
    environ = (char **)role_environment(ROLE_LAUNCHER, WORDS("PIP_*"), &found.memory);
    /* With no slots, all jobs go to workers, and this host need not be able to run any. */
    json_t *answer =
        settings->slots > 0 && (kernel_check(&err) < 0 || survey_profiles(&found, borrowed, &err) < 0)
            ? HEADER(failed_message, err.message)
            : settings_write(&found, WORDS("surveys"), json_object());
    environ = own_environment;
    arena_release(&found.memory);
    return answer;
}

/* Takes over `answer`, which may be NULL. */
static int read_answer(json_t *answer, struct settings *settings, struct error *err)
{
    struct failed_message failed = {0};

    settings->survey_source = answer;
    if (!answer || fields_read(failed_message.fields, answer, &failed, &settings->memory, err) < 0)
        return error_set(err, "the process that checks the profiles ended early");
    if (*failed.message)
        return error_set(err, "%s", failed.message);
    return field_read(fields_find(added_fields, "surveys"), answer, settings, &settings->memory, err);
}

int survey_take(struct settings *settings, struct error *err)
{
    return read_answer(write_answer(settings), settings, err);
}

/* It must not keep `serve`'s locks and sockets open. */
static _Noreturn void become_surveyor(const struct settings *settings, int answer_fd)
{
    AUTO_BUFFER struct buffer text = {0};

    process_reset_signals();
    signal(SIGHUP, SIG_IGN); /* a second reload may be sent to the whole group */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || dup2(answer_fd, ANSWER_FD) < 0)
        _exit(EXIT_FAILURE);
    closefrom(ANSWER_FD + 1);
    json_append(&text, write_answer(settings));
    _exit(io_write_all(ANSWER_FD, buffer_bytes(&text), IGNORE_ERROR) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int survey_start(struct background_survey *survey, const struct settings *settings, struct error *err)
{
    AUTO_CLOSE int answer_fd = io_memory_file("survey", bytes_of(""), err);

    if (answer_fd < 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0)
        become_surveyor(settings, answer_fd);
    if (pid < 0)
        return error_system(err, "start a process to check the profiles");
    *survey = (struct background_survey){pid, fd_take(&answer_fd)};
    return 0;
}

int survey_finish(struct background_survey *survey, struct settings *settings, struct error *err)
{
    AUTO_CLOSE int answer_fd = survey->answer_fd;
    AUTO_BUFFER struct buffer text = {0};

    *survey = (struct background_survey){0};
    if (lseek(answer_fd, 0, SEEK_SET) < 0 || buffer_read_fd(&text, answer_fd, err) < 0)
        return error_system(err, "read what was found out about the profiles");
    return read_answer(json_parse(buffer_bytes(&text), err), settings, err);
}

void survey_cancel(struct background_survey *survey)
{
    if (survey->pid > 0)
        fd_close(&survey->answer_fd);
    process_kill(&survey->pid);
}
