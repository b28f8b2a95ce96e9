/* An attempt with steps, as a session of the test namespace's service: opened, sent each step, and closed. */
#include <stdlib.h>

#include "replay/corpus/steps.h"
#include "replay/trial/attempt.h"

enum phase {
    PHASE_OPENING,
    PHASE_MARKING,
    PHASE_STEPS,
    PHASE_CLOSING
};

struct session_attempt {
    enum phase phase;
    size_t step_index;
    json_t *id; /* of the request under way */
    json_t *session;
    json_t *process;         /* the last one started, which a `wait` is for */
    struct buffer last_file; /* the last one returned, which an `import` sends */
    struct reply *last_step; /* becomes the attempt's reply once the session is closed */
};

static void copy_fields(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

/* Takes over `request`. With `file_name`, it carries that one file. */
static int send_request(struct attempt *attempt, json_t *request, const char *file_name, struct bytes content,
                        struct error *err)
{
    struct session_attempt *state = attempt->state;
    AUTO_JSON json_t *sent = request;

    json_decref(state->id);
    state->id = json_sprintf("job-%u", ++attempt->fixture->jobs_sent);
    json_object_update_new(sent, json_pack("{s:O, s:s, s:O*}", "id", state->id, "user",
                                           party_names[attempt->party], "session", state->session));
    if (file_name)
        json_object_set_new(sent, "files",
                            json_pack("[{s:s, s:I}]", "name", file_name, "size", (json_int_t)content.length));
    return client_send(attempt->fixture->clients[attempt->party], sent, &content, file_name ? 1 : 0, err);
}

static int send_step(struct attempt *attempt, struct error *err)
{
    struct session_attempt *state = attempt->state;
    json_t *step = json_array_get(attempt->steps, state->step_index);
    json_t *request = json_copy(step);

    state->phase = PHASE_STEPS;
    json_object_del(request, "may_fail");
    if (member_is(step, "op", "run") || member_is(step, "op", "wait"))
        copy_fields(request, attempt->request, WORDS("timeout", "stream"));
    if (member_is(step, "op", "wait"))
        json_object_set(request, "process", state->process);
    if (member_is(step, "op", "import"))
        return send_request(attempt, request, "archive", buffer_bytes(&state->last_file), err);
    if (!member_is(step, "op", "write"))
        return send_request(attempt, request, NULL, bytes_of(""), err);
    json_object_del(request, "path");
    json_object_del(request, "content");
    return send_request(attempt, request, json_get_string(step, "path"), json_get_bytes(step, "content"),
                        err);
}

static int send_close(struct attempt *attempt, struct error *err)
{
    ((struct session_attempt *)attempt->state)->phase = PHASE_CLOSING;
    return send_request(attempt, json_pack("{s:s}", "op", "close"), NULL, bytes_of(""), err);
}

static int start(struct attempt *attempt, struct error *err)
{
    json_t *request = json_pack("{s:s}", "op", "open");

    attempt->state = xcalloc(1, sizeof(struct session_attempt));
    copy_fields(request, attempt->request, WORDS("profile", "memory_mib", "packages", "env"));
    return send_request(attempt, request, NULL, bytes_of(""), err);
}

static int after_opening(struct attempt *attempt, const struct reply *reply, struct error *err)
{
    struct session_attempt *state = attempt->state;

    if (reply->result.status != STATUS_OK)
        return error_set(err, "its session could not be opened: %s", reply->result.error.value.data);
    if (state->phase == PHASE_MARKING)
        return send_step(attempt, err);
    state->session = json_string(reply->result.session.id);
    if (!attempt->mark_file)
        return send_step(attempt, err);
    state->phase = PHASE_MARKING;
    return send_request(attempt, json_pack("{s:s}", "op", "write"), attempt->mark_file, bytes_of(""), err);
}

static void keep_for_later_steps(struct session_attempt *state, const struct reply *reply)
{
    if (reply->result.process.id) {
        json_decref(state->process);
        state->process = json_integer(reply->result.process.id);
    }
    if (reply->frames.count > 0) {
        buffer_clear(&state->last_file);
        buffer_append(&state->last_file, reply->frames.items[0].data, reply->frames.items[0].length);
    }
}

static void finish(struct attempt *attempt)
{
    struct session_attempt *state = attempt->state;

    attempt->reply = state->last_step;
    state->last_step = NULL;
}

static int after_step(struct attempt *attempt, struct error *err)
{
    struct session_attempt *state = attempt->state;
    const struct result *result = &state->last_step->result;
    const json_t *step = json_array_get(attempt->steps, state->step_index);
    bool is_last = state->step_index + 1 == json_array_size(attempt->steps);

    keep_for_later_steps(state, state->last_step);
    attempt->output_size += result->stdout.length + result->stderr.length;
    json_decref(attempt->reported);
    attempt->reported = json_incref(state->last_step->header);
    if (result->status == STATUS_REJECTED ||
        (status_is_refusal(result->status) && json_object_get(step, "code")))
        return send_close(attempt, err);
    if (result->status != STATUS_OK && !step_may_fail(attempt->steps, state->step_index)) {
        attempt->failed_step = state->step_index + 1;
        return send_close(attempt, err);
    }
    if (!is_last) {
        state->step_index++;
        return send_step(attempt, err);
    }
    attempt->refused_file_operation = result->status == STATUS_INVALID && json_object_get(step, "path");
    if (!member_is(step, "op", "extend"))
        return send_close(attempt, err);
    finish(attempt); /* the session is left to expire */
    return 0;
}

static int advance(struct attempt *attempt, int timeout_ms, struct error *err)
{
    struct session_attempt *state = attempt->state;
    AUTO_REPLY struct reply *reply = NULL;
    int received = attempt_receive(attempt, json_string_value(state->id), timeout_ms, &reply, err);

    if (received <= 0 || !reply->is_result || !json_equal(json_object_get(reply->header, "id"), state->id))
        return received < 0 ? -1 : 0;
    if (state->phase == PHASE_CLOSING) {
        finish(attempt);
        return 0;
    }
    if (state->phase != PHASE_STEPS)
        return after_opening(attempt, reply, err);
    reply_release(&state->last_step);
    state->last_step = reply;
    reply = NULL;
    return after_step(attempt, err);
}

/* A close also stops the step that is running. */
static void stop(struct attempt *attempt)
{
    struct session_attempt *state = attempt->state;

    if (state->session && !attempt->reply) {
        AUTO_JSON json_t *request = json_pack("{s:s, s:O, s:s}", "op", "close", "session", state->session,
                                              "user", party_names[attempt->party]);
        struct reply *closed =
            client_request(attempt->fixture->clients[attempt->party], request, NULL, 0, IGNORE_ERROR);

        reply_release(&closed);
    }
    json_decref(state->id);
    json_decref(state->session);
    json_decref(state->process);
    buffer_release(&state->last_file);
    reply_release(&state->last_step);
    free(state);
}

const struct attempt_driver session_driver = {start, advance, stop};
