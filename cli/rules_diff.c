#include "cli/rules_diff.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/check/script.h"
#include "analyzer/rules/rule_set.h"
#include "audit/query/reader.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "config/state_folder.h"

struct comparison {
    struct gate *gate;
    const char *tenant; /* NULL for all */
    bool as_json;
    json_t *contexts; /* of each session */
    size_t replayed;
    size_t now_rejected;
    size_t now_allowed;
};

static json_t *replay(struct comparison *comparison, const struct audit_job *job)
{
    AUTO_FREE struct gate_file *files = xcalloc(job->source_count + 1, sizeof(*files));
    AUTO_FREE char *session = xasprintf("%s\n%s\n%s", job->tenant, job->user, job->session);

    for (size_t i = 0; i < job->source_count; i++) {
        const char *name = json_string_value(json_array_get(job->source_names, i));

        files[i] = (struct gate_file){name ? name : "", job->sources[i]};
    }
    struct gate_request request = {
        .code = job->code,
        .files = files,
        .file_count = job->source_count,
        .context = json_object_get(comparison->contexts, session),
        .in_session = *job->session,
    };
    json_t *verdict = gate_check(comparison->gate, &request, NULL);
    if (json_is_object(json_object_get(verdict, "context")))
        json_object_set_nocheck(comparison->contexts, session, json_object_get(verdict, "context"));
    return verdict;
}

static json_t *rejections_among(const json_t *findings)
{
    json_t *rejections = json_array();
    json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding)
        if (strcmp(json_get_string(finding, "action"), "reject") == 0)
            json_array_append(rejections, finding);
    return rejections;
}

static void print_change(const struct audit_job *job, const char *verdict, const json_t *reasons)
{
    json_t *finding;
    size_t index;

    gate_print_line("%s -> %s  job %s (number %lld, tenant %s%s%s)", job->verdict, verdict, job->id,
                    (long long)job->number, job->tenant, *job->user ? ", user " : "", job->user);
    json_array_foreach (reasons, index, finding) {
        const char *file = json_get_string(finding, "file");
        const char *name = json_get_string(finding, "name");

        gate_print_line("    %s%s%sline %lld: %s%s%s [%s]", strcmp(verdict, "allow") == 0 ? "was " : "", file,
                        *file ? ", " : "", (long long)json_get_integer(finding, "line"), name,
                        *name ? ": " : "", json_get_string(finding, "message"),
                        json_get_string(finding, "rule"));
    }
}

static int compare_job(void *context, const struct audit_job *job, struct error *err)
{
    struct comparison *comparison = context;

    (void)err;
    if (comparison->tenant && strcmp(job->tenant, comparison->tenant) != 0)
        return 0;

    AUTO_JSON json_t *verdict = replay(comparison, job);
    bool allowed = json_get_bool(verdict, "allowed");
    comparison->replayed++;
    if (allowed == (strcmp(job->verdict, "reject") != 0))
        return 0;
    comparison->now_allowed += allowed;
    comparison->now_rejected += !allowed;

    AUTO_JSON json_t *reasons =
        rejections_among(allowed ? job->findings : json_object_get(verdict, "findings"));
    if (!comparison->as_json) {
        print_change(job, allowed ? "allow" : "reject", reasons);
        return 0;
    }
    AUTO_JSON json_t *line = json_pack("{so sI so so ss ss sO}", "id", json_text(bytes_of(job->id)), "number",
                                       (json_int_t)job->number, "tenant", json_text(bytes_of(job->tenant)),
                                       "user", json_text(bytes_of(job->user)), "old", job->verdict, "new",
                                       allowed ? "allow" : "reject", "findings", reasons);
    gate_print_json(line);
    return 0;
}

int rules_diff(int argc, char **argv)
{
    AUTO_JSON json_t *contexts = json_object();
    struct comparison comparison = {.contexts = contexts};
    const char *rules = NULL;
    const char *state_flag = NULL;
    bool fails_on_change = false;
    const struct flag flags[] = {
        {"rules", "PATH", "the new rules: a file, a folder or a shipped pack", .value = &rules},
        {"state", "DIR", "the state folder that holds the audit log", .value = &state_flag},
        {"tenant", "NAME", "only this tenant's jobs", .value = &comparison.tenant},
        {"json", NULL, "print one line of JSON for each change", .on = &comparison.as_json},
        {"exit-code", NULL, "exit 1 if a verdict would change", .on = &fails_on_change},
    };
    const struct usage usage = {
        "rules diff", NULL,
        "Gates the audit log's past jobs again under new rules, and lists the verdicts that would change.\n"
        "Nothing runs.",
        flags, COUNT_OF(flags)};
    struct error err;
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;
    if (!rules)
        return command_fail(EXIT_USAGE, "name the new rules with --rules PATH");

    AUTO_JSON json_t *set = rule_set_load(rules, &err);
    AUTO_GATE struct gate *gate = comparison.gate = set ? gate_new(set, &err) : NULL;
    AUTO_FREE char *state = gate ? state_path(state_flag, &err) : NULL;
    if (!state || audit_read_jobs(state, compare_job, &comparison, &err) < 0)
        return command_fail(GATE_EXIT_ERROR, "%s", err.message);

    size_t changed = comparison.now_allowed + comparison.now_rejected;
    if (!comparison.as_json)
        printf("%zu of %zu verdicts would change: %zu to reject, %zu to allow\n", changed,
               comparison.replayed, comparison.now_rejected, comparison.now_allowed);
    return gate_finish_output(fails_on_change && changed > 0 ? GATE_EXIT_REJECTED : 0);
}
