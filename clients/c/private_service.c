#include "clients/c/private_service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/libzmq.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/process.h"

#define READY "ready "
#define MESSAGE_PREFIX "lockgate: "

enum {
    MAX_ARGUMENTS = 24,
    MAX_LINE_SIZE = 4096,
    MAX_LOG_SIZE = 1024 * 1024,
    /* Longer than the supervisor waits for its roles. */
    STOP_TIMEOUT_MS = 60 * 1000
};

static void add_options(const char **next, const struct pipeline_options *options, const char *tenant)
{
    const char *const pairs[][2] = {
        {"--state", options->state},     {"--config", options->config},
        {"--rules", options->rules},     {"--python", options->python},
        {"--backend", options->backend}, {"--image", options->image},
        {"--slots", options->slots},     {"--tenant", tenant},
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i][1]) {
            *next++ = pairs[i][0];
            *next++ = pairs[i][1];
        }
    }
    if (options->emulate)
        *next++ = "--emulate";
    if (options->no_gate)
        *next++ = "--no-gate";
}

static int spawn(struct private_service *service, const char *const *arguments, struct error *err)
{
    int input[2];
    int output[2];

    if (pipe2(input, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int their_input = input[0];
    service->input = input[1];
    if (pipe2(output, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int their_output = output[1];
    service->output = output[0];
    service->log = memfd_create("lockgate log", MFD_CLOEXEC);
    if (service->log < 0 || fcntl(service->log, F_SETFL, O_APPEND) < 0)
        return error_system(err, "make a log for the pipeline");

    struct process_plan plan = {
        .arguments = arguments,
        .environment = (const char *const *)environ,
        .fds = {their_input, their_output, service->log, PROCESS_NO_FD},
        .own_session = true,
    };
    service->pid = process_start(&plan, err);
    return service->pid < 0 ? -1 : 0;
}

/* The supervisor bounds how long its roles may take to start, so this needs no timeout. */
static char *read_endpoint(int fd)
{
    char line[MAX_LINE_SIZE];
    size_t length = 0;

    while (length == 0 || line[length - 1] != '\n') {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, line + length, sizeof(line) - length));

        if (count <= 0)
            return NULL;
        length += (size_t)count;
    }
    line[length - 1] = '\0';
    return strncmp(line, READY, strlen(READY)) == 0 ? xstrdup(line + strlen(READY)) : NULL;
}

/* Appends the log's lines but for routine ones: a result says which protections were missing. */
static void read_errors(int log, struct buffer *errors)
{
    AUTO_BUFFER struct buffer text = {.cap = MAX_LOG_SIZE};
    struct error ignored;
    char *rest;

    if (lseek(log, 0, SEEK_SET) == 0)
        buffer_read_fd(&text, log, &ignored);
    if (!text.data)
        return;
    for (char *line = strtok_r(text.data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (!strstr(line, "Z level=info role=") && !strstr(line, "Z level=warning role="))
            buffer_printf(errors, "%s\n", line);
}

/* Returns the wait status. */
static int finish(struct private_service *service, struct buffer *errors)
{
    fd_close(&service->input);
    int status = service->pid > 0 ? process_wait(service->pid, STOP_TIMEOUT_MS) : 0;

    read_errors(service->log, errors);
    fd_close(&service->output);
    fd_close(&service->log);
    free(service->endpoint);
    free(service);
    return status;
}

static void explain_failure(int status, struct bytes errors, struct error *err)
{
    const char *cause = strstr(errors.data, MESSAGE_PREFIX);
    int number = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE ? EINVAL : 0;

    cause = cause ? cause + strlen(MESSAGE_PREFIX) : errors.data;
    if (*cause)
        error_format(err, number, "%.*s", (int)strlen(cause) - 1, cause);
    else
        error_format(err, 0, "the pipeline ended before it was ready (try `lockgate doctor`)");
}

struct private_service *private_service_start(const struct pipeline_options *options, const char *tenant,
                                              struct error *err)
{
    AUTO_FREE char *executable = paths_executable(err);
    AUTO_BUFFER struct buffer errors = {0};
    const char *arguments[MAX_ARGUMENTS] = {executable, "serve", "--private"};

    if (!executable)
        return NULL;
    add_options(arguments + 3, options, tenant);

    struct private_service *service = xmalloc(sizeof(*service));
    *service = (struct private_service){.input = -1, .output = -1, .log = -1};
    if (spawn(service, arguments, err) < 0) {
        finish(service, &errors);
        return NULL;
    }
    libzmq_load(); /* while the service starts */
    service->endpoint = read_endpoint(service->output);
    if (service->endpoint)
        return service;

    int status = finish(service, &errors);
    explain_failure(status, buffer_bytes(&errors), err);
    return NULL;
}

void private_service_stop(struct private_service *service)
{
    AUTO_BUFFER struct buffer errors = {0};

    if (!service)
        return;
    finish(service, &errors);
    fputs(buffer_bytes(&errors).data, stderr);
}
