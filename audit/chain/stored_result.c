#include "audit/chain/stored_result.h"

#include <string.h>

#define META_KEY ",\"meta\":"

int stored_result_load(struct database *db, const struct record *finish, struct body *body, struct error *err)
{
    int more = body_load_step(db, SELECT_BODY, finish->position, body, err);

    if (more != 0 || body->count > 0)
        return more;

    AUTO_RESULT struct result *result = result_new();
    AUTO_BUFFER struct buffer text = {0};
    result->id = finish->id;
    result_fail(
        result, STATUS_LOST, NULL,
        "This job ended with status \"%s\", but the audit log's retention has removed its result. It will "
        "not run again under this id; use a new id.",
        finish->label);
    result_encode(&text, result, bytes_of(""));
    body_add_part(body, arena_copy(&body->storage.memory, buffer_bytes(&text)));
    return 0;
}

/* With the stored findings as they are, but for those that are for the record only. */
static json_t *write_with_findings(const struct result *result, const struct details *admitted)
{
    AUTO_JSON json_t *shown = json_array();

    for (size_t i = 0; i < json_array_size(admitted->findings); i++)
        if (strcmp(details_finding(admitted, i).action, action_names[ACTION_LOG]) != 0)
            json_array_append(shown, json_array_get(admitted->findings, i));
    return fields_write(FIELDS(FIELD(details, findings)), &(struct details){.findings = shown},
                        result_write(result));
}

void stored_result_invent(struct buffer *out, const struct recorded_job *job, struct bytes meta,
                          enum status status, const char *why)
{
    AUTO_DETAILS struct details admitted = details_read(&job->admit);
    AUTO_RESULT struct result *result = result_new();

    result->id = job->admit.id;
    result->sandbox.gate = !recorded_job_has_verdict(job, GATE_OFF);
    /* Sessions end with the scheduler that lost the job. */
    if (admitted.session[0] && status == STATUS_LOST)
        result->session = (struct session_state){.id = admitted.session, .state = "ended"};
    result_fail(result, status, NULL, "%s", why);

    AUTO_JSON json_t *object = write_with_findings(result, &admitted);
    json_append(out, object);
    out->length--; /* reopen the object */
    buffer_append_string(out, meta.length > 0 ? META_KEY : META_KEY "null");
    buffer_append(out, meta.data, meta.length);
    buffer_append_string(out, "}");
}

struct bytes stored_result_split(struct bytes result, struct buffer *rest)
{
    const size_t key_length = strlen(META_KEY);
    bool in_string = false;
    int64_t depth = 0;

    for (size_t i = 0; i + key_length < result.length; i++) {
        char byte = result.data[i];

        if (in_string && byte == '\\') {
            i++;
        } else if (in_string || byte == '"') {
            in_string ^= byte == '"';
        } else if (depth == 1 && memcmp(result.data + i, META_KEY, key_length) == 0) {
            buffer_append(rest, result.data, i);
            buffer_append_string(rest, "}");
            return (struct bytes){result.data + i + key_length, result.length - i - key_length - 1};
        } else {
            depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        }
    }
    buffer_append(rest, result.data, result.length);
    return bytes_of("");
}

json_t *stored_result_parse(struct bytes result)
{
    AUTO_BUFFER struct buffer text = {0};

    stored_result_split(result, &text);
    return json_parse(buffer_bytes(&text), IGNORE_ERROR);
}
