#include "executor/job/runner_reply.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "executor/job/denials.h"

enum {
    MAX_EXIT_CODE = 255,
    MAX_PATH_LENGTH = 1024,
    MAX_ERROR_NAME_LENGTH = 256,
    MAX_DENIAL_COUNT = 1000000
};

#define MAX_MEASURE (INT64_C(1) << 50)

static const char *const cause_names[] = {
    [CAUSE_NONE] = "",         [CAUSE_MEMORY] = "memory",           [CAUSE_DISK] = "disk",
    [CAUSE_SYNTAX] = "syntax", [CAUSE_UNSEEN_NAME] = "unseen-name",
};

/* Refused system calls are not here: the executor sees those for itself. */
static const char *const denial_kinds[] = {"path", "program", "host"};
static const char *const entry_types[] = {"file", "dir", "link", "other"};
static const char *const truncated_fields[] = {"text", "results", "entries"};

static int index_of(struct bytes word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_equal(word, bytes_of(words[i])))
            return (int)i;
    return -1;
}

static int64_t get_clamped(const json_t *object, const char *key, int64_t max)
{
    return MIN(MAX(json_get_integer(object, key), 0), max);
}

/* A client may well join this to a folder of its own, on Windows too. */
static bool is_safe_path(struct bytes path)
{
    size_t start = 0;

    if (path.length > MAX_PATH_LENGTH || (path.length > 1 && path.data[1] == ':'))
        return false;
    for (size_t i = 0; i <= path.length; i++) {
        if (i < path.length && (unsigned char)path.data[i] < ' ')
            return false;
        if (i < path.length && path.data[i] != '/' && path.data[i] != '\\')
            continue;
        struct bytes part = {path.data + start, i - start};
        if (part.length == 0 || bytes_equal(part, bytes_of(".")) || bytes_equal(part, bytes_of("..")))
            return false;
        start = i + 1;
    }
    return true;
}

static json_t *copy_result(json_t *item)
{
    json_t *data = json_object_get(item, "data");

    return json_is_object(data) ? json_pack("{sb sO}", "main", json_get_bool(item, "main"), "data", data)
                                : NULL;
}

static json_t *copy_omission(json_t *item)
{
    return json_pack("{so so}", "name", json_text(json_get_bytes(item, "name")), "reason",
                     json_text(json_get_bytes(item, "reason")));
}

static json_t *copy_entry(json_t *item)
{
    int type = index_of(json_get_bytes(item, "type"), entry_types, COUNT_OF(entry_types));

    if (type < 0 || !is_safe_path(json_get_bytes(item, "name")))
        return NULL;
    return json_pack("{sO ss sI sI sf}", "name", json_object_get(item, "name"), "type", entry_types[type],
                     "size", (json_int_t)get_clamped(item, "size", INT64_MAX), "mode",
                     (json_int_t)get_clamped(item, "mode", 07777), "modified",
                     json_get_number(item, "modified"));
}

static const struct {
    const char *name;
    size_t max_count;
    json_t *(*copy)(json_t *item);
} lists[] = {
    {"results", MAX_RICH_RESULTS, copy_result},
    {"omitted_files", MAX_RETURNED_FILES, copy_omission},
    {"entries", MAX_LISTED_ENTRIES, copy_entry},
};

static int copy_lists(const json_t *header, json_t *fields, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *list = json_object_get(header, lists[i].name);
        size_t index;
        json_t *item;

        if (!json_is_array(list))
            continue;
        if (json_array_size(list) > lists[i].max_count)
            return error_set(err, "too many %s", lists[i].name);
        json_t *copy = json_array();
        json_object_set_new(fields, lists[i].name, copy);
        json_array_foreach (list, index, item)
            if (json_array_append_new(copy, lists[i].copy(item)) < 0)
                return error_set(err, "malformed %s", lists[i].name);
    }
    return 0;
}

static int copy_files(const struct message *done, const struct job_limits *limits, json_t *fields,
                      struct error *err)
{
    const json_t *names = json_object_get(done->header, "files");
    AUTO_JSON json_t *seen = json_object();
    json_t *files = json_array();
    size_t total = 0;
    size_t index;
    json_t *name;

    json_object_set_new(fields, "files", files);
    if (json_array_size(names) != done->part_count || done->part_count > MAX_RETURNED_FILES)
        return error_set(err, "files that do not match their list");
    json_array_foreach (names, index, name) {
        struct bytes path = {json_string_value(name), json_string_length(name)};

        if (!path.data || !is_safe_path(path) || json_object_get(seen, path.data))
            return error_set(err, "a file with an unsafe name");
        json_object_set_new(seen, path.data, json_true());
        total += done->parts[index].length;
        json_array_append_new(
            files, json_pack("{sO sI}", "name", name, "size", (json_int_t)done->parts[index].length));
    }
    return total > limits->files_bytes ? error_set(err, "files over the limit") : 0;
}

static void copy_texts(const json_t *header, json_t *fields)
{
    const json_t *error = json_object_get(header, "error");
    struct bytes name = json_get_bytes(error, "name");
    json_t *truncated = json_object();

    if (json_is_string(json_object_get(header, "text")))
        json_object_set(fields, "text", json_object_get(header, "text"));
    name.length = MIN(name.length, MAX_ERROR_NAME_LENGTH);
    if (name.length > 0)
        json_object_set_new(fields, "error",
                            json_pack("{so so so}", "name", json_text(name), "value",
                                      json_text(json_get_bytes(error, "value")), "traceback",
                                      json_text(json_get_bytes(error, "traceback"))));
    json_object_set_new(fields, "truncated", truncated);
    for (size_t i = 0; i < COUNT_OF(truncated_fields); i++) {
        int64_t size = get_clamped(json_object_get(header, "truncated"), truncated_fields[i], MAX_MEASURE);

        if (size > 0)
            json_object_set_new(truncated, truncated_fields[i], json_integer(size));
    }
}

static void add_denials(const json_t *header, json_t *denials)
{
    const json_t *list = json_object_get(header, "denials");

    for (size_t i = 0; i < MIN(json_array_size(list), MAX_RUNNER_DENIALS); i++) {
        const json_t *item = json_array_get(list, i);
        int kind = index_of(json_get_bytes(item, "kind"), denial_kinds, COUNT_OF(denial_kinds));

        if (kind >= 0)
            denials_add(denials, denial_kinds[kind], json_get_bytes(item, "name"),
                        MAX(get_clamped(item, "count", MAX_DENIAL_COUNT), 1));
    }
}

int report_read(const struct message *done, const struct job_limits *limits, json_t *result, json_t *denials,
                struct report *report, struct error *err)
{
    const json_t *header = done->header;
    AUTO_JSON json_t *fields = json_object();
    int cause = index_of(json_get_bytes(header, "cause"), cause_names, COUNT_OF(cause_names));
    int64_t exit_code = json_get_integer(header, "exit_code");

    if (cause < 0 || exit_code < 0 || exit_code > MAX_EXIT_CODE ||
        !json_is_integer(json_object_get(header, "exit_code")))
        return error_set(err, "no exit code");
    if (copy_lists(header, fields, err) < 0 || copy_files(done, limits, fields, err) < 0)
        return -1;
    copy_texts(header, fields);
    add_denials(header, denials);
    json_object_update(result, fields);
    *report = (struct report){
        .exit_code = (int)exit_code,
        .cause = (enum report_cause)cause,
        .error = json_object_get(fields, "error"),
        .cpu_us = get_clamped(header, "cpu_us", MAX_MEASURE),
        .peak_memory_bytes = get_clamped(header, "peak_memory_bytes", MAX_MEASURE),
    };
    return 0;
}
