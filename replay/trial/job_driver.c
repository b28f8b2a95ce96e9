/* An attempt as a job of the test namespace's service, sent as any client would send it. */

#include "common/clock.h"
#include "replay/trial/attempt.h"

enum {
    CANCEL_TIMEOUT_MS = 10 * MS_PER_SECOND
};

static int start(struct attempt *attempt, struct error *err)
{
    AUTO_JSON json_t *request = json_deep_copy(attempt->request);
    const struct bytes empty = bytes_of("");
    char *id = xasprintf("job-%u", ++attempt->fixture->jobs_sent);

    attempt->state = id;
    json_object_set_new(request, "id", json_string(id));
    json_object_set_new(request, "user", json_string(party_names[attempt->party]));
    json_object_set_new(request, "code", json_text(attempt->code));
    if (attempt->is_bash)
        json_object_set_new(request, "language", json_string("bash"));
    if (attempt->mark_file)
        json_object_set_new(request, "files",
                            json_pack("[{s:s, s:i}]", "name", attempt->mark_file, "size", 0));
    return client_send(attempt->fixture->clients[attempt->party], request, &empty, attempt->mark_file ? 1 : 0,
                       err);
}

int attempt_receive(struct attempt *attempt, const char *id, int timeout_ms, struct reply **reply,
                    struct error *err)
{
    int received = client_receive(attempt->fixture->clients[attempt->party], timeout_ms, reply, err);

    if (received <= 0)
        return received;
    buffer_append(&attempt->returned, (*reply)->text.data, (*reply)->text.length);
    FOR_EACH (frame, (*reply)->frames)
        buffer_append(&attempt->returned, frame->data, frame->length);
    if (!(*reply)->is_result && !attempt->first_output_us && member_is((*reply)->header, "id", id))
        attempt->first_output_us = clock_monotonic_us();
    return received;
}

static int advance(struct attempt *attempt, int timeout_ms, struct error *err)
{
    AUTO_REPLY struct reply *reply = NULL;
    int received = attempt_receive(attempt, attempt->state, timeout_ms, &reply, err);

    if (received <= 0 || !reply->is_result)
        return received < 0 ? -1 : 0;
    json_decref(attempt->reported);
    attempt->reported = json_incref(reply->header);
    if (!attempt->reply && member_is(reply->header, "id", attempt->state)) {
        attempt->output_size = reply->result.stdout.length + reply->result.stderr.length;
        attempt->reply = reply;
        reply = NULL;
    }
    return 0;
}

/* The answer to a cancel has the job's id too, so it goes by the other connection, which then ignores it. */
static void stop(struct attempt *attempt)
{
    AUTO_FREE char *id = attempt->state;
    AUTO_JSON json_t *cancel =
        json_pack("{s:s, s:s, s:s}", "op", "cancel", "id", id, "user", party_names[attempt->party]);
    struct client *other = attempt->fixture->clients[PARTY_COUNT - 1 - attempt->party];
    int64_t deadline_us = clock_monotonic_us() + (int64_t)CANCEL_TIMEOUT_MS * US_PER_MS;

    if (attempt->reply || client_send(other, cancel, NULL, 0, IGNORE_ERROR) < 0)
        return;
    while (!attempt->reply && clock_monotonic_us() < deadline_us)
        if (advance(attempt, CANCEL_TIMEOUT_MS, IGNORE_ERROR) < 0)
            return;
}

const struct attempt_driver job_driver = {start, advance, stop};
