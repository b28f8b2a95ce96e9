#include "broker/scheduler/tool_call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "broker/scheduler/pending_reply.h"
#include "common/background.h"
#include "common/json_scan.h"
#include "common/text.h"

enum {
    MAX_OPEN_CALLS = 64,
    MAX_NOTE_SIZE = 64 * KIB
};

enum call_state {
    CALL_RECORDING,
    CALL_AT_CLIENT,
    CALL_RECORDING_ANSWER
};

struct tool_call {
    LIST_ENTRY(tool_call) next;
    struct job *job;
    enum call_state state;
    int64_t number;          /* as the client and the log know it */
    int64_t executor_number; /* the job may have chosen it */
    const char *name;        /* in the job's request */
    struct message *message; /* the call, then the answer */
    struct bytes content;    /* in that: the arguments, then the whole answer */
    struct buffer text;      /* the members of the call; empty if they are malformed */
    struct background *background;
    struct buffer note;
    struct bytes note_part;
    struct audit_request *audit_request;
};

static void call_delete(struct tool_call *call)
{
    background_free(call->background);
    audit_client_forget(&scheduler_of(call->job->tenant)->audit, &call->audit_request);
    message_delete(call->message);
    LIST_REMOVE(call, next);
    buffer_release(&call->text);
    buffer_release(&call->note);
    free(call);
}

void tool_calls_drop(struct job *job)
{
    while (!LIST_EMPTY(&job->calls))
        call_delete(LIST_FIRST(&job->calls));
}

static void answer_job(const struct tool_call *call, struct bytes answer)
{
    const struct job *job = call->job;

    scheduler_send_to_worker(job->tenant, job->worker,
                             HEADER(tool_result_message, job->number, call->executor_number), &answer, 1,
                             call->message);
}

static void append_heading(struct buffer *out, const struct tool_call *call)
{
    /* A tool's name is an ASCII identifier, so it needs no escaping. */
    buffer_printf(out, "\"call\":%" PRId64 ",\"name\":\"%s\",", call->number, call->name);
}

/* Only the latest to send the request gets it, so that two connections do not both run the tool. */
static void send_to_client(const struct tool_call *call)
{
    AUTO_BUFFER struct buffer event = {0};
    AUTO_JSON json_t *id = json_text(bytes_of(call->job->request->id));
    struct pending_reply *reply = TAILQ_LAST(&call->job->replies, reply_list);

    while (reply && reply->arrival.request.op != OP_RUN)
        reply = TAILQ_PREV(reply, reply_list, in_list);
    if (!reply)
        return;
    buffer_append_string(&event, "{\"type\":\"tool_call\",\"id\":");
    json_append(&event, id);
    buffer_append_string(&event, ",");
    append_heading(&event, call);
    buffer_append(&event, call->text.data, call->text.length);
    buffer_append_string(&event, "}");
    throttle_on_work(call->job->tenant, (struct bulk_work){.moved_bytes = event.length},
                     clock_monotonic_us());
    pending_reply_send_event(reply, buffer_bytes(&event), false);
}

static void on_noted(void *context, const struct audit_answer *answer, struct message *message)
{
    struct tool_call *call = context;

    (void)message;
    tenant_charge(call->job->tenant, call->job->account, (struct charge){.audit_bytes = answer->stored},
                  clock_monotonic_us());
    if (!answer->ok) {
        answer_job(call, bytes_of("{\"error\":\"the audit log cannot record tool calls just now\"}"));
        call_delete(call);
    } else if (call->state == CALL_RECORDING) {
        call->state = CALL_AT_CLIENT;
        send_to_client(call);
    } else {
        answer_job(call, call->content);
        call_delete(call);
    }
}

static const char *find_tool(const struct job *job, struct bytes name)
{
    FOR_EACH (tool, job->request->tools)
        if (bytes_equal(name, bytes_of(*tool)))
            return *tool;
    return NULL;
}

/* Takes just these members, so that the job cannot add an `id` or a `name` of its own to the message. */
static bool append_arguments(struct buffer *out, struct bytes text)
{
    struct json_members members;

    if (text_valid_length(text) < text.length || json_scan_object(text, &members, IGNORE_ERROR) < 0)
        return false;

    struct bytes args = json_members_get(&members, "args");
    struct bytes kwargs = json_members_get(&members, "kwargs");
    struct bytes types = json_members_get(&members, "types");
    buffer_append_string(out, "\"args\":");
    buffer_append(out, args.data, args.length);
    buffer_append_string(out, ",\"kwargs\":");
    buffer_append(out, kwargs.data, kwargs.length);
    if (types.length > 0) {
        buffer_append_string(out, ",\"types\":");
        buffer_append(out, types.data, types.length);
    }
    return args.data[0] == '[' && kwargs.data[0] == '{';
}

/* It may run in the background. */
static void write_note(void *context)
{
    struct tool_call *call = context;
    struct buffer *note = &call->note;
    bool is_answer = call->state == CALL_RECORDING_ANSWER;

    buffer_clear(note);
    if (!is_answer && !append_arguments(&call->text, call->content))
        return;

    /* The inside of a JSON object. */
    struct bytes members = is_answer
                               ? (struct bytes){call->content.data + 1, call->content.length - strlen("{}")}
                               : buffer_bytes(&call->text);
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
}

static void refuse(struct tool_call *call, const char *why)
{
    AUTO_FREE char *answer = xasprintf("{\"error\":\"%s\"}", why);

    answer_job(call, bytes_of(answer));
    call_delete(call);
}

static void send_note(void *context)
{
    struct tool_call *call = context;
    const struct job *job = call->job;
    bool is_answer = call->state == CALL_RECORDING_ANSWER;
    int64_t number = 2 * call->number - !is_answer;

    background_free(call->background);
    call->background = NULL;
    if (call->note.length == 0) {
        refuse(call, "the arguments are not JSON, or are nested too deeply");
        return;
    }
    call->note_part = buffer_bytes(&call->note);
    audit_client_ask(
        &scheduler_of(job->tenant)->audit, &call->audit_request,
        (struct audit_request){HEADER(note_message, job->ticket, number,
                                      is_answer ? "tool_result" : "tool_call", job->tenant->name),
                               job->tenant->name, job->ticket, number, .parts = &call->note_part,
                               .part_count = 1, .on_answer = on_noted, .context = call});
}

/* `content` lies in `message`. */
static void record(struct tool_call *call, struct message *message, struct bytes content)
{
    message_delete(call->message);
    call->message = message_lend(message);
    call->content = content;
    scheduler_do(call->job->tenant, &call->background, content.length, write_note, send_note, call);
}

static size_t count_open(const struct job *job)
{
    const struct tool_call *call;
    size_t count = 0;

    LIST_FOREACH (call, &job->calls, next)
        count++;
    return count;
}

void tool_call_start(struct job *job, const struct tool_call_message *asked, struct message *message)
{
    struct tool_call *call = xmalloc(sizeof(*call));
    int64_t now_us = clock_monotonic_us();
    AUTO_RESULT struct result *overrun =
        tenant_check_budgets(job->tenant, job->account, BUDGET_AUDIT, now_us);

    *call =
        (struct tool_call){.job = job, .executor_number = asked->call, .name = find_tool(job, asked->name)};
    LIST_INSERT_HEAD(&job->calls, call, next);
    throttle_on_work(job->tenant, (struct bulk_work){.moved_bytes = message->body_size}, now_us);
    if (!call->name) {
        refuse(call, "this job has no such tool");
    } else if (job->last_call == MAX_TOOL_CALLS || count_open(job) > MAX_OPEN_CALLS) {
        refuse(call, "this job has made too many tool calls");
    } else if (overrun) {
        refuse(call, "the audit_mib quota is used up, so the call cannot be recorded");
    } else {
        call->number = ++job->last_call;
        record(call, message, message_part(message, 0));
    }
}

void tool_call_answer(struct job *job, int64_t number, struct message *message)
{
    struct bytes answer = message_part(message, PART_CODE);
    struct tool_call *call;

    LIST_FOREACH (call, &job->calls, next)
        if (call->number == number && call->state == CALL_AT_CLIENT)
            break;
    if (!call || answer.length < strlen("{}"))
        return;
    call->state = CALL_RECORDING_ANSWER;
    buffer_release(&call->text);
    record(call, message, answer);
}

void tool_calls_repeat(struct job *job)
{
    const struct tool_call *call;

    LIST_FOREACH (call, &job->calls, next)
        if (call->state == CALL_AT_CLIENT)
            send_to_client(call);
}
