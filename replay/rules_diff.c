#include "replay/rules_diff.h"

#include "analyzer/check/output.h"
#include "analyzer/findings.h"
#include "audit/query/reader.h"

static struct gate_verdict gate_again(struct rules_diff *diff, const struct audit_job *job)
{
    AUTO_FREE const char **names = xcalloc(job->source_count + 1, sizeof(*names));
    AUTO_FREE char *session = xasprintf("%s\n%s\n%s", job->tenant, job->user, job->session);

    for (size_t i = 0; i < job->source_count; i++) {
        const char *name = json_string_value(json_array_get(job->source_names, i));

        names[i] = name ? name : "";
    }
    struct gate_request request = {
        .code = job->code,
        .file_names = {names, job->source_count},
        .files = job->sources,
        .context = json_object_get(diff->contexts, session),
        .in_session = *job->session,
    };
    struct gate_verdict verdict = gate_check(diff->gate, &request);
    if (verdict.context)
        json_object_set_nocheck(diff->contexts, session, verdict.context);
    return verdict;
}

/* The log's own findings. One that cannot be read is left out. */
static struct findings recorded_findings(const struct audit_job *job, struct arena *memory)
{
    struct findings findings = {0};
    struct error ignored;

    for (size_t i = 0; i < json_array_size(job->findings); i++) {
        struct finding finding = {0};

        if (fields_read(finding_fields, json_array_get(job->findings, i), &finding, memory, &ignored) == 0)
            *ARENA_APPEND(memory, &findings) = finding;
    }
    return findings;
}

static void print_change(const struct audit_job *job, bool allowed, struct findings findings)
{
    output_line("%s -> %s  job %s (number %lld, tenant %s%s%s)", job->verdict, allowed ? "allow" : "reject",
                job->id, (long long)job->number, job->tenant, *job->user ? ", user " : "", job->user);
    FOR_EACH (finding, findings) {
        AUTO_FREE char *summary = finding_summary(finding);

        if (finding->action == ACTION_REJECT)
            output_line("    %s%s [%s]", allowed ? "was " : "", summary, finding->rule);
    }
}

static void print_change_as_json(const struct audit_job *job, bool allowed, struct findings findings)
{
    json_t *reasons = json_array();

    FOR_EACH (finding, findings)
        if (finding->action == ACTION_REJECT)
            json_array_append_new(reasons, fields_write(finding_fields, finding, json_object()));
    AUTO_JSON json_t *line = json_pack("{so sI so so ss ss so}", "id", json_text(bytes_of(job->id)), "number",
                                       (json_int_t)job->number, "tenant", json_text(bytes_of(job->tenant)),
                                       "user", json_text(bytes_of(job->user)), "old", job->verdict, "new",
                                       allowed ? "allow" : "reject", "findings", reasons);
    output_json(line);
}

static int compare_job(void *context, const struct audit_job *job, struct error *err)
{
    struct rules_diff *diff = context;

    (void)err;
    if (diff->tenant && !string_is(job->tenant, diff->tenant))
        return 0;

    AUTO_VERDICT struct gate_verdict verdict = gate_again(diff, job);
    diff->replayed++;
    if (verdict.allowed == !string_is(job->verdict, "reject"))
        return 0;
    diff->now_allowed += verdict.allowed;
    diff->now_rejected += !verdict.allowed;

    struct findings findings = verdict.allowed ? recorded_findings(job, &verdict.memory) : verdict.findings;
    if (diff->as_json)
        print_change_as_json(job, verdict.allowed, findings);
    else
        print_change(job, verdict.allowed, findings);
    return 0;
}

int rules_diff_run(struct rules_diff *diff, const char *state, struct error *err)
{
    AUTO_JSON json_t *contexts = json_object();

    diff->contexts = contexts;
    return audit_read_jobs(state, compare_job, diff, err);
}
