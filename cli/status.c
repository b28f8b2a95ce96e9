/* lockgate status */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "common/clock.h"
#include "common/io.h"
#include "common/text.h"
#include "config/state_folder.h"
#include "service/folder.h"
#include "service/monitor/metrics.h"

#define END_OF_HEADERS "\r\n\r\n"

enum {
    PATIENCE_SECONDS = 10,
    RETRY_US = 50 * US_PER_MS,
    MAX_ANSWER_SIZE = 64 * MIB,
    SHOWN_DIGEST_LENGTH = 12,
    TIME_SIZE = 32
};

static json_t *ask_monitor(const char *state, struct error *err)
{
    AUTO_CLOSE int folder = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_BUFFER struct buffer answer = {.cap = MAX_ANSWER_SIZE};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    const char request[] = "GET /status HTTP/1.0" END_OF_HEADERS;

    snprintf(address.sun_path, sizeof(address.sun_path), FOLDER_STATUS_PATH, folder);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        send(fd, request, strlen(request), MSG_NOSIGNAL) < 0) {
        error_format_system(err, "connect to " FOLDER_STATUS_SOCKET);
        return NULL;
    }
    if (buffer_read_fd(&answer, fd, err) < 0)
        return NULL;

    const char *body = strstr(buffer_bytes(&answer).data, END_OF_HEADERS);
    return json_parse(bytes_of(body ? body : ""), err);
}

/* A monitor that is being replaced is waited for. */
static json_t *read_status(const char *state, struct error *err)
{
    int64_t deadline_us = clock_monotonic_us() + (int64_t)PATIENCE_SECONDS * US_PER_SECOND;

    while (folder_has_service(state)) {
        error_format(err, 0, "it is still starting");
        AUTO_JSON json_t *status = ask_monitor(state, err);

        if (json_is_object(json_object_get(status, "service")))
            return json_incref(status);
        if (clock_monotonic_us() > deadline_us) {
            error_format_prefix(err, "the service in %s does not answer", state);
            return NULL;
        }
        usleep(RETRY_US);
    }
    error_format(err, 0, "no service is running in %s (start one with `lockgate serve`, or use --state)",
                 state);
    return NULL;
}

static void append_summary(struct buffer *out, const json_t *service, const json_t *stats)
{
    time_t started = (time_t)json_get_integer(service, "started");
    char since[TIME_SIZE];
    struct tm calendar;
    const char *name;
    json_t *member;

    strftime(since, sizeof(since), "%F %T UTC", gmtime_r(&started, &calendar));
    buffer_printf(out, "lockgate %s is %s: pid %.0f, since %s, in %s\n\n",
                  json_get_string(service, "version"), json_get_string(service, "phase"),
                  json_get_number(service, "pid"), since, json_get_string(service, "state"));
    if (!json_get_bool(service, "gate"))
        buffer_append_string(out, "rules    none: the gate is off\n");
    json_object_foreach (json_object_get(service, "rule_digests"), name, member)
        buffer_printf(out, "rules    %s (%.*s)\n", name, SHOWN_DIGEST_LENGTH, json_string_value(member));
    json_object_foreach (json_object_get(service, "profiles"), name, member)
        buffer_printf(out, "profile  %s (%s, %s)\n", name, json_get_string(member, "backend"),
                      json_get_string(member, "python"));
    if (json_is_object(stats))
        buffer_printf(out, "slots    %.0f, with %.0f remote workers\n", json_get_number(stats, "slots"),
                      json_get_number(stats, "workers"));
    if (*json_get_string(service, "server_public_key"))
        buffer_printf(out, "key      %s\n", json_get_string(service, "server_public_key"));
    if (*json_get_string(service, "metrics"))
        buffer_printf(out, "metrics  http://%s/metrics\n", json_get_string(service, "metrics"));
}

static void append_roles(struct buffer *out, json_t *roles)
{
    const char *name;
    json_t *role;

    buffer_printf(out, "\n%-12s %8s %8s  %s\n", "ROLE", "PID", "RESTARTS", "STATE");
    json_object_foreach (roles, name, role)
        buffer_printf(out, "%-12s %8.0f %8.0f  %s\n", name, json_get_number(role, "pid"),
                      json_get_number(role, "restarts"), json_get_bool(role, "ready") ? "ready" : "down");
}

static void append_tenants(struct buffer *out, json_t *tenants)
{
    const char *name;
    const char *status;
    json_t *tenant;
    json_t *count;

    buffer_printf(out, "\n%-12s %8s %8s %8s  %s\n", "TENANT", "QUEUED", "RUNNING", "SESSIONS", "RESULTS");
    json_object_foreach (tenants, name, tenant) {
        const char *separator = "  ";

        buffer_printf(out, "%-12s %8.0f %8.0f %8.0f", name, json_get_number(tenant, "queued"),
                      json_get_number(tenant, "running"), json_get_number(tenant, "sessions"));
        json_object_foreach (json_object_get(tenant, "results"), status, count) {
            if (json_number_value(count) == 0)
                continue;
            buffer_printf(out, "%s%.0f %s", separator, json_number_value(count), status);
            separator = ", ";
        }
        buffer_append_string(out, "\n");
    }
}

static void print_text(const json_t *status)
{
    const json_t *service = json_object_get(status, "service");
    const json_t *stats = json_object_get(status, "stats");
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer shown = {0};

    append_summary(&text, service, stats);
    append_roles(&text, json_object_get(service, "roles"));
    if (json_is_object(stats))
        append_tenants(&text, json_object_get(stats, "tenants"));
    else
        buffer_append_string(&text, "\nThe scheduler did not answer.\n");
    text_append_printable(&shown, buffer_bytes(&text), true);
    fputs(shown.data, stdout);
}

int command_status(int argc, char **argv)
{
    const char *state_flag = NULL;
    bool as_json = false;
    const struct flag flags[] = {
        {"state", "DIR", "the service's state folder (default: the XDG state folder)", .value = &state_flag},
        {"json", NULL, "print it all as one JSON object", .on = &as_json},
    };
    const struct usage usage = {"status", NULL,
                                "Shows the roles, tenants and load of the service on this host.\n"
                                "Exits 0 if it takes jobs and has all its roles, else 1.",
                                flags, COUNT_OF(flags)};
    struct error err;
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;

    AUTO_FREE char *state = state_path(state_flag, &err);
    AUTO_JSON json_t *status = state ? read_status(state, &err) : NULL;
    if (!status)
        return command_fail(EXIT_FAILURE, "%s", err.message);
    if (as_json) {
        json_dumpf(status, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_text(status);
    }
    return metrics_is_ready(json_object_get(status, "service")) ? EXIT_SUCCESS : EXIT_FAILURE;
}
