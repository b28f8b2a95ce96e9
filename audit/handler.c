#include "audit/handler.h"

void log_request_roll_back(struct log_request *request)
{
    body_release(&request->answer_parts);
    request->body.bound = request->runnable.bound = false;
}

void log_request_release(struct log_request *request, struct audit_log *log)
{
    body_release(&request->answer_parts);
    body_writer_release(&request->body, &log->sweep);
    body_writer_release(&request->runnable, &log->sweep);
    buffer_release(&request->seal);
    message_release(&request->message);
}
