#include "audit/query/job_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "audit/query/job_json.h"
#include "audit/query/moment.h"
#include "common/text.h"

static void print_safely(struct bytes text)
{
    AUTO_BUFFER struct buffer shown = {0};

    text_append_printable(&shown, text, false);
    fputs(buffer_bytes(&shown).data, stdout);
}

static void print_value(const json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};

    if (json_is_string(value))
        buffer_append(&text, json_string_value(value), json_string_length(value));
    else if (value)
        json_append(&text, value);
    print_safely(buffer_bytes(&text));
}

static bool is_empty(const json_t *value)
{
    if (json_is_string(value) || json_is_array(value) || json_is_object(value))
        return json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
    return !value || json_is_null(value);
}

static void print_field(const char *name, const char *text)
{
    if (!text[0])
        return;
    printf("%-10s", name);
    print_safely(bytes_of(text));
    putchar('\n');
}

/* An object as "key=value key=value", which also shows the members that a later release adds. */
static void print_members(const json_t *value)
{
    const char *separator = "";
    const char *key;
    json_t *member;

    if (!json_is_object(value))
        print_value(value);
    json_object_foreach ((json_t *)value, key, member) {
        if (is_empty(member))
            continue;
        fputs(separator, stdout);
        print_safely(bytes_of(key));
        putchar('=');
        print_value(member);
        separator = "  ";
    }
    putchar('\n');
}

static void print_member_field(const char *name, const json_t *object, const char *key)
{
    if (is_empty(json_object_get(object, key)))
        return;
    printf("%-10s", name);
    print_members(json_object_get(object, key));
}

static void print_list(const char *title, const json_t *list)
{
    if (json_array_size(list) > 0)
        printf("\n%s\n", title);
    for (size_t i = 0; i < json_array_size(list); i++) {
        fputs("  ", stdout);
        print_members(json_array_get(list, i));
    }
}

/* Numbered lines end where Python's do, so that they agree with the findings. */
static void print_block(const char *title, struct bytes text, bool numbered)
{
    AUTO_BUFFER struct buffer shown = {0};

    if (text.length == 0)
        return;
    putchar('\n');
    print_safely(bytes_of(title));
    putchar('\n');
    for (size_t start = 0, number = 1; start < text.length; number++) {
        size_t end = start;

        while (end < text.length && text.data[end] != '\n' && !(numbered && text.data[end] == '\r'))
            end++;
        buffer_clear(&shown);
        text_append_printable(&shown, (struct bytes){text.data + start, end - start}, true);
        if (numbered)
            printf("%4zu", number);
        printf("%s| %s\n", numbered ? " " : "  ", buffer_bytes(&shown).data);
        start = end + 1 + (end + 1 < text.length && text.data[end] == '\r' && text.data[end + 1] == '\n');
    }
}

static void print_findings(const json_t *findings)
{
    if (json_array_size(findings) > 0)
        puts("\nFindings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const char *file = json_get_string(finding, "file");
        AUTO_FREE char *line =
            xasprintf("  %s%s%" PRId64 ":%" PRId64 "  %s  %s  %s", file, file[0] ? ":" : "",
                      json_get_integer(finding, "line"), json_get_integer(finding, "column"),
                      json_get_string(finding, "action"), json_get_string(finding, "rule"),
                      json_get_string(finding, "message"));

        print_safely(bytes_of(line));
        putchar('\n');
    }
}

static void print_request(const json_t *admitted, const struct body *request)
{
    const json_t *names = json_object_get(admitted, "sources");

    print_block("Code", body_part(request, CODE_PART), true);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        AUTO_FREE char *title = xasprintf("Uploaded %s", name ? name : "");

        print_block(title, body_part(request, FIRST_SOURCE_PART + i), true);
    }
    print_block("Meta", body_part(request, META_PART), false);
}

static void print_notes(const struct job_content *content)
{
    if (content->note_count > 0)
        puts("\nTool calls and other events");
    for (const struct note *note = content->notes; note < content->notes + content->note_count; note++) {
        printf("  %s  ", moment_exact(note->record.time_us).text);
        print_safely(bytes_of(note->record.label));
        fputs("  ", stdout);
        print_safely(note->body.count > 0 ? note->body.parts[0] : bytes_of("(removed)"));
        putchar('\n');
    }
}

/* Only their types: they are pictures and tables, which --json has in full. */
static void print_rich_results(const json_t *results)
{
    if (json_array_size(results) > 0)
        puts("\nRich results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const char *type;
        json_t *value;

        json_object_foreach (json_object_get(json_array_get(results, i), "data"), type, value) {
            fputs("  ", stdout);
            print_safely(bytes_of(type));
        }
        putchar('\n');
    }
}

static void print_result(const json_t *result)
{
    const json_t *error = json_object_get(result, "error");

    print_list("Network", json_object_get(result, "egress"));
    print_list("Packages", json_object_get(result, "packages"));
    print_block("Stdout", json_get_bytes(result, "stdout"), false);
    print_block("Stderr", json_get_bytes(result, "stderr"), false);
    print_block("Value", json_get_bytes(result, "text"), false);
    if (json_is_object(error)) {
        AUTO_BUFFER struct buffer text = {0};
        struct bytes value = json_get_bytes(error, "value");

        buffer_printf(&text, "%s: ", json_get_string(error, "name"));
        buffer_append(&text, value.data, value.length);
        print_block("Error", buffer_bytes(&text), false);
        print_block("Traceback", json_get_bytes(error, "traceback"), false);
    }
    print_rich_results(json_object_get(result, "results"));
    print_list("Entries", json_object_get(result, "entries"));
    print_list("Files", json_object_get(result, "files"));
    print_list("Files left out", json_object_get(result, "omitted_files"));
}

void job_text_print(const struct job *job, const struct job_content *content)
{
    AUTO_JSON json_t *admitted = record_details(&job->admit);
    AUTO_JSON json_t *ended = record_details(&job->finish);
    AUTO_JSON json_t *result = job_json_result(content);

    printf("%-10s%" PRId64 "\n", "Job", job->admit.position);
    print_field("Id", job->admit.id);
    print_field("Tenant", job->admit.tenant);
    print_field("User", job->admit.user);
    print_member_field("Session", admitted, "session");
    print_member_field("Op", admitted, "op");
    print_member_field("Profile", admitted, "profile");
    print_member_field("Request", admitted, "request");
    print_field("Admitted", moment_exact(job->admit.time_us).text);
    print_field("Finished", job->finish.position ? moment_exact(job->finish.time_us).text : "");
    print_field("Verdict", job->admit.label);
    print_member_field("Rules", admitted, "rules_digest");
    print_field("Status", job_status(job));
    print_member_field("Exit code", result, "exit_code");
    print_member_field("Limit", result, "limit");
    print_member_field("Truncated", result, "truncated");
    print_member_field("Usage", ended, "usage");
    print_member_field("Sandbox", result, "sandbox");
    print_field("Content", content->pruned ? "removed by retention" : "");
    print_request(admitted, &content->request);
    print_findings(json_object_get(admitted, "findings"));
    print_list("Denials", json_object_get(ended, "denials"));
    print_notes(content);
    print_result(result);
}
