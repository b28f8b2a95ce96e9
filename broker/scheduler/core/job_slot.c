#include "broker/scheduler/core/job_slot.h"

#include "broker/scheduler/core/core.h"

struct worker *job_choose_worker(const struct job *job)
{
    const struct session *session = job->session_place.session;
    struct demand demand = core_describe_demand(job->tenant, job->profile);

    demand.for_session = session;
    demand.needs_current = workers_must_be_current(job->request);
    return session && session->worker ? session->worker
                                      : workers_choose(&job->tenant->core->workers, &demand);
}

void job_hold_size(struct job *job, size_t size)
{
    job->held_size += (int64_t)size;
    job->tenant->held_size += (int64_t)size;
}

void job_set_working(struct job *job, bool works)
{
    int64_t change = works - job->works;

    job->works = works;
    job->worker->busy += change;
    job->worker->reserved_mib += change * job->reserved_mib;
    job->tenant->working += change;
}

static char *choose_lane(const struct job *job)
{
    const struct session *session = job->session_place.session;

    if (session && session->worker)
        return workers_lane_of_worker(session->worker,
                                      session_order_shares_slot(&session->order, &job->session_place));
    return workers_lane_of_profile(job->profile, workers_must_be_current(job->request));
}

void job_queue_for_slot(struct job *job)
{
    AUTO_FREE char *lane = choose_lane(job);

    fair_push(job->tenant->core->slot_queue, &job->turn, job->tenant->name, lane, job->account->user);
}

/* Or it would wait for the slot that its session has just got, whose block may be waiting for it. */
static void requeue_concurrent_job(const struct session *session)
{
    const struct session_place *first = TAILQ_FIRST(&session->order.tracks[TRACK_CONCURRENT]);
    struct job *job = first ? first->owner : NULL;

    if (!job || job->state != JOB_QUEUED)
        return;
    fair_release(job->tenant->core->slot_queue, &job->turn, 0);
    job_queue_for_slot(job);
}

void job_take_slot(struct job *job)
{
    struct session *session = job->session_place.session;

    job->worker = job_choose_worker(job);
    job->reserved_mib = worker_reservation_mib(job->worker, job->limits.memory_mib);
    job->worker->running++;
    job_set_working(job, true);
    job_hold_size(job, job->message->body_size);
    table_put(&job->worker->jobs, TABLE_KEY(job->number), job);
    if (!session)
        return;
    job->worker->sessions += !session->worker;
    session->worker = job->worker;
    /* Only now, since a block that never runs binds nothing. */
    if (job->analysis && job->session_place.uses_gate_context)
        gate_context_add(&session->context, message_part(job->analysis, VERDICT_PART_CHANGE),
                         job->verdict.replaces_context);
    session_order_note_start(&session->order, &job->session_place, job->request->op);
    if (job->session_place.track >= TRACK_OPERATIONS)
        requeue_concurrent_job(session);
}

void job_leave_slot(struct job *job)
{
    table_remove(&job->worker->jobs, TABLE_KEY(job->number));
    job_set_working(job, false);
    job->worker->running--;
    job->worker = NULL;
}
