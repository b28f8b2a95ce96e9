#include "broker/scheduler/analyzer_client.h"

#include "broker/scheduler/dispatch.h"
#include "common/log.h"
#include "protocol/executor_messages.h"

static void on_message(void *context, struct message *message)
{
    struct scheduler *scheduler = context;
    int64_t number = message_job(message);
    struct job *job = table_get(&scheduler->core.gate_queue.jobs, TABLE_KEY(number));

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
    struct gate_queue *queue = &scheduler->core.gate_queue;
    bool shared_gate = gate_queue_count_at_gate(queue) > 1;

    link_drop(&scheduler->analyzer, "analyzer", why);
    for (struct job *job; (job = table_any(&queue->jobs));)
        dispatch(job, (struct job_event){EVENT_GATE_LOST, .shared_gate = shared_gate});
}

void analyzer_client_attach(struct scheduler *scheduler, int fd)
{
    on_close(scheduler, NULL);
    scheduler->analyzer = link_to_role(scheduler->loop, fd, on_message, on_close, scheduler);
}

void analyzer_client_advance(struct scheduler *scheduler)
{
    for (struct job *job; scheduler->analyzer && (job = core_next_for_gate(&scheduler->core));)
        dispatch(job, (struct job_event){.kind = EVENT_GATE_FREE});
}
