#include "executor/job/lasting_work.h"

#include <stdlib.h>
#include <sys/param.h>

#include "executor/job/activity.h"
#include "executor/sandbox/capture.h"
#include "executor/workspace/workspace.h"
#include "protocol/runner_messages.h"

enum {
    METER_PERIOD_US = US_PER_SECOND,
    /* Less waits for a later report, so that an idle session sends none. */
    MIN_REPORTED_CPU_US = 10 * US_PER_MS,
    /* Stopping is not instant, and neither is the kernel's work on behalf of what was stopped. */
    SUSPENDED_CPU_ALLOWANCE_US = 250 * US_PER_MS,
    /* The supervisor may share the processor with many busy processes. */
    LAST_OUTPUT_PATIENCE_US = 2 * US_PER_SECOND,
};

struct lasting_work {
    struct lasting_work_plan plan;
    struct timer *meter;
    bool has_started_processes;
    int64_t unreported_cpu_us;
    int64_t suspended_until_us; /* 0 unless it is to be suspended */
    int64_t suspended_cpu_us;
    struct result *last_result;
    struct sandbox *last_view; /* through which the last output comes */
    struct capture last_output[STREAM_COUNT];
};

/* Returns the CPU time that no job has had since the last call. While a job has the main view, that is its.
 */
static int64_t settle(struct lasting_work *work)
{
    struct sandbox *view = work->plan.main_view;
    struct cgroup_usage usage = view->operations->usage(view);
    int64_t cpu_us = MAX(usage.cpu_us - view->settled.cpu_us, 0);

    view->settled = usage;
    work->unreported_cpu_us += cpu_us;
    return cpu_us;
}

/* `result` may be NULL. */
static void report(struct lasting_work *work, const struct result *result, bool last)
{
    const struct bytes parts[] = {capture_bytes(&work->last_output[STREAM_STDOUT]),
                                  capture_bytes(&work->last_output[STREAM_STDERR])};
    AUTO_JSON json_t *written = result ? result_write(result) : NULL;

    link_send_in_lane(
        work->plan.executor->scheduler, work->plan.tenant,
        HEADER(session_report_message, work->plan.session, work->unreported_cpu_us, written, last), parts,
        result ? COUNT_OF(parts) : 0, NULL);
    work->unreported_cpu_us = 0;
}

/* It holds no slot, so all of a tenant's sessions together get little of a processor that jobs want. */
static void lower_weight(struct lasting_work *work)
{
    struct executor *executor = work->plan.executor;
    int64_t sessions = tenant_load_of(&executor->tenant_loads, work->plan.tenant)->sessions;
    int64_t divisor = activity_rivals_per_slot(sessions, executor->settings->slots);

    sandbox_handle_divide_weight(work->plan.main_view->handle, (uint64_t)(divisor * CROWD_DIVISOR));
}

static void resume(struct lasting_work *work)
{
    work->suspended_until_us = work->suspended_cpu_us = 0;
    workspace_suspend(work->plan.main_view, false);
}

static void on_meter(void *context)
{
    struct lasting_work *work = context;
    int64_t cpu_us = workspace_main_view_is_idle(work->plan.main_view) ? settle(work) : 0;

    if (work->suspended_until_us && clock_monotonic_us() >= work->suspended_until_us)
        resume(work);
    if (cpu_us >= MIN_REPORTED_CPU_US)
        lower_weight(work);
    if (work->unreported_cpu_us >= MIN_REPORTED_CPU_US)
        report(work, NULL, false);
    if (workspace_is_suspended(work->plan.main_view))
        work->suspended_cpu_us += cpu_us;
    if (work->suspended_cpu_us > SUSPENDED_CPU_ALLOWANCE_US)
        work->plan.on_end(work->plan.context, "its processes kept running past the quota of CPU time");
}

struct lasting_work *lasting_work_new(const struct lasting_work_plan *plan)
{
    struct lasting_work *work = xmalloc(sizeof(*work));

    *work = (struct lasting_work){
        .plan = *plan,
        .meter = timer_new(plan->executor->loop, on_meter, work),
        .last_result = result_new(),
        .last_output = {{.kept.cap = plan->limits.output_bytes}, {.kept.cap = plan->limits.output_bytes}},
    };
    timer_repeat(work->meter, METER_PERIOD_US);
    return work;
}

static void report_end(struct lasting_work *work)
{
    struct sandbox *view = work->plan.main_view;
    const struct capture *output = work->last_output;
    struct result *result = work->last_result;
    bool has_news = result->status != STATUS_OK || workspace_has_record(view) ||
                    output[STREAM_STDOUT].total + output[STREAM_STDERR].total > 0;

    settle(work);
    work->unreported_cpu_us += workspace_take_record(view, result, true);
    result->denials = view->denials;
    result->sandbox = (struct isolation){backend_names[view->backend],
                                         .missing = {view->missing.names, view->missing.count}};
    result->truncated.stdout = capture_size_if_cut(&output[STREAM_STDOUT]);
    result->truncated.stderr = capture_size_if_cut(&output[STREAM_STDERR]);
    report(work, has_news ? result : NULL, true);
}

void lasting_work_delete(struct lasting_work *work)
{
    if (!work)
        return;
    report_end(work);
    if (work->last_view)
        work->last_view->operations->destroy(work->last_view);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        buffer_release(&work->last_output[i].kept);
    result_delete(work->last_result);
    timer_free(work->meter);
    free(work);
}

struct sandbox *lasting_work_begin_job(struct lasting_work *work, enum operation op)
{
    struct sandbox *main_view = work->plan.main_view;

    resume(work);
    work->has_started_processes |= op == OP_START;
    if (operation_is_process_control(op))
        return workspace_take_view(main_view, VIEW_IDLE);
    if (workspace_main_view_is_idle(main_view))
        settle(work);
    sandbox_handle_divide_weight(main_view->handle, 1);
    return workspace_take_view(main_view, op == OP_RUN ? VIEW_BLOCK : VIEW_OPERATION);
}

void lasting_work_end_job(struct lasting_work *work)
{
    workspace_return_main_view(work->plan.main_view);
}

void lasting_work_suspend(struct lasting_work *work, double seconds)
{
    if (!workspace_is_idle(work->plan.main_view) || work->last_view)
        return;
    /* What it used before this is not held against it. */
    if (!workspace_is_suspended(work->plan.main_view))
        settle(work);
    work->suspended_until_us = clock_monotonic_us() + seconds_to_us(seconds);
    workspace_suspend(work->plan.main_view, true);
}

void lasting_work_note_violation(struct lasting_work *work, const char *what)
{
    result_fail(work->last_result, STATUS_KILLED, NULL, "The session was ended: its code %s.", what);
}

static void on_last_output(void *context, enum stream stream, struct bytes bytes)
{
    capture_add(&((struct lasting_work *)context)->last_output[stream], bytes);
}

static void stop_asking(void *context)
{
    struct lasting_work *work = context;

    work->plan.on_end(work->plan.context, "it was closed");
}

static void on_last_message(void *context, struct message *message)
{
    (void)message;
    stop_asking(context);
}

bool lasting_work_ask_for_output(struct lasting_work *work)
{
    static const struct sandbox_listener listener = {on_last_message, .on_output = on_last_output};

    if (!work->has_started_processes || work->last_view)
        return false;
    resume(work);
    sandbox_handle_divide_weight(work->plan.main_view->handle, 1);
    work->last_view = workspace_take_view(work->plan.main_view, VIEW_IDLE);
    work->last_view->listener = &listener;
    work->last_view->context = work;
    work->last_view->operations->send(work->last_view, message_bare_header("last_output"), NULL, 0, NULL);
    timer_free(work->meter);
    work->meter = timer_new(work->plan.executor->loop, stop_asking, work);
    timer_start(work->meter, LAST_OUTPUT_PATIENCE_US);
    return true;
}
