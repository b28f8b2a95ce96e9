#include "broker/scheduler/analyzer_client.h"

#include "broker/scheduler/dispatch.h"
#include "common/log.h"

static void on_message(void *context, struct message *message)
{
    struct scheduler *scheduler = context;
    struct job *job = scheduler->at_gate;

    scheduler->at_gate = NULL;
    if (job) {
        dispatch(job, (struct job_event){EVENT_VERDICT, .message = message});
    } else {
        log_warning("the analyzer sent a message that nobody asked for");
        message_delete(message);
    }
}

static void on_close(void *context, const struct error *why)
{
    struct scheduler *scheduler = context;
    struct job *job = scheduler->at_gate;

    link_drop(&scheduler->analyzer, "analyzer", why);
    scheduler->at_gate = NULL;
    if (job)
        dispatch(job, (struct job_event){.kind = EVENT_GATE_LOST});
}

void analyzer_client_attach(struct scheduler *scheduler, int fd)
{
    on_close(scheduler, NULL);
    scheduler->analyzer = link_to_role(scheduler->loop, fd, on_message, on_close, scheduler);
}

void analyzer_client_advance(struct scheduler *scheduler)
{
    for (struct job *job;
         scheduler->analyzer && !scheduler->at_gate && (job = core_next_for_gate(&scheduler->core));)
        dispatch(job, (struct job_event){.kind = EVENT_GATE_FREE});
}
