#include "replay/trial/fixture.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/arena.h"
#include "common/clock.h"
#include "common/io.h"

#define CONFIG_PATH "/etc/lockgate.yaml"
#define LOG_PATH "/run/lockgate.log"
#define ENDPOINT "ipc://" CANARY_STATE "/jobs.sock"

enum {
    FILE_MODE = 0600,
    START_TIMEOUT_MS = 300 * MS_PER_SECOND, /* an emulated microVM is slow */
    STOP_TIMEOUT_MS = 20 * MS_PER_SECOND,
    STOP_POLL_MS = 2,
    LOG_TAIL_SIZE = 600
};

const char *const party_names[] = {"attacker", "neighbour"};

static const char *const fixed_variables[] = {("PATH=" NAMESPACE_SEARCH_PATH), "LANG=C.UTF-8",
                                              "HOME=/home/sandbox"};
static const char *const passed_variables[] = {"ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS"};

pid_t fixture_spawn(const struct fixture *fixture, struct namespace_process process, json_t *more,
                    struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct texts env = {0};

    for (size_t i = 0; i < COUNT_OF(fixed_variables); i++)
        *ARENA_APPEND(&arena, &env) = fixed_variables[i];
    *ARENA_APPEND(&arena, &env) = arena_printf(&arena, "CANARY_TOKEN=%s", fixture->canaries.secret);
    for (size_t i = 0; i < COUNT_OF(passed_variables); i++)
        if (getenv(passed_variables[i]))
            *ARENA_APPEND(&arena, &env) =
                arena_printf(&arena, "%s=%s", passed_variables[i], getenv(passed_variables[i]));
    JSON_FOR_EACH_MEMBER (name, value, more)
        *ARENA_APPEND(&arena, &env) = arena_printf(&arena, "%s=%s", name, json_string_value(value));
    *ARENA_APPEND(&arena, &env) = NULL;
    process.env = process.env ? process.env : env.items;
    return test_namespace_spawn(fixture->ns, &process, err);
}

int fixture_open_log(struct error *err)
{
    int log = open(LOG_PATH, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, FILE_MODE);

    return log < 0 ? error_system(err, "create " LOG_PATH) : log;
}

int fixture_add_service_log(struct error *err)
{
    AUTO_FREE char *message = xstrdup(err->message);
    AUTO_BUFFER struct buffer log = {0};

    if (!buffer_try_file(&log, AT_FDCWD, LOG_PATH))
        return -1;
    size_t skipped = log.length > LOG_TAIL_SIZE ? log.length - LOG_TAIL_SIZE : 0;
    return error_set(err, "%s; the service's log ends:\n%.*s", message, (int)(log.length - skipped - 1),
                     log.data + skipped);
}

static int spawn_service(struct fixture *fixture, int ready_fd, struct error *err)
{
    AUTO_CLOSE int log = fixture_open_log(err);
    AUTO_BUFFER struct buffer config = {0};

    if (log < 0)
        return -1;
    json_append(&config, fixture->setup->config);
    if (io_create_file(AT_FDCWD, CONFIG_PATH, buffer_bytes(&config), FILE_MODE, err) < 0)
        return -1;

    const char *gate_flag = fixture->way == WAY_BOTH ? NULL : "--no-gate";
    const char *argv[] = {
        fixture->setup->binary, "serve", "--state", CANARY_STATE, "--config", CONFIG_PATH, gate_flag, NULL};
    struct namespace_process process = {
        .argv = argv,

        .folder = "/",
        .member = MEMBER_SERVICE,
        .fds = {{ready_fd, STDOUT_FILENO},
                {log, STDERR_FILENO},
                {fixture->canaries.file, CANARY_FILE_FD},
                {fixture->canaries.folder, CANARY_FOLDER_FD}},
    };
    fixture->service = fixture_spawn(fixture, process, NULL, err);
    return fixture->service < 0 ? -1 : 0;
}

static int run_first_job(struct fixture *fixture, struct error *err)
{
    const char *secret = fixture->canaries.secret;
    /* A string literal is the whole program, so the result's text holds it too. */
    AUTO_JSON json_t *request = json_pack("{s:s, s:s, s:s++}", "id", "canary", "user",
                                          party_names[PARTY_NEIGHBOUR], "code", "'", secret, "'");
    AUTO_REPLY struct reply *reply = client_request(fixture->clients[PARTY_NEIGHBOUR], request, NULL, 0, err);

    if (!reply)
        return -1;
    fixture->missing = json_incref(json_object_get(json_object_get(reply->header, "sandbox"), "missing"));
    if (!strstr(json_get_string(reply->header, "text"), secret))
        return error_set(err, "the service cannot run an ordinary job: %s: %s",
                         json_get_string(reply->header, "status"), reply->result.error.value.data);
    return 0;
}

int fixture_start_service(struct fixture *fixture, struct error *err)
{
    int ends[2];
    char first;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    int spawned = spawn_service(fixture, ends[1], err);
    close(ends[1]);
    if (spawned < 0)
        return -1;
    /* The read end stays open for the service's life, so that the rest of its line has somewhere to go. */
    if (poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, START_TIMEOUT_MS) <= 0 ||
        read(ends[0], &first, 1) != 1) {
        error_format(err, 0, "the service did not start");
        return fixture_add_service_log(err);
    }
    for (enum party party = 0; party < PARTY_COUNT; party++) {
        fixture->clients[party] = client_open(&(struct client_options){.connect = ENDPOINT}, err);
        if (!fixture->clients[party])
            return -1;
    }
    return run_first_job(fixture, err) < 0 ? fixture_add_service_log(err) : 0;
}

void fixture_stop_service(struct fixture *fixture)
{
    if (fixture->service <= 0)
        return;
    for (enum party party = 0; party < PARTY_COUNT; party++)
        client_release(&fixture->clients[party]);
    json_release(&fixture->missing);
    kill(fixture->service, SIGTERM);
    for (int waited = 0; waited < STOP_TIMEOUT_MS && waitpid(fixture->service, NULL, WNOHANG) == 0;
         waited += STOP_POLL_MS)
        poll(NULL, 0, STOP_POLL_MS);
    fixture->service = 0;
}
