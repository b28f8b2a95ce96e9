#include "audit/stored_result.h"

#include <string.h>

#include "protocol/json_result.h"

int stored_result_load(struct database *db, const struct record *finish, struct body *body, struct error *err)
{
    if (body_load(db, finish->position, body, err) < 0)
        return -1;
    if (body->count > 0)
        return 0;

    AUTO_JSON json_t *result = json_result_new();
    AUTO_BUFFER struct buffer text = {0};
    json_object_set_new(result, "id", json_text(bytes_of(finish->id)));
    json_result_fail(
        result, "lost", NULL,
        "This job ended with status \"%s\", but the audit log's retention has removed its result. It will "
        "not run again under this id; use a new id.",
        finish->label);
    json_result_encode(&text, result, bytes_of(""));
    body_set(body, buffer_bytes(&text));
    return 0;
}

/* Findings with the action `log` are for the record only. */
static json_t *findings_for_client(const json_t *findings)
{
    json_t *shown = json_array();
    json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding)
        if (strcmp(json_get_string(finding, "action"), "log") != 0)
            json_array_append(shown, finding);
    return shown;
}

void stored_result_invent(struct buffer *out, const struct record *admit, struct bytes meta,
                          const char *status, const char *why)
{
    AUTO_JSON json_t *details = record_details(admit);
    AUTO_JSON json_t *result = json_result_new();
    const char *session = json_get_string(details, "session");

    json_object_set_new(result, "id", json_text(bytes_of(admit->id)));
    json_object_set_new(result, "findings", findings_for_client(json_object_get(details, "findings")));
    json_object_set_new(json_object_get(result, "sandbox"), "gate",
                        json_boolean(strcmp(admit->label, "off") != 0));
    /* Sessions end with the scheduler that lost the job. */
    if (session[0] && strcmp(status, "lost") == 0)
        json_object_set_new(result, "session", json_pack("{ss ss}", "id", session, "state", "ended"));
    json_result_fail(result, status, NULL, "%s", why);
    json_result_encode(out, result, meta);
}
