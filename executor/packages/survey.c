#include "executor/packages/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/io.h"
#include "common/paths.h"
#include "config/destination.h"
#include "executor/egress/certificates.h"

/* The section travels by a file, because an index's URL may hold a password and arguments are public. */
static int ask(const json_t *profile, struct buffer *answer, struct error *err)
{
    AUTO_FREE char *script = paths_data("runner/survey_packages.py", err);
    char *python = (char *)json_get_string(profile, "python");
    char *const arguments[] = {python, "-EsB", script, NULL};
    AUTO_CLOSE int input = memfd_create("question", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("answer", MFD_CLOEXEC);
    AUTO_BUFFER struct buffer section = {0};
    posix_spawn_file_actions_t actions;
    pid_t pid;

    json_append(&section, json_object_get(profile, "packages"));
    if (!script || io_write_all(input, buffer_bytes(&section), err) < 0)
        return -1;
    lseek(input, 0, SEEK_SET);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    int failure = posix_spawn(&pid, python, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return error_set(err, "start %s: %s", python, strerror(failure));
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    lseek(output, 0, SEEK_SET);
    return buffer_read_fd(answer, output, err);
}

static int check(const json_t *survey, struct error *err)
{
    AUTO_BUFFER struct buffer certificates = {0};
    struct destination_pattern pattern;
    size_t index;
    json_t *host;

    if (!json_is_object(survey))
        return error_set(err, "the interpreter could not read pip's settings (its traceback is in the log)");
    if (json_object_get(survey, "error"))
        return error_set(err, "%s", json_get_string(survey, "error"));
    json_array_foreach (json_object_get(survey, "hosts"), index, host)
        if (destination_pattern_parse(json_string_value(host), &pattern, err) < 0)
            return error_prefix(err, "the index");
    return certificates_load(survey, &certificates, err);
}

json_t *survey_take(const json_t *profile, struct error *err)
{
    AUTO_BUFFER struct buffer answer = {0};

    if (json_array_size(json_object_get(json_object_get(profile, "packages"), "allow")) == 0) {
        error_format(err, 0,
                     "nothing is allowed (list name==version under \"allow\", or remove the section)");
        return NULL;
    }
    if (ask(profile, &answer, err) < 0)
        return NULL;
    AUTO_JSON json_t *survey = json_parse(buffer_bytes(&answer), err);
    return check(survey, err) < 0 ? NULL : json_incref(survey);
}
