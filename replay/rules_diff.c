#include "replay/rules_diff.h"

#include "analyzer/check/output.h"
#include "analyzer/findings.h"
#include "audit/query/search.h"
#include "audit/store/store.h"

static struct verdict gate_again(struct rules_diff *diff, const struct record *job,
                                 const struct details *admitted, const struct body *body)
{
    AUTO_ARENA struct arena memory = {0};
    const char *session = arena_printf(&memory, "%s\n%s\n%s", job->tenant, job->user, admitted->session);
    struct gate_request request = {
        .code = body->parts[ADMIT_PART_CODE],
        .files = body->count > ADMIT_PART_FIRST_SOURCE ? body->parts + ADMIT_PART_FIRST_SOURCE : NULL,
        .context = json_object_get(diff->contexts, session),
        .in_session = *admitted->session,
    };

    for (size_t i = 0; ADMIT_PART_FIRST_SOURCE + i < body->count; i++) {
        const char *name = json_string_value(json_array_get(admitted->sources, i));

        *ARENA_APPEND(&memory, &request.file_names) = name ? name : "";
    }
    struct verdict verdict = gate_check(diff->gate, &request);
    if (verdict.context)
        json_object_set_nocheck(diff->contexts, session, verdict.context);
    return verdict;
}

/* The log's own findings. One that cannot be read is left out. */
static struct findings recorded_findings(const json_t *stored, struct arena *memory)
{
    struct findings findings = {0};

    JSON_FOR_EACH (item, stored) {
        struct finding finding = {0};

        if (fields_read(finding_fields, item, &finding, memory, IGNORE_ERROR) == 0)
            *ARENA_APPEND(memory, &findings) = finding;
    }
    return findings;
}

static void print_change(const struct record *job, bool allowed, struct findings findings)
{
    output_line("%s -> %s  job %s (number %lld, tenant %s%s%s)", job->label, allowed ? "allow" : "reject",
                job->id, (long long)job->position, job->tenant, *job->user ? ", user " : "", job->user);
    FOR_EACH (finding, findings) {
        AUTO_FREE char *summary = finding_summary(finding);

        if (finding->action == ACTION_REJECT)
            output_line("    %s%s [%s]", allowed ? "was " : "", summary, finding->rule);
    }
}

static void print_change_as_json(const struct record *job, bool allowed, struct findings findings)
{
    json_t *reasons = json_array();

    FOR_EACH (finding, findings)
        if (finding->action == ACTION_REJECT)
            json_array_append_new(reasons, fields_write(finding_fields, finding, json_object()));
    AUTO_JSON json_t *line = json_pack("{so sI so so ss ss so}", "id", json_text(bytes_of(job->id)), "number",
                                       (json_int_t)job->position, "tenant", json_text(bytes_of(job->tenant)),
                                       "user", json_text(bytes_of(job->user)), "old", job->label, "new",
                                       allowed ? "allow" : "reject", "findings", reasons);
    output_json(line);
}

static int compare_job(void *context, const struct recorded_job *recorded, struct error *err)
{
    struct rules_diff *diff = context;
    const struct record *job = &recorded->admit;
    AUTO_DETAILS struct details admitted = details_read(job);
    AUTO_BODY struct body body = {0};

    if (body_load(diff->db, job->position, &body, err) < 0)
        return -1;
    /* Only a job that submitted code counts, and only while retention has not removed that. */
    if (body.count <= (string_is(admitted.op, operation_names[OP_RUN]) ? 0 : ADMIT_PART_FIRST_SOURCE))
        return 0;

    AUTO_VERDICT struct verdict verdict = gate_again(diff, job, &admitted, &body);
    diff->replayed++;
    if (verdict.allowed == !string_is(job->label, "reject"))
        return 0;
    diff->now_allowed += verdict.allowed;
    diff->now_rejected += !verdict.allowed;

    struct findings findings =
        verdict.allowed ? recorded_findings(admitted.findings, &verdict.memory) : verdict.findings;
    if (diff->as_json)
        print_change_as_json(job, verdict.allowed, findings);
    else
        print_change(job, verdict.allowed, findings);
    return 0;
}

int rules_diff_run(struct rules_diff *diff, const char *state, struct error *err)
{
    AUTO_JSON json_t *contexts = json_object();
    AUTO_STORE struct store store = {0};

    if (store_open_reader(&store, state, NULL, err) < 0)
        return -1;
    diff->db = store.db;
    diff->contexts = contexts;
    return search_jobs(&(struct search){store.db, {.tenant = diff->tenant}, compare_job, diff}, 0, err);
}
