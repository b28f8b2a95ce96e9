#include "broker/http/routes.h"

#include <string.h>

#include "broker/http/answers.h"
#include "broker/http/openapi.h"
#include "broker/http/requests.h"
#include "broker/http/sandbox_fusion.h"

#define JOB "/v1/jobs/{id}"
#define SESSION "/v1/sessions/{session}"
#define PROCESS SESSION "/processes/{process}"

/* clang-format off */
const struct route routes[] = {
    {"POST",   "/v1/run",               BODY_JSON, NULL,          request_from_json, answer_as_on_the_wire},
    {"GET",    "/v1/status",            BODY_NONE, "status",      request_from_json, answer_job},
    {"GET",    "/v1/results",           BODY_NONE, "results",     request_from_json, answer_next_result},
    {"GET",    "/v1/openapi.json",      BODY_NONE, NULL,          NULL,              openapi_answer},

    {"PUT",    JOB,                     BODY_JSON, "run",         request_from_json, answer_job},
    {"GET",    JOB,                     BODY_NONE, "fetch",       request_from_json, answer_job},
    {"POST",   JOB "/cancel",           BODY_JSON, "cancel",      request_from_json, answer_job},
    {"POST",   JOB "/tool_result",      BODY_JSON, "tool_result", request_from_json, answer_job},

    {"POST",   "/v1/sessions",          BODY_JSON, "open",        request_from_json, answer_operation},
    {"DELETE", SESSION,                 BODY_NONE, "close",       request_from_json, answer_operation},
    {"POST",   SESSION "/run",          BODY_JSON, "run",         request_from_json, answer_job},
    {"POST",   SESSION "/extend",       BODY_JSON, "extend",      request_from_json, answer_operation},
    {"POST",   SESSION "/restart",      BODY_JSON, "restart",     request_from_json, answer_operation},

    {"GET",    SESSION "/files/{path}", BODY_NONE, "read",        request_from_json, answer_file},
    {"PUT",    SESSION "/files/{path}", BODY_RAW,  "write",       request_from_file, answer_operation},
    {"DELETE", SESSION "/files/{path}", BODY_NONE, "remove",      request_from_json, answer_operation},
    {"GET",    SESSION "/list",         BODY_NONE, "list",        request_from_json, answer_operation},
    {"GET",    SESSION "/stat",         BODY_NONE, "stat",        request_from_json, answer_operation},
    {"POST",   SESSION "/write",        BODY_JSON, "write",       request_from_json, answer_operation},
    {"POST",   SESSION "/mkdir",        BODY_JSON, "mkdir",       request_from_json, answer_operation},
    {"POST",   SESSION "/rename",       BODY_JSON, "rename",      request_from_json, answer_operation},
    {"POST",   SESSION "/chmod",        BODY_JSON, "chmod",       request_from_json, answer_operation},
    {"POST",   SESSION "/symlink",      BODY_JSON, "symlink",     request_from_json, answer_operation},
    {"POST",   SESSION "/export",       BODY_JSON, "export",      request_from_json, answer_operation},
    {"POST",   SESSION "/import",       BODY_JSON, "import",      request_from_json, answer_operation},

    {"POST",   SESSION "/processes",    BODY_JSON, "start",       request_from_json, answer_operation},
    {"GET",    SESSION "/processes",    BODY_NONE, "processes",   request_from_json, answer_operation},
    {"POST",   PROCESS "/wait",         BODY_JSON, "wait",        request_from_json, answer_operation},
    {"POST",   PROCESS "/input",        BODY_JSON, "input",       request_from_json, answer_operation},
    {"POST",   PROCESS "/signal",       BODY_JSON, "signal",      request_from_json, answer_operation},

    {"POST",   "/run_code",             BODY_JSON, NULL,          sandbox_fusion_read, sandbox_fusion_write},
    {"GET",    "/v1/ping",              BODY_NONE, NULL,          NULL,              sandbox_fusion_ping},
    {0},
};
/* clang-format on */

/* With a `call`, also adds the parameters to it. */
static bool match(const char *pattern, const char *path, struct call *call)
{
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }

        struct bytes name = {pattern + 1, strcspn(pattern + 1, "}")};
        struct bytes value = {path, strcspn(path, strcmp(pattern, "{path}") == 0 ? "" : "/")};
        if (value.length == 0)
            return false;
        if (call)
            *ARENA_APPEND(&call->memory, &call->parameters) =
                (struct parameter){name, http_unescape(value, &call->memory)};
        pattern += name.length + strlen("{}");
        path += value.length;
    }
    return !*path;
}

bool routes_find(const struct http_head *head, struct call *call, struct buffer *allowed)
{
    for (const struct route *route = routes; route->method && !call->route; route++) {
        if (!match(route->path, head->path, NULL))
            continue;
        if (strcmp(route->method, head->method) == 0)
            call->route = route;
        else
            buffer_printf(allowed, "%s%s", allowed->length ? ", " : "", route->method);
    }
    if (!call->route)
        return false;
    match(call->route->path, head->path, call);
    FOR_EACH (pair, head->query)
        if (*pair->name || *pair->value)
            *ARENA_APPEND(&call->memory, &call->parameters) =
                (struct parameter){http_unescape(bytes_of(pair->name), &call->memory),
                                   http_unescape(bytes_of(pair->value), &call->memory)};
    return true;
}
