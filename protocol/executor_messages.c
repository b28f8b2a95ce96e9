#include "protocol/executor_messages.h"

const char *const stream_names[] = {"stdout", "stderr", NULL};

static MESSAGE_TYPE(job_message, "job", FIELD(job_message, job),
                    FIELD(job_message, op, .names = operation_names, .absent = REQUIRED),
                    FIELD(job_message, tenant), FIELD(job_message, profile), FIELD(job_message, session),
                    FIELD_STRUCT(job_message, limits, limits_fields, .absent = REQUIRED),
                    FIELD(job_message, imports, .absent = AS_NULL), FIELD(job_message, names),
                    FIELD(job_message, step_back, .absent = LEFT_OUT),
                    FIELD(job_message, workspace, .absent = LEFT_OUT),
                    FIELD(job_message, result_apart, .absent = LEFT_OUT));
MESSAGE_TYPE(cancel_message, "cancel", FIELD(cancel_message, job));
MESSAGE_TYPE(close_message, "close", FIELD(close_message, session));
MESSAGE_TYPE(tool_result_message, "tool_result", FIELD(tool_result_message, job),
             FIELD(tool_result_message, call));
MESSAGE_TYPE(slots_message, "slots", FIELD(slots_message, count), FIELD(slots_message, max_running),
             FIELD(slots_message, profiles), FIELD(slots_message, name), FIELD(slots_message, leaving),
             FIELD(slots_message, overdue), FIELD(slots_message, operations), FIELD(slots_message, revision));
MESSAGE_TYPE(suspend_message, "suspend", FIELD(suspend_message, session), FIELD(suspend_message, seconds));
MESSAGE_TYPE(session_report_message, "session_report", FIELD(session_report_message, session),
             FIELD(session_report_message, cpu_us), FIELD(session_report_message, result, .absent = LEFT_OUT),
             FIELD(session_report_message, last));
MESSAGE_TYPE(activity_message, "activity", FIELD(activity_message, job), FIELD(activity_message, waiting));
MESSAGE_TYPE(memory_message, "memory", FIELD(memory_message, total_mib),
             FIELD(memory_message, available_mib));
MESSAGE_TYPE(output_message, "output", FIELD(output_message, job),
             FIELD(output_message, stream, .names = stream_names));
MESSAGE_TYPE(output_event, "output", FIELD(output_event, id),
             FIELD(output_event, stream, .names = stream_names), FIELD(output_event, text));
MESSAGE_TYPE(tool_call_message, "tool_call", FIELD(tool_call_message, job), FIELD(tool_call_message, call),
             FIELD(tool_call_message, name));
MESSAGE_TYPE(result_message, "result", FIELD(result_message, job), FIELD(result_message, result),
             FIELD(result_message, session_ended), FIELD(result_message, apart, .absent = LEFT_OUT));
MESSAGE_TYPE(session_ended_message, "session_ended", FIELD(session_ended_message, session),
             FIELD(session_ended_message, reason));

json_t *job_message_write(const struct job_message *job)
{
    json_t *header = request_pass_on(&job->request, TO_EXECUTOR, message_header(&job_message, job));

    /* A command such as `git clone` changes more files than anybody wants back. */
    if (job->op == OP_RUN && !job->request.collect)
        json_object_set_new(header, "collect",
                            json_boolean(job->session == 0 || job->request.language == LANGUAGE_PYTHON));
    return header;
}

const struct job_message *job_message_read(struct message *message)
{
    struct job_message *job = message_parse(message, &job_message);
    struct error err;

    return job && request_read(message->header, TO_EXECUTOR, &job->request, &message->memory, &err) == 0
               ? job
               : NULL;
}

struct result *result_message_read(struct message *message)
{
    const struct result_message *header = MESSAGE_AS(message, result_message);

    if (!header || (header->apart && message->part_count == 0))
        return NULL;
    if (!header->apart)
        return result_read(header->result, IGNORE_ERROR);

    json_t *object = json_parse(message->parts[--message->part_count], IGNORE_ERROR);
    json_object_del(message->header, "apart");
    return json_object_set_new(message->header, "result", object) == 0 ? result_read(object, IGNORE_ERROR)
                                                                       : NULL;
}

int64_t message_job(const struct message *message)
{
    return json_get_integer(message->header, "job");
}

json_t *header_for_worker(json_t *header, int64_t worker)
{
    json_object_set_new(header, "worker", json_integer(worker));
    return header;
}

int64_t message_worker(const struct message *message)
{
    return json_get_integer(message->header, "worker");
}
