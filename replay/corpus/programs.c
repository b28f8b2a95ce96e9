#include "replay/corpus/formats.h"

#include <string.h>

#include "common/text.h"
#include "replay/corpus/input_file.h"

#define REPEATABLE_STATUSES 6

static const char *const expected_fields[] = {"status", "stdout",    "stdout_length",
                                              "text",   "exit_code", "error_name"};
static const char *const passed_fields[] = {PROGRAM_REQUEST_FIELDS};

/* Those of a result, and `running` in an audit export. The repeatable ones come first. */
static const char *const statuses[] = {"ok",     "error",     "rejected",    "timeout", "limit",
                                       "killed", "throttled", "unavailable", "invalid", "cancelled",
                                       "lost",   "running",   NULL};

static bool has_content(const json_t *value)
{
    return json_array_size(value) || json_string_length(value) || json_integer_value(value) ||
           (json_object_size(value) && !json_object_get(value, "size")) || json_get_integer(value, "size");
}

/* The audit log keeps a request's inputs only as digests, so such a job cannot be repeated. */
static bool needs_more_than_code(const json_t *line)
{
    static const char *const inputs[] = {"files", "env", "stdin", "tools", "packages", "cwd"};

    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (has_content(json_object_get(json_object_get(line, "request"), inputs[i])))
            return true;
    return has_content(json_object_get(line, "session"));
}

static void copy_present(json_t *to, const json_t *from, const char *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        json_t *value = json_object_get(from, keys[i]);

        if (value && !json_is_null(value))
            json_object_set(to, keys[i], value);
    }
}

static int read_expectations(json_t *fields, const json_t *line, struct error *err)
{
    bool has_status = json_object_get(line, "status") != NULL;
    const char *status = json_get_string(line, "status");
    int index = names_find(statuses, bytes_of(status));
    /* It follows from the code, not from the service's state at the time. */
    bool repeatable = index >= 0 && index < REPEATABLE_STATUSES;

    if (has_status && index < 0)
        return error_set(err, "unknown \"status\" (did you mean \"%s\"?)", text_nearest(status, statuses));
    bool partial = needs_more_than_code(line);
    bool rejected = member_is(line, "status", "rejected") || member_is(line, "verdict", "reject");
    /* With a session or files, the cause of a rejection may lie outside the code. */
    if (rejected ? !partial : repeatable || member_is(line, "verdict", "allow"))
        json_object_set_new(fields, "gate", json_string(rejected ? "rejects" : "allows"));

    const char *gate_only = !has_status   ? "no status is given"
                            : !repeatable ? "it did not run to its end"
                            : partial     ? "it needs a session or other inputs"
                                          : NULL;
    if (member_is(line, "verdict", "off") && !rejected) {
        json_object_del(fields, "gate");
        json_object_set_new(fields, "ungated", json_true());
    }
    if (gate_only)
        return json_object_set_new(fields, "gate_only", json_string(gate_only));

    json_t *expect = json_object();
    json_t *request = json_object();
    copy_present(expect, line, expected_fields, COUNT_OF(expected_fields));
    copy_present(request, line, passed_fields, COUNT_OF(passed_fields));
    copy_present(request, json_object_get(line, "request"), passed_fields, COUNT_OF(passed_fields));
    if (!json_is_string(json_object_get(request, "stdin")))
        json_object_del(request, "stdin");
    json_object_set_new(fields, "expect", expect);
    json_object_set_new(fields, "request", request);
    return 0;
}

static int add_program(json_t *items, const char *path, size_t number, struct bytes text, struct error *err)
{
    AUTO_JSON json_t *line = json_parse(text, err);
    AUTO_JSON json_t *fields = case_fields_of_file(path);

    if (!line)
        return -1;
    json_t *code = json_object_get(line, "code");
    if (!json_is_string(code) && !json_is_null(code))
        return error_set(err, "each line must be an object whose \"code\" is a string");
    if (read_expectations(fields, line, err) < 0)
        return -1;

    const char *id = json_get_string(line, "id");
    json_object_set_new(fields, "id", *id ? json_string(id) : json_sprintf("line-%zu", number));
    json_object_set_new(fields, "line", json_integer((json_int_t)number));
    json_object_set(fields, "code", code);
    if (member_is(line, "language", "bash") ||
        member_is(json_object_get(line, "request"), "language", "bash"))
        json_object_set_new(fields, "language", json_string("bash"));
    return json_array_append(items, fields);
}

int programs_parse(json_t *items, const char *path, struct bytes text, struct error *err)
{
    if (input_file_expect_json(path, &text, err) < 0)
        return -1;
    const char *next = text.data;
    const char *end = next + text.length;
    for (size_t number = 1; next < end; number++) {
        struct bytes line = {next, strcspn(next, "\r\n")};

        next += line.length;
        next += strncmp(next, "\r\n", 2) == 0 ? 2 : 1;
        if (strspn(line.data, " \t") < line.length && add_program(items, path, number, line, err) < 0)
            return error_prefix(err, "%s:%zu", path, number);
    }
    return 0;
}
