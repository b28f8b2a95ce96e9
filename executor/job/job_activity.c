#include "executor/job/job_activity.h"

#include <sys/param.h>

enum {
    /* Once a job at work is this old, none has low priority, or a busy host could make it miss its timeout.
     */
    LOW_PRIORITY_US = 100 * US_PER_MS,
};

/*
 * The scheduler marks a backlog's jobs `step_back` while another tenant is quiet. Then the roles, which that
 * tenant's next job must pass, get the processor first. And since a backlog never leaves the executor idle,
 * the time in which only its jobs run serves as idle time, in which the other tenants' pools get ready.
 * Jobs that only wait count for none of this.
 */
static void update_cpu_priority(struct executor *executor)
{
    bool busy = executor->single_use;
    bool has_backlog = false;
    int64_t oldest_us = INT64_MAX;
    const struct running_job *job;

    TAILQ_FOREACH (job, &executor->jobs, siblings) {
        if (job->activity.waiting)
            continue;
        oldest_us = MIN(oldest_us, job->arrival_us);
        busy |= !job->order->step_back;
        has_backlog |= job->order->step_back;
    }
    pool_manager_set_busy(executor->pools, busy);
    /* Between two of a backlog's jobs it stays as it is: its next sandboxes are being built. */
    if (has_backlog)
        pool_manager_lower_priority(executor->pools, oldest_us + LOW_PRIORITY_US);
}

/*
 * A tenant's jobs that outnumber the slots together weigh an eighth of `slots` jobs: each one that wakes can
 * take the processor from another tenant's. All that wait may wake at once, long before a sample shows it, so
 * each of those is weighed as if they had.
 */
static void update_weight(struct running_job *job, bool has_just_woken)
{
    const struct tenant_load *load = job->load;
    int64_t rivals = job->activity.waiting || has_just_woken ? load->jobs : load->jobs - load->waiting;
    int64_t divisor = activity_rivals_per_slot(rivals, job->executor->settings->slots);

    if (divisor > 1)
        divisor *= CROWD_DIVISOR;
    sandbox_handle_divide_weight(job->sandbox->handle, (uint64_t)divisor);
}

static bool is_asleep(void *context)
{
    struct running_job *job = context;
    int64_t start_us = clock_monotonic_us();

    if (check_budget_is_spent(&job->load->checks, start_us))
        return false;
    bool asleep = sandbox_handle_is_asleep(job->sandbox->handle);
    check_budget_charge(&job->load->checks, start_us, clock_monotonic_us());
    return asleep;
}

static void report_change(struct running_job *job)
{
    job->load->waiting += job->activity.waiting ? 1 : -1;
    job_tell_scheduler(job, HEADER(activity_message, job->order->job, job->activity.waiting), NULL, 0, NULL);
    update_cpu_priority(job->executor);
}

static void on_sampling(void *context)
{
    struct running_job *job = context;
    struct activity *activity = &job->activity;
    bool was_waiting = activity->waiting;

    if (!job->sandbox->handle) /* another job has ended its workspace */
        return;

    int64_t cpu_us = sandbox_handle_cpu_us(job->sandbox->handle);
    if (cpu_us >= 0)
        activity_sample(activity, clock_monotonic_us(), cpu_us, is_asleep, job);
    else
        activity_assume(activity, clock_monotonic_us(), job->awaited_call != 0);
    timer_start(job->sampling, activity_period_us(activity));
    if (activity->waiting != was_waiting)
        report_change(job);
    update_weight(job, was_waiting);
}

void job_activity_watch(struct running_job *job)
{
    bool was_waiting = job->activity.waiting;

    job->activity = activity_start(job->start_us, job->sandbox->settled.cpu_us);
    /* With a slot, a `wait` for a busy process could keep out the `signal` that would end it. */
    job->activity.waiting = job_only_controls_processes(job) || job->has_waiting_view;
    if (job->activity.waiting != was_waiting)
        report_change(job);
    if (job->activity.waiting)
        return;
    job->sampling = timer_new(job->executor->loop, on_sampling, job);
    timer_start(job->sampling, activity_period_us(&job->activity));
}

void job_activity_unwatch(struct running_job *job)
{
    timer_free(job->sampling);
    job->sampling = NULL;
    if (job->sandbox && job->sandbox->handle)
        sandbox_handle_divide_weight(job->sandbox->handle, 1);
}

void job_activity_enter(struct running_job *job)
{
    struct executor *executor = job->executor;

    job->load = tenant_load_of(&executor->tenant_loads, job->order->tenant);
    job->load->jobs++;
    TAILQ_INSERT_TAIL(&executor->jobs, job, siblings);
    update_cpu_priority(executor);
}

void job_activity_leave(struct running_job *job)
{
    struct executor *executor = job->executor;

    job->load->waiting -= job->activity.waiting;
    job->load->jobs--;
    TAILQ_REMOVE(&executor->jobs, job, siblings);
    update_cpu_priority(executor);
}
