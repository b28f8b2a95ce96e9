#include "executor/job/running_job.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/log.h"
#include "executor/egress/egress.h"
#include "executor/egress/journal.h"
#include "executor/job/activity.h"
#include "executor/job/session_sandbox.h"
#include "executor/job/termination.h"
#include "executor/sandbox/capture.h"
#include "executor/sandbox/tool_calls.h"

enum {
    WATCH_PERIOD_US = 100 * US_PER_MS,
    /* Bounds the number of chunks, however small the job's writes are. */
    STREAM_PERIOD_US = 10 * US_PER_MS,
    /* After an interrupt: to flush its output, or for a session to unwind and keep its state. */
    GRACE_US = 100 * US_PER_MS,
    SESSION_GRACE_US = 2 * US_PER_SECOND,
    ATTEMPTS_AT_A_SANDBOX = 2,
    /* Once a job at work is this old, none has low priority, or a busy host could make it miss its timeout.
     */
    LOW_PRIORITY_US = 100 * US_PER_MS,
};

struct running_job {
    TAILQ_ENTRY(running_job) siblings;
    struct executor *executor;
    struct message *message;
    const struct job_message *order; /* parsed from it */
    int64_t arrival_us;
    struct job_limits limits;
    struct result *result;
    struct pool_request sandbox_request;
    int attempts;
    struct package_request package_request;
    struct package_tree *package_tree;

    struct sandbox *sandbox;
    struct session_sandbox *session;
    struct egress *egress;
    int64_t start_us;
    bool may_reject; /* until the runner says that the code has started */
    enum intervention intervention;
    struct timer *deadline;
    struct timer *watch;
    struct timer *sampling;
    struct activity activity;
    int64_t awaited_call;       /* the tool call that has no answer yet, or 0 */
    struct timer *stream_timer; /* NULL unless output is streamed */
    struct capture outputs[STREAM_COUNT];
    struct tool_calls tool_calls;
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

static void release(struct running_job *job, bool keep_session)
{
    struct executor *executor = job->executor;

    pool_withdraw(&job->sandbox_request);
    packages_withdraw(&job->package_request);
    egress_close(job->egress, NULL);
    if (job->session && keep_session)
        session_sandbox_pause(job->session);
    else if (job->session)
        session_sandbox_delete(job->session);
    else if (job->sandbox)
        job->sandbox->operations->destroy(job->sandbox);
    TAILQ_REMOVE(&executor->jobs, job, siblings);
    timer_free(job->deadline);
    timer_free(job->watch);
    timer_free(job->sampling);
    timer_free(job->stream_timer);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        buffer_release(&job->outputs[i].kept);
    package_tree_release(job->package_tree);
    result_delete(job->result);
    message_delete(job->message);
    update_cpu_priority(executor);
    free(job);
    executor->single_use = false;
}

void running_job_abandon(struct running_job *job)
{
    release(job, false);
}

static void tell_scheduler(const struct running_job *job, json_t *header, const struct bytes *parts,
                           size_t part_count, struct message *owner)
{
    link_send_in_lane(job->executor->scheduler, job->order->tenant, header, parts, part_count, owner);
}

/* The sandbox is torn down after the result has left. */
static void send_result(struct running_job *job, const struct result *result, struct message *done,
                        bool keep_session)
{
    size_t file_count = done ? done->part_count : 0;
    AUTO_FREE struct bytes *parts = xcalloc(STREAM_COUNT + file_count, sizeof(*parts));
    AUTO_JSON json_t *written = result_write(result);
    bool session_ended = job->order->session != 0 && !keep_session;

    for (size_t i = 0; i < STREAM_COUNT; i++)
        parts[i] = capture_bytes(&job->outputs[i]);
    for (size_t i = 0; i < file_count; i++)
        parts[STREAM_COUNT + i] = done->parts[i];
    tell_scheduler(job, HEADER(result_message, job->order->job, written, session_ended), parts,
                   STREAM_COUNT + file_count, done);
    if (done && !job->session) {
        pool_manager_discard(job->executor->pools, job->sandbox);
        job->sandbox = NULL;
    }
    release(job, keep_session);
}

static void refuse(struct running_job *job, enum status status, const char *why)
{
    AUTO_RESULT struct result *result = result_new();

    result_fail(result, status, NULL, "%s", why);
    send_result(job, result, NULL, false);
}

static bool stream_output(struct running_job *job, bool last)
{
    bool sent = false;

    for (size_t i = 0; job->stream_timer && i < STREAM_COUNT; i++) {
        struct bytes chunk = capture_take_unstreamed(&job->outputs[i], last);

        if (chunk.length > 0)
            tell_scheduler(job, HEADER(output_message, job->order->job, (enum stream)i), &chunk, 1, NULL);
        sent |= chunk.length > 0;
    }
    return sent;
}

static void on_stream_timer(void *context)
{
    struct running_job *job = context;

    if (stream_output(job, false))
        timer_start(job->stream_timer, STREAM_PERIOD_US);
}

static struct cgroup_usage since(struct cgroup_usage now, struct cgroup_usage before)
{
    now.cpu_us = MAX(now.cpu_us - before.cpu_us, 0);
    now.memory_kills -= before.memory_kills;
    now.refused_forks -= before.refused_forks;
    return now;
}

/* The true size of a stream that was cut; else 0. */
static int64_t size_if_cut(const struct capture *output)
{
    return capture_is_cut(output) ? (int64_t)output->total : 0;
}

static void describe_run(const struct running_job *job, const struct termination *end, struct result *result)
{
    struct sandbox *sandbox = job->sandbox;
    struct cgroup_usage usage = end->usage;

    if (end->reply && sandbox->settled.cpu_us == 0)
        usage.cpu_us = end->reply->cpu_us;
    if (end->reply && usage.peak_memory_bytes == 0)
        usage.peak_memory_bytes = end->reply->peak_memory_bytes;
    result->usage.wall_ms = (double)(clock_monotonic_us() - job->start_us) / US_PER_MS;
    result->usage.cpu_ms = (double)usage.cpu_us / US_PER_MS;
    result->usage.peak_memory_kib = usage.peak_memory_bytes / (int64_t)KIB;
    result->sandbox.backend = backend_names[sandbox->backend];
    result->sandbox.missing = (struct texts){sandbox->missing.names, sandbox->missing.count};
    result->denials = sandbox->denials;
    result->truncated.stdout = size_if_cut(&job->outputs[STREAM_STDOUT]);
    result->truncated.stderr = size_if_cut(&job->outputs[STREAM_STDERR]);
}

/* `done` is NULL unless the reply came from it. */
static void finish(struct running_job *job, struct termination end, struct message *done, bool keep_session)
{
    struct sandbox *sandbox = job->sandbox;

    /*
     * Sandboxes die with the launcher. This process then ends too, and the job as `lost`. A result would
     * blame the job, and free its slot for a queued one to be lost as well.
     */
    if (!done && !launcher_is_alive(&job->executor->launcher))
        return;

    int64_t proxy_cpu_us = egress_close(job->egress, job->result);
    job->egress = NULL;
    sandbox->operations->drain(sandbox);
    stream_output(job, true);
    struct cgroup_usage total = sandbox->operations->usage(sandbox);
    end.usage = since(total, sandbox->settled);
    end.usage.cpu_us += proxy_cpu_us;
    end.may_reject = job->may_reject;
    /* Of two reasons to step in, the graver is the one that an auditor must see. */
    if (end.intervention != INTERVENTION_VIOLATION && job->intervention != INTERVENTION_NONE)
        end.intervention = job->intervention;
    sandbox->settled = total;
    termination_apply(&end, &job->limits, job->result);
    describe_run(job, &end, job->result);
    send_result(job, job->result, done, keep_session && job->session);
}

static void kill_now(struct running_job *job, enum intervention intervention, const char *detail)
{
    finish(job, (struct termination){.intervention = intervention, .detail = detail}, NULL, false);
}

static void interrupt(struct running_job *job, enum intervention intervention)
{
    if (job->intervention != INTERVENTION_NONE)
        return;
    job->intervention = intervention;
    if (job->session)
        job->session->interrupt_count++;
    job->sandbox->operations->interrupt(job->sandbox);
    timer_start(job->deadline, job->session ? SESSION_GRACE_US : GRACE_US);
}

static void on_deadline(void *context)
{
    struct running_job *job = context;

    if (job->intervention == INTERVENTION_NONE)
        interrupt(job, INTERVENTION_TIMEOUT);
    else
        kill_now(job, job->intervention, NULL);
}

static void on_watch(void *context)
{
    struct running_job *job = context;
    struct cgroup_usage usage = since(job->sandbox->operations->usage(job->sandbox), job->sandbox->settled);

    /* The kernel may have picked a worker, for which the main process would wait for ever. */
    if (usage.memory_kills > 0)
        interrupt(job, INTERVENTION_MEMORY);
    else if (job->limits.cpu_us > 0 && usage.cpu_us > job->limits.cpu_us)
        interrupt(job, INTERVENTION_CPU);
}

static bool is_asleep(void *context)
{
    return sandbox_handle_is_asleep(context);
}

static void on_sampling(void *context)
{
    struct running_job *job = context;
    struct activity *activity = &job->activity;
    bool was_waiting = activity->waiting;
    int64_t cpu_us = sandbox_handle_cpu_us(job->sandbox->handle);

    if (cpu_us >= 0)
        activity_sample(activity, clock_monotonic_us(), cpu_us, is_asleep, job->sandbox->handle);
    else
        activity_assume(activity, clock_monotonic_us(), job->awaited_call != 0);
    timer_start(job->sampling, activity_period_us(activity));
    if (activity->waiting == was_waiting)
        return;
    tell_scheduler(job, HEADER(activity_message, job->order->job, activity->waiting), NULL, 0, NULL);
    update_cpu_priority(job->executor);
}

static void take_reply(struct running_job *job, struct message *done)
{
    struct error err;
    const struct runner_reply *reply =
        runner_reply_read(done, &job->limits, job->result, &job->sandbox->denials, &err);

    if (reply)
        finish(job, (struct termination){.reply = reply}, done,
               job->order->op != OP_OPEN ||
                   (reply->exit_code == 0 && job->intervention == INTERVENTION_NONE));
    else
        kill_now(job, INTERVENTION_VIOLATION, FORGERY);
}

static void pass_tool_call_on(struct running_job *job, const struct runner_tool_call *call,
                              struct message *message)
{
    struct bytes arguments = message_part(message, 0);

    job->awaited_call = call->call;
    job->sandbox->operations->drain(job->sandbox);
    stream_output(job, false);
    tell_scheduler(job, HEADER(tool_call_message, job->order->job, call->call, call->name), &arguments, 1,
                   message);
}

static void on_message(void *context, struct message *message)
{
    struct running_job *job = context;
    const struct runner_tool_call *call = tool_calls_admit(&job->tool_calls, message);

    if (message_is(message, "started") && job->may_reject)
        job->may_reject = false;
    else if (message_is(message, "done"))
        take_reply(job, message);
    else if (call)
        pass_tool_call_on(job, call, message);
    else
        kill_now(job, INTERVENTION_VIOLATION, FORGERY);
}

static void on_output(void *context, enum stream stream, struct bytes bytes)
{
    struct running_job *job = context;

    capture_add(&job->outputs[stream], bytes);
    if (job->stream_timer && !timer_is_running(job->stream_timer))
        on_stream_timer(job);
    if (capture_is_flooded(&job->outputs[stream]))
        interrupt(job, INTERVENTION_OUTPUT);
}

static void on_exit_of_job(void *context, int status)
{
    finish(context, (struct termination){.wait_status = status}, NULL, false);
}

static void on_violation(void *context, const char *what)
{
    kill_now(context, INTERVENTION_VIOLATION, what);
}

static void on_failure(void *context, const struct error *why)
{
    log_warning("a sandbox failed under its job: %s", why->message);
    kill_now(context, INTERVENTION_FAILURE, why->message);
}

static const struct sandbox_listener listener = {on_message, on_output, on_exit_of_job, on_violation,
                                                 on_failure};

/* NULL if a reload has removed it. */
static const struct profile *profile_of(const struct running_job *job)
{
    return MAP_FIND(job->executor->settings->profiles, job->order->profile);
}

static void send_request(struct running_job *job, const struct profile *profile, bool limit_by_runner)
{
    const struct job_limits *limits = &job->limits;
    struct runner_request request = {
        .op = job->order->op,
        .keep = job->session != NULL,
        .announce = job->may_reject,
        .workspace_imports = profile && profile->workspace_imports,
        .past_interrupts = job->session ? job->session->interrupt_count : 0,
        .output_bytes = (int64_t)limits->output_bytes,
        .report_bytes = (int64_t)limits->reply_bytes,
        .files_bytes = (int64_t)limits->files_bytes,
        .names = job->order->names,
        .request = &job->order->request,
    };

    if (limit_by_runner)
        request.rlimits = (struct runner_rlimits){(int64_t)limits->memory_bytes, limits->cpu_us};
    job->sandbox->operations->send(job->sandbox, runner_request_write(&request), job->message->parts,
                                   job->message->part_count);
}

static void run_in(struct running_job *job, struct sandbox *sandbox)
{
    struct session_sandbox *session = job->session;
    const struct profile *profile = profile_of(job);
    bool limit_by_runner = false;
    struct error err;

    job->sandbox = sandbox;
    job->start_us = clock_monotonic_us();
    sandbox->listener = &listener;
    sandbox->context = job;
    if (sandbox->operations->limit_memory(sandbox, job->limits.memory_bytes, &limit_by_runner, &err) < 0) {
        finish(job, (struct termination){.intervention = INTERVENTION_MEMORY}, NULL,
               job->order->op != OP_OPEN);
        return;
    }
    if (sandbox->proxy_port)
        job->egress =
            egress_open(job->executor->loop, &job->executor->launcher, sandbox, job->order->profile, false);
    job->may_reject =
        job->order->op == OP_RUN && json_is_array(job->order->names) && !(session && session->has_run_code);
    send_request(job, profile, limit_by_runner);
    timer_start(job->deadline, job->limits.timeout_us);
    timer_repeat(job->watch, WATCH_PERIOD_US);
    job->activity = activity_start(job->start_us, sandbox->settled.cpu_us);
    timer_start(job->sampling, activity_period_us(&job->activity));
    if (!session || job->order->op != OP_RUN)
        return;
    session->has_run_code = true;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        on_output(job, (enum stream)i, buffer_bytes(&session->late_output[i]));
        buffer_release(&session->late_output[i]);
    }
}

static void ask_for_sandbox(struct running_job *job)
{
    struct executor *executor = job->executor;
    struct pool_choice choice = {
        .tenant = job->order->tenant,
        .settings = executor->settings,
        .profile = profile_of(job),
        .imports = executor->single_use ? (struct texts){0} : job->order->imports,
        .packages = job->package_tree ? job->package_tree->id : (struct package_tree_id){.time_us = 0},
        .low_priority = job->order->step_back,
    };

    job->attempts++;
    if (choice.profile)
        pool_manager_take(executor->pools, &choice, &job->sandbox_request);
    else
        refuse(job, STATUS_UNAVAILABLE, "The job's profile has just been removed from the service's config.");
}

static void on_sandbox(void *context, struct sandbox *sandbox, const struct error *why)
{
    struct running_job *job = context;

    if (sandbox) {
        if (job->order->op == OP_OPEN) {
            job->session = session_sandbox_new(job->executor, job->order, sandbox, job->limits.memory_bytes);
            job->session->package_tree = job->package_tree;
            job->package_tree = NULL;
        }
        run_in(job, sandbox);
    } else if (job->attempts < ATTEMPTS_AT_A_SANDBOX) {
        log_warning("no sandbox yet, trying again: %s", why->message);
        ask_for_sandbox(job);
    } else {
        AUTO_FREE char *message = xasprintf("No sandbox could be started, so nothing ran: %s", why->message);

        log_error("%s", message);
        refuse(job, STATUS_UNAVAILABLE, message);
    }
}

static void on_packages(void *context, struct package_tree *tree, const struct result *installation)
{
    struct running_job *job = context;

    if (!tree) {
        send_result(job, installation, NULL, false);
        return;
    }
    job->package_tree = tree;
    job->result->packages = tree->packages;
    if (installation)
        journal_copy_attempts(installation->egress, job->result);
    ask_for_sandbox(job);
}

void running_job_start(struct executor *executor, struct message *message, const struct job_message *order)
{
    struct running_job *job = xmalloc(sizeof(*job));
    struct job_limits limits = job_limits_of(&order->limits);
    bool needs_sandbox = order->session == 0 || order->op == OP_OPEN;

    *job = (struct running_job){
        .executor = executor,
        .message = message,
        .order = order,
        .arrival_us = clock_monotonic_us(),
        .limits = limits,
        .result = result_new(),
        .sandbox_request = {.on_answer = on_sandbox, .context = job},
        .package_request = {.on_answer = on_packages, .context = job},
        .deadline = timer_new(executor->loop, on_deadline, job),
        .watch = timer_new(executor->loop, on_watch, job),
        .sampling = timer_new(executor->loop, on_sampling, job),
        .stream_timer = order->request.stream ? timer_new(executor->loop, on_stream_timer, job) : NULL,
        .outputs = {{.kept.cap = limits.output_bytes}, {.kept.cap = limits.output_bytes}},
        .tool_calls = {.allowed = order->request.tools, .bytes_left = limits.reply_bytes},
    };
    TAILQ_INSERT_TAIL(&executor->jobs, job, siblings);
    update_cpu_priority(executor);
    if (needs_sandbox && order->request.packages.count > 0) {
        packages_take(&executor->packages, profile_of(job), order->request.packages, &job->package_request);
    } else if (needs_sandbox) {
        ask_for_sandbox(job);
    } else if ((job->session = session_sandbox_find(executor, order->session))) {
        job->limits.memory_bytes = MIN(limits.memory_bytes, job->session->memory_bytes);
        session_sandbox_resume(job->session);
        run_in(job, job->session->sandbox);
    } else {
        refuse(job, STATUS_INVALID,
               "The session has ended, and its variables and files are gone. Open a new one.");
    }
}

struct running_job *running_job_find(const struct executor *executor, int64_t number, int64_t session)
{
    struct running_job *job;

    TAILQ_FOREACH (job, &executor->jobs, siblings)
        if (session != 0 ? job->order->session == session : job->order->job == number)
            break;
    return job;
}

void running_job_cancel(struct running_job *job, bool end_session)
{
    if (!job->sandbox)
        refuse(job, STATUS_CANCELLED, "The caller cancelled the job before it ran.");
    else if (end_session)
        kill_now(job, INTERVENTION_CANCEL, NULL);
    else
        interrupt(job, INTERVENTION_CANCEL);
}

void running_job_answer_tool(struct running_job *job, int64_t call, const struct message *answer)
{
    if (call == job->awaited_call)
        job->awaited_call = 0;
    if (job->sandbox)
        job->sandbox->operations->send(job->sandbox, HEADER(runner_tool_result, call), answer->parts,
                                       answer->part_count);
}
