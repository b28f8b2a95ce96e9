#include "broker/scheduler/analyzer_client.h"

#include <string.h>

#include "broker/scheduler/dispatch.h"
#include "common/log.h"

static void on_message(void *context, struct message *message)
{
    struct scheduler *scheduler = context;
    int64_t number = json_get_integer(message->header, "job");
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

void analyzer_client_send(struct scheduler *scheduler, struct job *job)
{
    const struct settings *settings = scheduler->core.settings;
    const struct profile *profile = MAP_FIND(settings->profiles, job->profile);
    const char *rule_sets[] = {job->tenant->settings->rules, profile->rules};
    bool both = profile->rules && strcmp(profile->rules, rule_sets[0]) != 0;
    struct session *session = settings->gate ? job->session_place.session : NULL;
    struct gate_context *context = session ? &session->context : &(struct gate_context){0};
    size_t count = ANALYZE_PART_FIRST_FILE + job->sources.count;
    AUTO_FREE struct bytes *parts = xcalloc(count, sizeof(*parts));

    parts[ANALYZE_PART_CODE] = job->request->code;
    parts[ANALYZE_PART_CHANGES] = gate_context_unsent(context);
    for (size_t i = 0; i < job->sources.count; i++)
        parts[ANALYZE_PART_FIRST_FILE + i] = job->source_contents.items[i];
    link_send_in_lane(scheduler->analyzer, job->tenant->name,
                      HEADER(analyze_message, .job = job->number, .tenant = job->tenant->name,
                             .rule_sets = {rule_sets, both ? 2 : 1}, .gate = settings->gate,
                             .files = job->sources, .session = session ? session->number : 0,
                             .old_version = context->sent_version, .version = context->version),
                      parts, count, job->message);
    job->needs_kept_context = context->sent_version > 0;
    gate_context_mark_sent(context);
}

void analyzer_client_forget(struct scheduler *scheduler, const struct session *session)
{
    if (session->context.version > 0)
        link_send_in_lane(scheduler->analyzer, session->tenant->name,
                          HEADER(drop_context_message, session->number), NULL, 0, NULL);
}

json_t *analyzer_client_pass_names(const struct job *job, struct bytes *last_part)
{
    if (!job->analysis || job->analysis->part_count <= VERDICT_PART_NAMES)
        return NULL;

    struct bytes names = job->analysis->parts[VERDICT_PART_NAMES];
    json_t *list = json_array();
    if (job->worker->takes_names_part) {
        *last_part = names;
        return list;
    }
    for (size_t start = 0; start < names.length;) {
        const char *space = memchr(names.data + start, ' ', names.length - start);
        size_t end = space ? (size_t)(space - names.data) : names.length;

        json_array_append_new(list, json_text((struct bytes){names.data + start, end - start}));
        start = end + 1;
    }
    return list;
}
