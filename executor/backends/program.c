#include "executor/backends/program.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/paths.h"
#include "common/process.h"
#include "common/text.h"

enum {
    SHOWN_LOG_SIZE = 600,
    ANSWER_TIMEOUT_MS = 120 * 1000
};

char *program_find(const char *name, const char *package, struct error *err)
{
    const char *variable = getenv("PATH");
    AUTO_FREE char *folders = xasprintf("%s:/usr/bin:/usr/sbin", variable ? variable : "");

    if (strchr(name, '/') && access(name, X_OK) == 0)
        return xstrdup(name);
    char *found = strchr(name, '/') ? NULL : process_find_command_in(name, folders);
    if (!found && !package)
        error_format(err, 0,
                     "cannot find the program %s (install an official release, or name it with `runtime`)",
                     name);
    else if (!found)
        error_format(err, 0, "cannot find the program %s (on Debian and Ubuntu: apt install %s)", name,
                     package);
    return found;
}

/* The input travels by a file, because it may hold a password and arguments are public. */
int program_ask_python(const char *python, const char *flags, const char *script, struct bytes input,
                       struct buffer *answer, struct error *err)
{
    AUTO_FREE char *path = paths_data(script, err);
    AUTO_CLOSE int input_fd = path ? io_memory_file("question", input, err) : -1;
    AUTO_CLOSE int output_fd = input_fd < 0 ? -1 : io_memory_file("answer", bytes_of(""), err);
    struct process_plan plan = {WORDS(python, flags, path),
                                (const char *const *)environ,
                                {input_fd, output_fd, STDERR_FILENO, PROCESS_NO_FD},
                                .dies_with_parent = true};
    pid_t pid = output_fd < 0 ? -1 : process_start(&plan, err);

    if (pid < 0)
        return -1;
    if (WIFSIGNALED(process_wait(pid, ANSWER_TIMEOUT_MS)))
        return error_set(err, "%s was killed, or did not answer in time", python);
    lseek(output_fd, 0, SEEK_SET);
    return buffer_read_fd(answer, output_fd, err);
}

static char *ask_wrapper(const char *wrapper, struct error *err)
{
    AUTO_BUFFER struct buffer answer = {.cap = PATH_MAX};

    if (program_ask_python(wrapper, "-I", "runner/where.py", bytes_of(""), &answer, err) == 0 &&
        buffer_bytes(&answer).data[0] == '/')
        return buffer_take(&answer);
    error_format(err, 0, "%s is not a Python interpreter", wrapper);
    return NULL;
}

int program_find_python(const char *path, struct host_python *out, struct error *err)
{
    if (host_python_find(path, out, err) == 0)
        return 0;
    if (err->number != ENOEXEC)
        return -1;

    AUTO_FREE char *wrapped = ask_wrapper(path, err);
    return wrapped ? host_python_find(wrapped, out, err) : error_prefix(err, PYTHON_UNUSABLE);
}

int program_explain(const char *program, const struct buffer *log, struct error *err)
{
    AUTO_BUFFER struct buffer shown = {0};
    struct bytes text = buffer_bytes(log);

    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    size_t skipped = text.length - MIN(text.length, SHOWN_LOG_SIZE);
    text_append_printable(&shown, (struct bytes){text.data + skipped, text.length - skipped}, true);
    return error_set(err, "%s ended%s%s", program, text.length ? ": " : "", buffer_bytes(&shown).data);
}

int program_run(const struct subprocess_plan *plan, int64_t timeout_us, struct buffer *output,
                struct error *err)
{
    const char *program = json_string_value(json_array_get(plan->command, 0));
    AUTO_CLOSE int log = memfd_create("log", MFD_CLOEXEC);
    struct subprocess child;

    if (subprocess_start(&child, plan, &(struct subprocess_context){.stream_fd = -1, .log_fd = log}, err) < 0)
        return -1;
    int64_t start_us = clock_monotonic_us();
    int status = subprocess_wait(&child, timeout_us);
    if (status != 0 && timeout_us >= 0 && clock_monotonic_us() - start_us >= timeout_us)
        return error_set(err, "%s did not answer in %d s", program, (int)(timeout_us / US_PER_SECOND));
    if (lseek(log, 0, SEEK_SET) < 0 || (buffer_read_fd(output, log, err) < 0 && !output->overflowed))
        return error_system(err, "read a command's output");
    return status == 0 ? 0 : program_explain(program, output, err);
}

int program_ask(const char *const *command, int64_t timeout_us, struct buffer *output, struct error *err)
{
    AUTO_JSON json_t *words = subprocess_words(command);

    return program_run(&(struct subprocess_plan){.command = words}, timeout_us, output, err);
}
