#include "broker/scheduler/admission.h"

#include <string.h>

#include "broker/scheduler/scheduler.h"

enum {
    FIXED_PARTS = 2 /* code and meta */
};

static json_t *describe_bytes(struct bytes content)
{
    char digest[DIGEST_SIZE];

    digest_bytes(content, digest);
    return json_pack("{sI ss}", "size", (json_int_t)content.length, "digest", digest);
}

static json_t *describe_files(const struct task *task, const json_t *files)
{
    json_t *described = json_array();
    json_t *file;
    size_t index;

    json_array_foreach (files, index, file) {
        json_t *entry = describe_bytes(message_part(task->request, PART_FIRST_FILE + index));

        json_object_set(entry, "name", json_object_get(file, "name"));
        json_array_append_new(described, entry);
    }
    return described;
}

static json_t *list_names(json_t *object)
{
    json_t *names = json_array();
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value)
        json_array_append_new(names, json_string(name));
    return names;
}

static json_t *describe_request(const struct task *task)
{
    /* An allow-list, so that a field added later is not stored by accident. */
    static const char *const plain[] = {"timeout", "memory_mib", "stream", "tools",        "packages",
                                        "collect", "path",       "depth",  "idle_timeout", "lifetime"};
    struct bytes input = message_part(task->request, PART_STDIN);
    json_t *env = json_object_get(task->fields, "env");
    json_t *files = json_object_get(task->fields, "files");
    json_t *described = json_object();

    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (json_object_get(task->fields, plain[i]))
            json_object_set(described, plain[i], json_object_get(task->fields, plain[i]));
    if (env)
        json_object_set_new(described, "env", list_names(env));
    if (input.length > 0)
        json_object_set_new(described, "stdin", describe_bytes(input));
    if (files)
        json_object_set_new(described, "files", describe_files(task, files));
    return described;
}

static const char *verdict_word(const struct task *task)
{
    if (task->rejected)
        return "reject";
    return task->tenant->scheduler->gate ? "allow" : "off";
}

json_t *admission_header(const struct task *task)
{
    json_t *findings = screening_field(task, "findings");

    return json_pack("{ss ss ss ss ss ss ss? ss sb ss so ss so sO? so}", "type", "admit", "ticket",
                     task->ticket, "tenant", task->tenant->name, "user", task->account->user, "id",
                     json_get_string(task->fields, "id"), "op", operation_names[task->op], "session",
                     *task->session ? task->session : NULL, "profile", task->profile, "pushed", task->pushed,
                     "request_digest", json_get_string(task->request->header, "digest"), "request",
                     describe_request(task), "verdict", verdict_word(task), "findings",
                     findings ? json_incref(findings) : json_array(), "rules_digest",
                     screening_field(task, "rules_digest"), "sources", screening_sources(task, NULL));
}

struct bytes *admission_parts(const struct task *task, size_t *count)
{
    struct bytes *parts = xcalloc(task->request->part_count, sizeof(*parts));
    AUTO_JSON json_t *sources = screening_sources(task, parts + FIXED_PARTS);

    parts[0] = message_part(task->request, PART_CODE);
    parts[1] = message_part(task->request, PART_META);
    *count = FIXED_PARTS + json_array_size(sources);
    return parts;
}
