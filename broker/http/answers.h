/* From a result to an HTTP answer. Its JSON is passed on as it is, but for a `content` in each of its files.
 */
#pragma once

#include "broker/http/call.h"

/* 200 for any job that was admitted; 400, 429 or 503 for a refusal. */
void answer_as_on_the_wire(const struct call *call, const struct wire_reply *reply, struct answer *out);
/* The same, but 404 if the job or the session does not exist, and 409 if the state of either is in the way.
 */
void answer_job(const struct call *call, const struct wire_reply *reply, struct answer *out);
/* The same, but 200 for any stored result, and 204 if there is none yet. */
void answer_next_result(const struct call *call, const struct wire_reply *reply, struct answer *out);
/* As answer_job, but 200 only if it is `ok`. */
void answer_operation(const struct call *call, const struct wire_reply *reply, struct answer *out);
/* The same, but the body is then the file itself. */
void answer_file(const struct call *call, const struct wire_reply *reply, struct answer *out);

/* The JSON text of a member of the scheduler's object; empty if it has none. It reads no further than that.
 */
struct bytes answer_find_member(struct bytes object, const char *name);
void answer_append_base64(struct buffer *out, struct bytes content);
/* Appends a message of the wire as a server-sent event, named after its type. */
void answer_append_event(struct buffer *out, struct bytes message);
