#include "replay/rules_diff.h"

#include <stdio.h>

#include "analyzer/check/output.h"
#include "analyzer/check/printer.h"
#include "analyzer/findings.h"
#include "analyzer/gate.h"
#include "audit/query/search.h"
#include "audit/store/store.h"
#include "protocol/confined_child.h"

struct diff_run {
    const struct rules_diff *options;
    /* In the parent: */
    struct confined_child *child;
    struct database *db;
    struct printer printer; /* one message for each job that counts, with a verdict if that has changed */
    /* In the child: */
    struct gate *gate;
    json_t *contexts; /* of each session */
};

/* A request: what the child needs of an admit record. The parts are the record's body. */
static const struct message_type record = {
    "job",
    FIELDS(FIELD(record, position), FIELD(record, tenant), FIELD(record, user), FIELD(record, id),
           FIELD(record, time_us), FIELD(record, label), FIELD(record, details)),
    sizeof(struct record),
};

static struct verdict gate_again(struct diff_run *run, const struct record *job,
                                 const struct details *admitted, const struct body *body)
{
    AUTO_ARENA struct arena memory = {0};
    const char *session = arena_printf(&memory, "%s\n%s\n%s", job->tenant, job->user, admitted->session);
    struct gate_request request = {
        .code = body->parts[ADMIT_PART_CODE],
        .language = details_request(admitted).language,
        .is_script = details_request(admitted).run_as != RUN_AS_BLOCK,
        .input = bytes_of(""),
        .input_is_whole = details_operation(admitted) != OP_START,
        .files = body->count > ADMIT_PART_FIRST_SOURCE ? body->parts + ADMIT_PART_FIRST_SOURCE : NULL,
        .context = json_object_get(run->contexts, session),
        .in_session = *admitted->session,
        .user = job->user,
        .tenant = job->tenant,
        .time_us = job->time_us,
    };

    for (size_t i = 0; ADMIT_PART_FIRST_SOURCE + i < body->count; i++) {
        const char *name = json_string_value(json_array_get(admitted->sources, i));

        *ARENA_APPEND(&memory, &request.file_names) = name ? name : "";
    }
    struct verdict verdict = gate_check(run->gate, &request);
    if (verdict.context)
        json_object_set_nocheck(run->contexts, session, verdict.context);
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

static void append_change(struct buffer *out, const struct record *job, bool allowed,
                          struct findings findings)
{
    output_line(out, "%s -> %s  job %s (number %lld, tenant %s%s%s)", job->label,
                allowed ? "allow" : "reject", job->id, (long long)job->position, job->tenant,
                *job->user ? ", user " : "", job->user);
    FOR_EACH (finding, findings) {
        AUTO_FREE char *summary = finding_summary(finding);

        if (finding->action == ACTION_REJECT)
            output_line(out, "    %s%s [%s]", allowed ? "was " : "", summary, finding->rule);
    }
}

static void append_change_as_json(struct buffer *out, const struct record *job, bool allowed,
                                  struct findings findings)
{
    json_t *reasons = json_array();

    FOR_EACH (finding, findings)
        if (finding->action == ACTION_REJECT)
            json_array_append_new(reasons, fields_write(finding_fields, finding, json_object()));
    AUTO_JSON json_t *line = json_pack("{so sI so so ss ss so}", "id", json_text(bytes_of(job->id)), "number",
                                       (json_int_t)job->position, "tenant", json_text(bytes_of(job->tenant)),
                                       "user", json_text(bytes_of(job->user)), "old", job->label, "new",
                                       allowed ? "allow" : "reject", "findings", reasons);
    output_json(out, line);
}

static int open_gate(void *context, struct error *err)
{
    struct diff_run *run = context;

    run->contexts = json_object();
    run->gate = gate_new(run->options->rule_set, err);
    return run->gate ? 0 : -1;
}

static int compare_job(void *context, struct message *request, struct link *parent, struct error *err)
{
    struct diff_run *run = context;
    const struct record *job = MESSAGE_AS(request, record);
    const struct body body = {.parts = request->parts, .count = request->part_count};
    AUTO_BUFFER struct buffer out = {0};

    if (!job)
        return error_set(err, "the request to the confined analyzer is malformed");
    AUTO_DETAILS struct details admitted = details_read(job);
    /* Only a job that submitted code counts, and only while retention has not removed that. */
    if (body.count <= (operation_has_code(details_operation(&admitted)) ? 0 : ADMIT_PART_FIRST_SOURCE))
        return 0;

    AUTO_VERDICT struct verdict verdict = gate_again(run, job, &admitted, &body);
    /* The gate reads a shell's input too. The log lacks it, and it may be why the job was rejected. */
    if (verdict.allowed && string_is(job->label, "reject") &&
        details_request(&admitted).language == LANGUAGE_BASH && json_object_get(admitted.request, "stdin"))
        return 0;
    if (verdict.allowed == !string_is(job->label, "reject")) {
        printer_send(parent, PRINTED_NO_VERDICT, &out);
        return 0;
    }
    struct findings findings =
        verdict.allowed ? recorded_findings(admitted.findings, &verdict.memory) : verdict.findings;
    if (run->options->as_json)
        append_change_as_json(&out, job, verdict.allowed, findings);
    else
        append_change(&out, job, verdict.allowed, findings);
    printer_send(parent, verdict.allowed ? PRINTED_ALLOW : PRINTED_REJECT, &out);
    return 0;
}

static int receive(void *context, struct message *message, struct error *err)
{
    return printer_receive(&((struct diff_run *)context)->printer, message, err);
}

static int send_job(void *context, const struct recorded_job *recorded, struct error *err)
{
    struct diff_run *run = context;
    const struct record *job = &recorded->admit;
    AUTO_FREE char *subject = xasprintf("job number %lld", (long long)job->position);
    AUTO_BODY struct body body = {0};

    if (body_load(run->db, job->position, &body, err) < 0)
        return -1;
    return confined_child_ask(run->child, subject, message_header(&record, job), body.parts, body.count, err);
}

static int compare_all(struct diff_run *run, const char *state, struct error *err)
{
    /* First, so that the child's memory holds nothing of the log, such as the database's password. */
    AUTO_CONFINED_CHILD struct confined_child *child =
        confined_child_start(&(struct confined_task){open_gate, compare_job, receive, run, USER_AUDIT}, err);
    AUTO_STORE struct store store = {0};

    if (!child || store_find(&store, state, NULL, err) < 0 || store_open_reader(&store, err) < 0)
        return -1;
    run->child = child;
    run->db = store.db;
    int result =
        search_jobs(&(struct search){store.db, {.tenant = run->options->tenant}, send_job, run}, 0, err);
    /* The changes before a damaged record are still shown. */
    return confined_child_wait(child, err) < 0 ? -1 : result;
}

int rules_diff_run(const struct rules_diff *diff, const char *state)
{
    struct diff_run run = {.options = diff};
    struct error err;

    if (compare_all(&run, state, &err) < 0)
        return printer_fail(&err);

    const size_t *verdicts = run.printer.verdicts;
    size_t changed = verdicts[PRINTED_ALLOW] + verdicts[PRINTED_REJECT];
    if (!diff->as_json)
        printf("%zu of %zu verdicts would change: %zu to reject, %zu to allow\n", changed,
               changed + verdicts[PRINTED_NO_VERDICT], verdicts[PRINTED_REJECT], verdicts[PRINTED_ALLOW]);
    return printer_finish(&run.printer, diff->fails_on_change && changed > 0 ? GATE_EXIT_REJECTED : 0);
}
