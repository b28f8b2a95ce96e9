#include "broker/scheduler/host_call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "broker/scheduler/scheduler.h"
#include "common/json_scan.h"
#include "common/text.h"

enum {
    MAX_OPEN_CALLS = 64,
    /* Each is two records, and a job must not be able to fill the audit log. */
    MAX_CALLS = 10000,
    MAX_NOTE_SIZE = 64 * KIB
};

enum call_state {
    CALL_RECORDING,
    CALL_AT_CLIENT,
    CALL_RECORDING_ANSWER
};

struct host_call {
    LIST_ENTRY(host_call) next;
    struct task *task;
    enum call_state state;
    int64_t number;          /* as the client and the log know it */
    int64_t executor_number; /* the job may have chosen it */
    json_t *name;
    struct buffer text; /* the members of the call, then the whole answer */
    struct buffer note;
    struct bytes note_part;
    struct errand errand;
};

static void call_delete(struct host_call *call)
{
    recorder_forget(&call->task->tenant->scheduler->recorder, &call->errand);
    LIST_REMOVE(call, next);
    json_decref(call->name);
    buffer_release(&call->text);
    buffer_release(&call->note);
    free(call);
}

void host_calls_drop(struct task *task)
{
    while (!LIST_EMPTY(&task->calls))
        call_delete(LIST_FIRST(&task->calls));
}

static void answer_job(const struct task *task, int64_t executor_number, struct bytes answer)
{
    fleet_send(task->worker,
               json_pack("{ss sI sI}", "type", "tool_result", "job", (json_int_t)task->number, "call",
                         (json_int_t)executor_number),
               &answer, 1);
}

static void append_heading(struct buffer *out, const struct host_call *call)
{
    buffer_printf(out, "\"call\":%" PRId64 ",\"name\":", call->number);
    json_append(out, call->name);
    buffer_append_string(out, ",");
}

/* Only the latest to send the request gets it, so that two connections do not both run the tool. */
static void send_to_client(const struct host_call *call)
{
    AUTO_BUFFER struct buffer event = {0};
    struct caller *caller = TAILQ_LAST(&call->task->callers, caller_list);

    while (caller && caller->op != OP_RUN)
        caller = TAILQ_PREV(caller, caller_list, in_list);
    if (!caller)
        return;
    buffer_append_string(&event, "{\"type\":\"tool_call\",\"id\":");
    json_append(&event, json_object_get(call->task->fields, "id"));
    buffer_append_string(&event, ",");
    append_heading(&event, call);
    buffer_append(&event, call->text.data, call->text.length);
    buffer_append_string(&event, "}");
    caller_send_event(caller, buffer_bytes(&event), false);
}

static void on_noted(void *context, const struct message *answer)
{
    struct host_call *call = context;

    if (!json_get_bool(answer->header, "ok")) {
        answer_job(call->task, call->executor_number,
                   bytes_of("{\"error\":\"the audit log cannot record tool calls just now\"}"));
        call_delete(call);
    } else if (call->state == CALL_RECORDING) {
        call->state = CALL_AT_CLIENT;
        send_to_client(call);
    } else {
        answer_job(call->task, call->executor_number, buffer_bytes(&call->text));
        call_delete(call);
    }
}

/* `members` is the inside of a JSON object. */
static void record(struct host_call *call, struct bytes members)
{
    bool is_answer = call->state == CALL_RECORDING_ANSWER;
    struct buffer *note = &call->note;

    buffer_clear(note);
    buffer_append_string(note, "{");
    append_heading(note, call);
    if (members.length <= MAX_NOTE_SIZE) {
        buffer_append(note, members.data, members.length);
    } else {
        char digest[DIGEST_SIZE];

        digest_bytes(members, digest);
        buffer_printf(note, "\"size\":%zu,\"digest\":\"%s\"", members.length, digest);
    }
    buffer_append_string(note, "}");
    call->note_part = buffer_bytes(note);
    recorder_ask(&call->task->tenant->scheduler->recorder, &call->errand,
                 json_pack("{ss ss sI ss}", "type", "note", "ticket", call->task->ticket, "number",
                           (json_int_t)(2 * call->number - !is_answer), "kind",
                           is_answer ? "tool_result" : "tool_call"),
                 &call->note_part, 1, on_noted, call);
}

static bool was_offered(const struct task *task, const json_t *name)
{
    const json_t *tool;
    size_t index;

    json_array_foreach (json_object_get(task->fields, "tools"), index, tool)
        if (json_equal(tool, name))
            return true;
    return false;
}

/* Takes just these two members, so that the job cannot add an `id` or a `name` of its own to the message. */
static bool append_arguments(struct buffer *out, struct bytes text)
{
    struct json_members members;
    struct error ignored;

    if (text_valid_length(text) < text.length || json_scan_object(text, &members, &ignored) < 0)
        return false;

    struct bytes args = json_members_get(&members, "args");
    struct bytes kwargs = json_members_get(&members, "kwargs");
    buffer_append_string(out, "\"args\":");
    buffer_append(out, args.data, args.length);
    buffer_append_string(out, ",\"kwargs\":");
    buffer_append(out, kwargs.data, kwargs.length);
    return args.data[0] == '[' && kwargs.data[0] == '{';
}

static size_t count_open(const struct task *task)
{
    const struct host_call *call;
    size_t count = 0;

    LIST_FOREACH (call, &task->calls, next)
        count++;
    return count;
}

void host_call_start(struct task *task, const struct message *message)
{
    struct host_call *call = xmalloc(sizeof(*call));
    const char *refusal = NULL;

    *call = (struct host_call){
        .task = task,
        .executor_number = json_get_integer(message->header, "call"),
        .name = json_incref(json_object_get(message->header, "name")),
    };
    LIST_INSERT_HEAD(&task->calls, call, next);
    if (!was_offered(task, call->name))
        refusal = "{\"error\":\"this job has no such tool\"}";
    else if (task->last_call == MAX_CALLS || count_open(task) > MAX_OPEN_CALLS)
        refusal = "{\"error\":\"this job has made too many tool calls\"}";
    else if (!append_arguments(&call->text, message_part(message, 0)))
        refusal = "{\"error\":\"the arguments are not JSON, or are nested too deeply\"}";
    if (refusal) {
        answer_job(task, call->executor_number, bytes_of(refusal));
        call_delete(call);
        return;
    }
    call->number = ++task->last_call;
    record(call, buffer_bytes(&call->text));
}

void host_call_answer(struct task *task, const json_t *fields, struct bytes answer)
{
    struct host_call *call;

    LIST_FOREACH (call, &task->calls, next)
        if (call->number == json_get_integer(fields, "call") && call->state == CALL_AT_CLIENT)
            break;
    if (!call || answer.length < strlen("{}"))
        return;
    call->state = CALL_RECORDING_ANSWER;
    buffer_clear(&call->text);
    buffer_append(&call->text, answer.data, answer.length);
    record(call, (struct bytes){answer.data + 1, answer.length - strlen("{}")});
}

void host_calls_repeat(struct task *task)
{
    const struct host_call *call;

    LIST_FOREACH (call, &task->calls, next)
        if (call->state == CALL_AT_CLIENT)
            send_to_client(call);
}
