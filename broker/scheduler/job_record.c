#include "broker/scheduler/job_record.h"

#include <stdlib.h>
#include <string.h>

void job_record_forget(struct job *job)
{
    background_free(job->background);
    job->background = NULL;
    audit_client_forget(&scheduler_of(job->tenant)->audit, &job->audit_request);
}

static void on_answer_to_job(void *context, const struct audit_answer *answer, struct message *message)
{
    struct job *job = context;

    tenant_charge(job->tenant, job->account, (struct charge){.audit_bytes = answer->stored},
                  clock_monotonic_us());
    job->on_audit_answer(job, answer, message);
}

static void ask(struct job *job, json_t *header, struct parts parts, struct message *owner)
{
    job_record_forget(job);
    audit_client_ask(&scheduler_of(job->tenant)->audit, &job->audit_request,
                     (struct audit_request){header, job->tenant->name, job->ticket, .parts = parts.items,
                                            .part_count = parts.count, .owner = owner,
                                            .on_answer = on_answer_to_job, .context = job});
}

static enum runnable_place place_of_runnable(const struct job *job)
{
    if (!operation_has_code(job->request->op) || !job->runnable.data)
        return RUNNABLE_NONE;
    return bytes_equal(job->runnable, job->request->code) ? RUNNABLE_IS_CODE : RUNNABLE_IS_LAST_PART;
}

static void describe(void *context)
{
    struct job *job = context;

    if (!job->described)
        job->described = request_describe(job->request);
}

static void send_admit(void *context)
{
    struct job *job = context;
    const struct request *request = job->request;
    enum gate_verdict unless_rejected = job->tenant->core->settings->gate ? GATE_ALLOW : GATE_OFF;
    struct parts parts =
        job_list_parts(job, request->code, request->meta, job->source_contents.items, job->sources.count);
    struct admit_message admit = {
        .ticket = job->ticket,
        .tenant = job->tenant->name,
        .user = request->user,
        .id = request->id,
        .op = request->op,
        .session = *job->session_id ? job->session_id : NULL,
        .profile = job->profile,
        .pushed = job->arrival->pushed,
        .request_digest = job->arrival->digest,
        .request = job->described,
        .verdict = job->rejected ? GATE_REJECT : unless_rejected,
        .findings = job->verdict.findings,
        .rules_digest = job->verdict.rules_digest,
        .sources = job->sources,
        .has_ended = job->state == JOB_FINISHING,
        .runnable = place_of_runnable(job),
    };

    if (admit.runnable == RUNNABLE_IS_LAST_PART)
        *ARENA_APPEND(&job->message->memory, &parts) = job->runnable;
    ask(job, message_header(&admit_message, &admit), parts, job->message);
}

void job_record_admit(struct job *job, audit_callback *on_answer)
{
    job->on_audit_answer = on_answer;
    scheduler_do(job->tenant, &job->background, job->message->body_size, describe, send_admit, job);
}

static void encode(void *context)
{
    struct job *job = context;
    size_t file_count = job->report ? job->result->files.count : 0;
    AUTO_FREE struct bytes *parts = xcalloc(1 + file_count, sizeof(*parts));
    AUTO_BUFFER struct buffer text = {0};

    if (job->reply)
        return;
    result_encode_reply(&text, job->result, job->request->id, job->result->sandbox.gate, job->request->meta);
    parts[0] = buffer_bytes(&text);
    for (size_t i = 0; i < file_count; i++)
        parts[1 + i] = job->report->parts[STREAM_COUNT + i];
    job->reply = message_of_parts(parts, 1 + file_count);
}

static void send_finish(void *context)
{
    struct job *job = context;
    const struct result *result = job->result;

    ask(job,
        HEADER(finish_message, job->ticket, result->status, result->usage, result->denials, job->tenant->name,
               job->request->user, job->request->id),
        (struct parts){job->reply->parts, job->reply->part_count}, job->reply);
}

void job_record_finish(struct job *job, audit_callback *on_answer)
{
    size_t size = job->request->meta.length + (job->report ? job->report->body_size : 0);

    job->on_audit_answer = on_answer;
    job->result->sandbox.gate = job->tenant->core->settings->gate;
    scheduler_do(job->tenant, &job->background, size, encode, send_finish, job);
}

/* The parts are a request_message and then its own. A later release reads them, so keys can only be added. */
void job_record_defer(struct job *job, audit_callback *on_answer)
{
    struct message *message = job->message;
    const struct request_message *arrival = job->arrival;
    AUTO_JSON json_t *header =
        HEADER(request_message, .tenant = arrival->tenant, .pushed = true, .named = true,
               .size = arrival->size, .digest = arrival->digest, .fields = arrival->fields);
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, header);
    job->on_audit_answer = on_answer;
    ask(job, HEADER(defer_message, job->ticket, job->tenant->name),
        job_list_parts(job, arena_copy(&message->memory, buffer_bytes(&text)), message->parts[0],
                       message->parts + 1, message->part_count - 1),
        message);
}

struct message *job_record_read_deferred(const struct message *stored)
{
    json_t *header = json_parse(message_part(stored, 0), IGNORE_ERROR);

    if (!header)
        return NULL;

    struct message *message = message_of_parts(stored->parts + 1, stored->part_count - 1);
    message->header = header;
    message->type = json_get_string(header, "type");
    return message;
}
