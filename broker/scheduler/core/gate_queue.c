#include "broker/scheduler/core/gate_queue.h"

#include "broker/scheduler/core/core.h"

static const char *const lane_names[] = {"small", "large", "alone", NULL};

static enum gate_lane choose_lane(const struct job *job)
{
    const struct session *session = job->session_place.session;
    size_t size = job->request->code.length + parts_size(job->source_contents.items, job->sources.count);

    if (job->goes_alone)
        return GATE_LANE_ALONE;
    if (session && job_has_source(job))
        size += gate_context_unsent(&session->context).length;
    return size > GATE_MAX_SMALL_SIZE ? GATE_LANE_LARGE : GATE_LANE_SMALL;
}

static void count(const struct job *job, int change)
{
    struct gate_queue *queue = &job->tenant->core->gate_queue;

    if (job->gate_lane == GATE_LANE_ALONE)
        queue->suspects += change;
    if (job->state == JOB_AT_GATE) {
        queue->at_gate[job->gate_lane] += change;
        job->tenant->at_gate[job->gate_lane] += change;
    }
}

void gate_queue_enter(struct job *job)
{
    struct gate_queue *queue = &job->tenant->core->gate_queue;

    if (job->state == JOB_AT_GATE) {
        table_put(&queue->jobs, TABLE_KEY(job->number), job);
    } else {
        job->gate_lane = choose_lane(job);
        fair_push(queue->turns, &job->turn, job->tenant->name, lane_names[job->gate_lane],
                  job->account->user);
    }
    count(job, 1);
}

void gate_queue_leave(struct job *job)
{
    count(job, -1);
    if (job->state == JOB_AT_GATE)
        table_remove(&job->tenant->core->gate_queue.jobs, TABLE_KEY(job->number));
}

int64_t gate_queue_count_at_gate(const struct gate_queue *queue)
{
    return queue->at_gate[GATE_LANE_SMALL] + queue->at_gate[GATE_LANE_LARGE] +
           queue->at_gate[GATE_LANE_ALONE];
}

bool gate_queue_has_room(const struct tenant *tenant, const char *lane_name)
{
    const struct gate_queue *queue = &tenant->core->gate_queue;
    int lane = names_find(lane_names, bytes_of(lane_name));

    /* The others wait, or the gate might never be empty. */
    if (queue->suspects > 0)
        return lane == GATE_LANE_ALONE && gate_queue_count_at_gate(queue) == 0;
    return tenant->at_gate[lane] == 0 &&
           queue->at_gate[lane] < (lane == GATE_LANE_SMALL ? GATE_MAX_SMALL_JOBS : GATE_MAX_LARGE_JOBS);
}
