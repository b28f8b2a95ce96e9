#include "executor/backends/runtime.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/paths.h"
#include "executor/backends/environment.h"

enum {
    /* Half the time after which `serve` takes a silent executor for hung. */
    ANSWER_PATIENCE_US = 10 * US_PER_SECOND
};

char *runtime_find_program(const char *name, const char *package, struct error *err)
{
    const char *variable = getenv("PATH");
    AUTO_FREE char *folders = xasprintf("%s:/usr/bin:/usr/sbin", variable ? variable : "");

    if (strchr(name, '/') && access(name, X_OK) == 0)
        return xstrdup(name);
    for (char *rest = folders, *folder; !strchr(name, '/') && (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *candidate = xasprintf("%s/%s", folder, name);

        if (folder[0] == '/' && access(candidate, X_OK) == 0)
            return xstrdup(candidate);
    }
    error_format(err, 0, "cannot find the program %s (on Debian and Ubuntu: apt install %s)", name, package);
    return NULL;
}

char *runtime_find(const struct runtime *runtime, const json_t *profile, struct error *err)
{
    const char *chosen = json_get_string(profile, "runtime");

    return runtime_find_program(*chosen ? chosen : runtime->program, runtime->package, err);
}

static bool read_to_end(int fd, struct buffer *output)
{
    int64_t deadline_us = clock_monotonic_us() + ANSWER_PATIENCE_US;
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    char chunk[KIB];

    for (int64_t left_us; (left_us = deadline_us - clock_monotonic_us()) > 0;) {
        ssize_t count =
            poll(&readable, 1, (int)(left_us / US_PER_MS)) > 0 ? read(fd, chunk, sizeof(chunk)) : -1;

        if (count == 0)
            return true;
        if (count > 0)
            buffer_append(output, chunk, (size_t)count);
    }
    return false;
}

int runtime_ask(const json_t *command, struct buffer *output, struct error *err)
{
    const char *program = json_string_value(json_array_get(command, 0));
    struct subprocess_plan plan = {.command = (json_t *)command};
    struct subprocess child;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "pipe");
    AUTO_CLOSE int reader = ends[0];
    int started =
        subprocess_start(&child, &plan, &(struct subprocess_ties){.stream_fd = -1, .log_fd = ends[1]}, err);
    close(ends[1]);
    if (started < 0)
        return -1;
    bool answered = read_to_end(reader, output);
    int status = subprocess_wait(&child, answered ? ANSWER_PATIENCE_US : 0);
    if (!answered)
        return error_set(err, "%s did not answer in %d s", program, ANSWER_PATIENCE_US / US_PER_SECOND);
    return status == 0 ? 0 : subprocess_explain(program, output, err);
}

json_t *runtime_environment(const char *python)
{
    char **variables = environment_new(python);
    json_t *strings = json_array();

    for (size_t i = 0; variables[i]; i++)
        json_array_append_new(strings, json_string_nocheck(variables[i]));
    environment_delete(variables);
    return strings;
}

char *runtime_read_boot_code(struct error *err)
{
    AUTO_FREE char *path = paths_data("runner/boot.py", err);
    AUTO_BUFFER struct buffer code = {0};

    return path && buffer_read_file(&code, AT_FDCWD, path, err) == 0 ? buffer_take(&code) : NULL;
}

json_t *runtime_words(const char *const *words)
{
    json_t *list = json_array();

    for (; *words; words++)
        json_array_append_new(list, json_string_nocheck(*words));
    return list;
}

json_t *recipe_command(const struct recipe *recipe, const char *const *words)
{
    json_t *command = runtime_words(words);

    json_array_insert_new(command, 0, json_string_nocheck(recipe->program));
    return command;
}

void recipe_name_root_user(struct recipe *recipe)
{
    for (size_t i = 0; i < recipe->child.root.count; i++) {
        struct root_entry *entry = &recipe->child.root.entries[i];

        if (strcmp(entry->path, "/etc/passwd") == 0)
            buffer_append_string(&entry->content, "root:x:0:0:root:" SANDBOX_HOME_DIR ":/nonexistent\n");
        else if (strcmp(entry->path, "/etc/group") == 0)
            buffer_append_string(&entry->content, "root:x:0:\n");
    }
}

json_t *recipe_use_host_python(struct recipe *recipe, struct error *err)
{
    CLEANUP(interpreter_release) struct interpreter python = {0};

    if (interpreter_find(json_get_string(recipe->profile, "python"), &python, err) < 0 ||
        root_plan_make(&recipe->child.root, &python, &recipe->limits, false, err) < 0)
        return NULL;
    recipe->child.confinement = SUBPROCESS_STAGED;
    recipe->child.environment = runtime_environment(python.path);
    return json_pack("[o s s]", json_string_nocheck(python.path), "-c", recipe->boot_code);
}

int runtime_check_host_python(const json_t *profile, const char *program, struct error *err)
{
    CLEANUP(interpreter_release) struct interpreter python = {0};

    (void)program;
    return interpreter_find(json_get_string(profile, "python"), &python, err);
}

void recipe_release(struct recipe *recipe)
{
    free(recipe->program);
    free(recipe->boot_code);
    subprocess_plan_release(&recipe->child);
    json_decref(recipe->removal);
    json_decref(recipe->missing);
}
