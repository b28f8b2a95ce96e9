#include "broker/submission.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct request_limits submission_limits(const struct settings *settings)
{
    struct request_limits largest = {0};

    FOR_EACH (profile, settings->profiles) {
        largest.code_size = MAX(largest.code_size, (size_t)profile->limits.code_kib * KIB);
        largest.files_size = MAX(largest.files_size, (size_t)profile->limits.files_mib * MIB);
    }
    return largest;
}

static struct message *pack_meta(struct bytes meta)
{
    const struct bytes parts[] = {
        [PART_CODE] = bytes_of(""), [PART_STDIN] = bytes_of(""), [PART_META] = meta};

    return message_of_parts(parts, COUNT_OF(parts));
}

static struct message *pack(const struct decoded_request *request)
{
    AUTO_FREE struct bytes *parts = xcalloc(PART_FIRST_FILE + request->file_count, sizeof(*parts));

    parts[PART_CODE] = buffer_bytes(&request->code);
    parts[PART_STDIN] = buffer_bytes(&request->input);
    parts[PART_META] = request->meta;
    memcpy(parts + PART_FIRST_FILE, request->files, request->file_count * sizeof(*parts));
    return message_of_parts(parts, PART_FIRST_FILE + request->file_count);
}

void submission_decode(struct submission *out, const struct bytes *frames, size_t count, enum sender sender,
                       const struct request_limits *limits)
{
    AUTO_REQUEST struct decoded_request request = {0};
    struct error fault;
    bool valid = request_decode(frames, count, sender, limits, &request, &fault) == 0;

    *out = (struct submission){
        .fault = valid ? NULL : xstrdup(fault.message),
        .named = json_object_get(request.fields, "id"),
        .op = request.op,
        .fields = json_incref(request.fields),
        .payload = valid ? pack(&request) : pack_meta(request.meta),
    };
    if (!out->named && (!valid || operation_is_job(request.op))) {
        char id[TOKEN_SIZE];

        token_make(id);
        json_object_set_new(request.fields, "id", json_string(id));
    }
    if (valid && operation_is_job(request.op))
        request_digest(&request, out->digest);
}

void submission_fail(struct submission *out, struct bytes text, const char *fault)
{
    submission_decode(out, &text, 1, SENDER_DEALER, &(struct request_limits){0});
    free(out->fault);
    out->fault = xstrdup(fault);
}

static void keep_only_names(struct submission *submission)
{
    AUTO_JSON json_t *all = submission->fields;
    enum operation op = operation_is_job(submission->op) ? submission->op : OP_RUN;

    submission->fields = json_pack("{ss sO sO}", "op", operation_names[op], "id", json_object_get(all, "id"),
                                   "user", json_object_get(all, "user"));
}

void submission_send(struct submission *submission, struct submission_route route, size_t overhead,
                     struct window *unsettled)
{
    AUTO_MESSAGE struct message *payload = submission->payload;

    if (submission->fault)
        keep_only_names(submission);

    int64_t size =
        (int64_t)(json_dumpb(submission->fields, NULL, 0, JSON_COMPACT) + payload->body_size + overhead);
    window_add(unsettled, size);
    link_send_in_lane(route.scheduler, route.tenant,
                      HEADER(request_message, route.ref, route.tenant, route.pushed, submission->named,
                             .size = size, .digest = submission->digest, .fault = submission->fault,
                             .fields = submission->fields),
                      payload->parts, payload->part_count, payload);
    if (!submission->fault && operation_is_job(submission->op))
        keep_only_names(submission);
    submission->payload = pack_meta(payload->parts[PART_META]);
}

void submission_resume(const struct submission *submission, struct submission_route route)
{
    link_send_in_lane(route.scheduler, route.tenant,
                      HEADER(request_message, route.ref, route.tenant, route.pushed, .resumed = true,
                             .digest = submission->digest, .fault = submission->fault,
                             .fields = submission->fields),
                      submission->payload->parts, submission->payload->part_count, NULL);
}

struct message *submission_refuse(const struct submission *submission, struct result *result, bool gate)
{
    AUTO_BUFFER struct buffer encoded = {0};
    /* With its id, the refusal of a tool's answer would pass for the result of the job. */
    const json_t *id = submission->op == OP_TOOL_RESULT ? NULL : json_object_get(submission->fields, "id");

    result_encode_reply(&encoded, result, json_string_value(id), gate,
                        submission->payload ? submission->payload->parts[PART_META] : bytes_of(""));
    result_delete(result);

    struct bytes frame = buffer_bytes(&encoded);
    return message_of_parts(&frame, 1);
}

/* Not `lost`: that is a final answer, and only the audit log can give one. */
struct result *submission_abandoned(void)
{
    return result_unavailable("the service stopped before it could answer; send the request again with the "
                              "same id, which never runs a job twice");
}

void submission_release(struct submission *submission)
{
    free(submission->fault);
    json_decref(submission->fields);
    message_delete(submission->payload);
    *submission = (struct submission){0};
}
