#include "service/monitor/status_command.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "config/rule_sources.h"
#include "config/state_folder.h"
#include "service/description.h"

#define END_OF_HEADERS "\r\n\r\n"

enum {
    TIMEOUT_SECONDS = 10,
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
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    const char request[] = "GET /status HTTP/1.0" END_OF_HEADERS;

    snprintf(address.sun_path, sizeof(address.sun_path), STATUS_PATH, folder);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        send(fd, request, strlen(request), MSG_NOSIGNAL) < 0) {
        error_format_system(err, "connect to " STATUS_SOCKET);
        return NULL;
    }
    if (buffer_read_fd(&answer, fd, err) < 0)
        return NULL;

    const char *body = strstr(buffer_bytes(&answer).data, END_OF_HEADERS);
    return json_parse(bytes_of(body ? body : ""), err);
}

/* Returns the JSON that `out` borrows from. A monitor that is being replaced is waited for. */
static json_t *read_status(const char *state, struct monitor_answer *out, struct arena *memory,
                           struct error *err)
{
    int64_t deadline_us = clock_monotonic_us() + (int64_t)TIMEOUT_SECONDS * US_PER_SECOND;

    while (service_is_running(state)) {
        error_format(err, 0, "it is still starting");
        AUTO_JSON json_t *status = ask_monitor(state, err);

        *out = (struct monitor_answer){0};
        if (status && fields_read(monitor_answer_fields, status, out, memory, err) == 0 && out->service)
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

/* The digests of a set's sources are joined by +. */
static void append_rule_set(struct buffer *out, struct texts sources, const char *digests)
{
    FOR_EACH (source, sources) {
        const char *next = strchr(digests, '+');

        buffer_printf(out, "%s %s (%.*s)", source == sources.items ? "rules   " : " +", *source,
                      SHOWN_DIGEST_LENGTH, digests);
        digests = next ? next + 1 : digests;
    }
    buffer_append_string(out, "\n");
}

static void append_summary(struct buffer *out, const struct description *service,
                           const struct stats_message *stats)
{
    const struct settings *settings = &service->settings;
    AUTO_ARENA struct arena memory = {0};
    struct texts rule_names = settings_rule_names(settings, &memory);
    time_t started = (time_t)service->started.value;
    char since[TIME_SIZE];
    struct tm calendar;

    strftime(since, sizeof(since), "%F %T UTC", gmtime_r(&started, &calendar));
    buffer_printf(out, "lockgate %s is %s: pid %" PRId64 ", since %s, in %s\n\n", service->version,
                  service->phase, service->pid, since, settings->state);
    if (!settings->gate)
        buffer_append_string(out, "rules    none: the gate is off\n");
    FOR_EACH (name, rule_names)
        if (settings_rules_digest(settings, *name))
            append_rule_set(out, rule_sources_split(*name, &memory), settings_rules_digest(settings, *name));
    FOR_EACH (profile, settings->profiles)
        buffer_printf(out, "profile  %s (%s, %s)\n", profile->name, backend_names[profile->backend],
                      profile->python);
    if (stats)
        buffer_printf(out, "slots    %" PRId64 ", with %" PRId64 " remote workers\n", stats->slots,
                      stats->workers);
    if (stats && stats->refusal)
        buffer_printf(out, "audit    cannot record new jobs: %s\n", stats->refusal);
    if (service->server_public_key)
        buffer_printf(out, "key      %s\n", service->server_public_key);
    if (settings->metrics)
        buffer_printf(out, "metrics  http://%s/metrics\n", settings->metrics);
    buffer_printf(out, "\n%-12s %8s %8s  %s\n", "ROLE", "PID", "RESTARTS", "STATE");
    FOR_EACH (role, service->roles)
        buffer_printf(out, "%-12s %8" PRId64 " %8" PRId64 "  %s\n", role->name, role->pid, role->restarts,
                      role->ready ? "ready" : "down");
}

static void append_tenants(struct buffer *out, const struct stats_message *stats)
{
    buffer_printf(out, "\n%-12s %8s %8s %8s  %s\n", "TENANT", "QUEUED", "RUNNING", "SESSIONS", "RESULTS");
    FOR_EACH (tenant, stats->tenants) {
        const char *separator = "  ";

        buffer_printf(out, "%-12s %8" PRId64 " %8" PRId64 " %8" PRId64, tenant->name, tenant->queued,
                      tenant->running, tenant->sessions);
        for (size_t status = 0; status < STATUS_COUNT; status++) {
            if (tenant->results[status] == 0)
                continue;
            buffer_printf(out, "%s%" PRId64 " %s", separator, tenant->results[status], status_names[status]);
            separator = ", ";
        }
        buffer_append_string(out, "\n");
    }
}

static void print_text(const struct monitor_answer *answer)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer shown = {0};

    append_summary(&text, answer->service, answer->stats);
    if (answer->stats)
        append_tenants(&text, answer->stats);
    else
        buffer_append_string(&text, "\nThe scheduler did not answer.\n");
    text_append_printable(&shown, buffer_bytes(&text), true);
    fputs(shown.data, stdout);
}

int status_show(const char *state_flag, bool as_json)
{
    AUTO_ARENA struct arena memory = {0};
    struct monitor_answer answer;
    struct error err;
    AUTO_FREE char *state = state_path(state_flag, &err);
    AUTO_JSON json_t *status = state ? read_status(state, &answer, &memory, &err) : NULL;

    if (!status)
        return command_fail(EXIT_FAILURE, "%s", err.message);
    if (as_json) {
        json_dumpf(status, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
    } else {
        print_text(&answer);
    }
    return monitor_answer_is_ready(&answer) ? EXIT_SUCCESS : EXIT_FAILURE;
}
