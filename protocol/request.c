#include "protocol/request.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "common/text.h"

#define WORKSPACE "/workspace"
/* Beyond any real limit, and small enough to count in microseconds or bytes. */
#define MAX_AMOUNT 1e9

enum {
    PROTOCOL_VERSION = 1,
    MAX_LIST_LENGTH = 1024,
    MAX_PATH_LENGTH = 1024,
    SHOWN_NAME_LENGTH = 64
};

static bool is_c_string(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static int check_version(json_t *value, struct error *err)
{
    if (json_number_value(value) != PROTOCOL_VERSION)
        return error_set(err, "must be %d, the only protocol version", PROTOCOL_VERSION);
    return 0;
}

static int check_label(json_t *value, struct error *err)
{
    if (!is_c_string(value) || json_string_length(value) > MAX_NAME_LENGTH)
        return error_set(err, "must be a string of at most %d bytes, without NUL", MAX_NAME_LENGTH);
    return 0;
}

static int check_name(json_t *value, struct error *err)
{
    if (check_label(value, err) < 0)
        return -1;
    return json_string_length(value) > 0 ? 0 : error_set(err, "must not be empty");
}

static int check_bool(json_t *value, struct error *err)
{
    return json_is_boolean(value) ? 0 : error_set(err, "must be true or false");
}

static int check_seconds(json_t *value, struct error *err)
{
    double seconds = json_number_value(value);

    if (!json_is_number(value) || seconds < 0)
        return error_set(err, "must be a positive number of seconds");
    return seconds <= MAX_AMOUNT ? 0 : error_set(err, "is too large");
}

static bool is_whole(const json_t *value, double min, double max)
{
    double number = json_number_value(value);

    return json_is_number(value) && number == floor(number) && number >= min && number <= max;
}

static int check_amount(json_t *value, struct error *err)
{
    return is_whole(value, 1, MAX_AMOUNT)
               ? 0
               : error_set(err, "must be a whole number from 1 to %.0f", MAX_AMOUNT);
}

static int check_serial(json_t *value, struct error *err)
{
    if (!json_is_integer(value) || json_integer_value(value) < 0)
        return error_set(err, "must be the whole number that the service gave out");
    return 0;
}

static int check_string(json_t *value, struct error *err)
{
    return json_is_string(value) ? 0 : error_set(err, "must be a string");
}

static int check_names(json_t *value, struct error *err)
{
    size_t index;
    json_t *item;

    if (!json_is_array(value) || json_array_size(value) > MAX_LIST_LENGTH)
        return error_set(err, "must be a list of at most %d strings", MAX_LIST_LENGTH);
    json_array_foreach (value, index, item)
        if (check_name(item, err) < 0)
            return error_prefix(err, "entry %zu", index + 1);
    return 0;
}

static int check_collect(json_t *value, struct error *err)
{
    if (json_is_array(value))
        return check_names(value, err);
    return json_is_boolean(value) ? 0 : error_set(err, "must be true, false or a list of globs");
}

static int check_tools(json_t *value, struct error *err)
{
    static const char digits[] = "0123456789";
    static const char word[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t index;
    json_t *item;

    if (check_names(value, err) < 0)
        return -1;
    json_array_foreach (value, index, item) {
        const char *name = json_string_value(item);

        if (strchr(digits, name[0]) || name[strspn(name, word)])
            return error_set(err, "has \"%s\", which is not an ASCII Python identifier", name);
    }
    return 0;
}

static int check_env(json_t *value, struct error *err)
{
    const char *name;
    json_t *item;

    if (!json_is_object(value) || json_object_size(value) > MAX_LIST_LENGTH)
        return error_set(err, "must be an object with at most %d string values", MAX_LIST_LENGTH);
    json_object_foreach (value, name, item) {
        if (!*name || strchr(name, '=') || strlen(name) > MAX_NAME_LENGTH)
            return error_set(err, "has a name that is empty, holds \"=\" or is over %d bytes",
                             MAX_NAME_LENGTH);
        if (!is_c_string(item))
            return error_set(err, "must give %s a string without NUL", name);
    }
    return 0;
}

/* Rewrites the path as one from the workspace, without "." parts; the workspace itself becomes "". */
static int check_path(json_t *value, struct error *err)
{
    AUTO_BUFFER struct buffer normal = {0};
    const char *path = json_string_value(value);
    size_t prefix = strlen(WORKSPACE);

    if (!is_c_string(value) || json_string_length(value) > MAX_PATH_LENGTH)
        return error_set(err, "must be a path of at most %d bytes, without NUL", MAX_PATH_LENGTH);
    if (strncmp(path, WORKSPACE, prefix) == 0 && (path[prefix] == '/' || !path[prefix]))
        path += prefix + (path[prefix] == '/');
    else if (*path == '/')
        return error_set(err, "is %s, which is outside " WORKSPACE, path);
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");

        struct bytes part = {path, length};
        if (length == 0 || length > NAME_MAX || bytes_equal(part, bytes_of("..")))
            return error_set(err, "is %s, but no part of a path may be \"..\", empty or over %d bytes",
                             json_string_value(value), NAME_MAX);
        if (!bytes_equal(part, bytes_of(".")))
            buffer_printf(&normal, "%s%.*s", normal.length ? "/" : "", (int)length, path);
    }
    json_string_set(value, buffer_bytes(&normal).data);
    return 0;
}

static int check_file(json_t *file, json_t *seen, struct error *err)
{
    json_t *name = json_object_get(file, "name");
    json_t *size = json_object_get(file, "size");

    if (json_object_size(file) != 2 || !name || !is_whole(size, 0, INT32_MAX))
        return error_set(err, "must be {\"name\": PATH, \"size\": BYTES}");
    if (check_path(name, err) < 0)
        return error_prefix(err, "name");
    if (json_string_length(name) == 0)
        return error_set(err, "has an empty name");
    if (json_object_get(seen, json_string_value(name)))
        return error_set(err, "repeats the name %s", json_string_value(name));
    json_object_set_new(seen, json_string_value(name), json_true());
    json_object_set_new(file, "size", json_integer((json_int_t)json_number_value(size)));
    return 0;
}

static int check_files(json_t *value, struct error *err)
{
    AUTO_JSON json_t *seen = json_object();
    size_t index;
    json_t *file;

    if (!json_is_array(value) || json_array_size(value) > MAX_FILES)
        return error_set(err, "must be a list of at most %d {\"name\", \"size\"} objects", MAX_FILES);
    json_array_foreach (value, index, file)
        if (check_file(file, seen, err) < 0)
            return error_prefix(err, "entry %zu", index + 1);
    return 0;
}

enum {
    ANY = OP_BIT(OP_UNKNOWN) - 1,
    RUN = OP_BIT(OP_RUN),
    OPEN = OP_BIT(OP_OPEN),
    EXTEND = OP_BIT(OP_EXTEND),
    WRITE = OP_BIT(OP_WRITE),
    LIST = OP_BIT(OP_LIST),
    RESULTS = OP_BIT(OP_RESULTS),
    ANSWER = OP_BIT(OP_TOOL_RESULT),
    ON_PATH = OP_BIT(OP_READ) | OP_BIT(OP_REMOVE),
    IN_SESSION = OP_BIT(OP_CLOSE) | EXTEND | WRITE | LIST | ON_PATH,
    ON_JOB = OP_BIT(OP_FETCH) | OP_BIT(OP_CANCEL) | ANSWER,
};

const struct field request_fields[] = {
    {"code", RUN, RUN, FIELD_TEXT, NULL},
    {"v", ANY, 0, FIELD_PARSED, check_version},
    {"op", ANY, 0, FIELD_PARSED, check_name},
    {"id", ANY, ON_JOB, FIELD_PARSED, check_name},
    {"user", ANY, 0, FIELD_PARSED, check_label},
    {"meta", ANY, 0, FIELD_RAW, NULL},
    {"session", RUN | IN_SESSION, IN_SESSION, FIELD_PARSED, check_name},
    {"profile", RUN | OPEN, 0, FIELD_PARSED, check_name},
    {"timeout", RUN | RESULTS, 0, FIELD_PARSED, check_seconds},
    {"memory_mib", RUN | OPEN, 0, FIELD_PARSED, check_amount},
    {"stdin", RUN, 0, FIELD_TEXT, NULL},
    {"env", RUN | OPEN, 0, FIELD_PARSED, check_env},
    {"files", RUN | WRITE, WRITE, FIELD_PARSED, check_files},
    {"stream", RUN, 0, FIELD_PARSED, check_bool},
    {"tools", RUN, 0, FIELD_PARSED, check_tools},
    {"packages", RUN | OPEN, 0, FIELD_PARSED, check_names},
    {"collect", RUN, 0, FIELD_PARSED, check_collect},
    {"idle_timeout", OPEN | EXTEND, 0, FIELD_PARSED, check_seconds},
    {"lifetime", OPEN | EXTEND, 0, FIELD_PARSED, check_seconds},
    {"path", ON_PATH | LIST, ON_PATH, FIELD_PARSED, check_path},
    {"depth", LIST, 0, FIELD_PARSED, check_amount},
    {"cursor", RESULTS, 0, FIELD_PARSED, check_serial},
    {"call", ANSWER, ANSWER, FIELD_PARSED, check_serial},
    {"value", ANSWER, 0, FIELD_RAW, NULL},
    {"error", ANSWER, 0, FIELD_PARSED, check_string},
    {"stop", ANSWER, 0, FIELD_PARSED, check_bool},
    {0},
};

const struct field *field_find(struct bytes name, enum operation op, struct error *err)
{
    const char *candidates[COUNT_OF(request_fields)] = {0};
    size_t count = 0;

    for (const struct field *field = request_fields; field->name; field++) {
        bool allowed = field->allowed & OP_BIT(op);

        if (allowed)
            candidates[count++] = field->name;
        if (!bytes_equal(name, bytes_of(field->name)))
            continue;
        if (!allowed)
            error_format(err, 0, "op \"%s\" takes no field \"%s\"", operation_names[op], field->name);
        return allowed ? field : NULL;
    }

    AUTO_BUFFER struct buffer shown = {.cap = SHOWN_NAME_LENGTH};
    text_append_printable(&shown, name, false);
    error_format(err, 0, "unknown field \"%s\" (did you mean \"%s\"?)", buffer_bytes(&shown).data,
                 text_nearest(buffer_bytes(&shown).data, candidates));
    return NULL;
}
