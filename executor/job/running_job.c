#include "executor/job/running_job.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/log.h"
#include "executor/egress/egress.h"
#include "executor/egress/journal.h"
#include "executor/job/job_activity.h"
#include "executor/job/job_end.h"
#include "executor/pool/import_settings.h"
#include "executor/workspace/workspace.h"

enum {
    WATCH_PERIOD_US = 100 * US_PER_MS,
    /* Bounds the number of chunks, however small the job's writes are. */
    STREAM_PERIOD_US = 10 * US_PER_MS,
    /* After an interrupt: to flush its output, or for a session to unwind and keep its state. */
    GRACE_US = 100 * US_PER_MS,
    SESSION_GRACE_US = 2 * US_PER_SECOND,
    /* A supervisor gives its interpreter that long itself, and may share the processor with many busy
     * processes. */
    WORKSPACE_GRACE_US = 15 * US_PER_SECOND,
    ATTEMPTS_AT_A_SANDBOX = 2,
};

void running_job_abandon(struct running_job *job)
{
    job_end_silently(job);
}

static void on_stream_timer(void *context)
{
    struct running_job *job = context;

    if (job_stream_output(job, false))
        timer_start(job->stream_timer, STREAM_PERIOD_US);
}

static void kill_now(struct running_job *job, enum intervention intervention, const char *detail)
{
    job_end_without_reply(job, (struct termination){.intervention = intervention, .detail = detail}, false);
}

/* The requests of the session's other jobs may be unread too. The scheduler bounds those. */
static bool is_reading(const struct running_job *job)
{
    size_t backlog = job->sandbox->operations->backlog(job->sandbox);
    size_t allowed = job->limits.reply_bytes + job->limits.files_bytes;
    const struct running_job *other;

    if (backlog <= allowed || job->order->session == 0)
        return backlog <= allowed;
    TAILQ_FOREACH (other, &job->executor->jobs, siblings)
        if (other != job && other->order->session == job->order->session)
            allowed += other->message->body_size;
    return backlog <= allowed;
}

/*
 * Ask before each answer and each request, since a session's backlog outlives its blocks. The runner reads
 * one answer before it makes the next call, from however many threads, so one of any size passes.
 */
static bool kill_if_not_reading(struct running_job *job)
{
    if (is_reading(job))
        return false;
    kill_now(job, INTERVENTION_VIOLATION, "left too much of what lockgate sent it unread");
    return true;
}

static int64_t grace_us(const struct running_job *job)
{
    if (job->order->session == 0)
        return GRACE_US;
    return job->sandbox->is_workspace ? WORKSPACE_GRACE_US : SESSION_GRACE_US;
}

static void interrupt(struct running_job *job, enum intervention intervention)
{
    if (job->intervention != INTERVENTION_NONE)
        return;
    job->intervention = intervention;
    if (job->session)
        job->session->interrupt_count++;
    job->sandbox->operations->interrupt(job->sandbox);
    timer_start(job->deadline, grace_us(job));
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
    struct cgroup_usage usage = job_usage(job, job->sandbox->operations->usage(job->sandbox));

    /* The kernel may have picked a worker, for which the main process would wait for ever. */
    if (usage.memory_kills > 0)
        interrupt(job, INTERVENTION_MEMORY);
    else if (job->limits.cpu_us > 0 && usage.cpu_us > job->limits.cpu_us)
        interrupt(job, INTERVENTION_CPU);
}

static void refuse_tool_call(struct running_job *job, int64_t call, bool final, const char *why)
{
    AUTO_FREE char *text = xasprintf("{\"error\":\"%s\"}", why);
    struct bytes answer = bytes_of(text);

    job->sandbox->operations->send(job->sandbox, HEADER(runner_tool_result, call, final), &answer, 1, NULL);
}

static void on_tool_call_checked(void *context, struct message *message, bool is_valid)
{
    struct running_job *job = context;
    const struct runner_tool_call *call = MESSAGE_AS(message, runner_tool_call);
    struct bytes arguments = message_part(message, 0);

    job->tool_check = NULL;
    if (!is_valid) {
        kill_now(job, INTERVENTION_VIOLATION, FORGERY);
        return;
    }
    job->awaited_call = call->call;
    job->sandbox->operations->drain(job->sandbox);
    job_stream_output(job, false);
    job_tell_scheduler(job, HEADER(tool_call_message, job->order->job, call->call, call->name), &arguments, 1,
                       message);
}

static void take_tool_call(struct running_job *job, const struct runner_tool_call *call,
                           struct message *message)
{
    struct executor *executor = job->executor;
    struct bytes arguments = message_part(message, 0);

    if (job->tool_calls.count > MAX_TOOL_CALLS) {
        AUTO_FREE char *why =
            xasprintf("A block may make %d tool calls, and this one has made them all.", MAX_TOOL_CALLS);

        refuse_tool_call(job, call->call, true, why);
    } else if (job->tool_check) {
        refuse_tool_call(job, call->call, false,
                         "An interrupted call is still being sent. Try again in a moment.");
    } else if (arguments.length > LARGE_JSON_SIZE) {
        job->tool_check =
            tool_check_start(&executor->tool_checks, executor->loop, message, on_tool_call_checked, job);
    } else {
        on_tool_call_checked(job, message, tool_arguments_are_valid(arguments));
    }
}

static void on_message(void *context, struct message *message)
{
    struct running_job *job = context;

    if (job->session && waiting_view_take_message(job->session->waiting, message))
        return;

    const struct runner_tool_call *call = tool_calls_admit(&job->tool_calls, message);
    if (message_is(message, "started") && job->may_reject)
        job->may_reject = false;
    else if (message_is(message, "done") || !message->header) /* no other has a large header */
        job_end_with_reply(job, message);
    else if (call)
        take_tool_call(job, call, message);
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
    job_end_without_reply(context, (struct termination){.wait_status = status}, false);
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
        .keep = job->order->session != 0,
        .announce = job->may_reject,
        .workspace_imports = profile && profile->workspace_imports,
        .stream = job->order->request.stream,
        .timeout_us = job->sandbox->is_workspace ? limits->timeout_us : 0,
        .past_interrupts = job->session ? job->session->interrupt_count : 0,
        .output_bytes = (int64_t)limits->output_bytes,
        .report_bytes = (int64_t)limits->reply_bytes,
        .files_bytes = (int64_t)limits->files_bytes,
        .memory_bytes = job->is_beside ? 0 : (int64_t)limits->memory_bytes,
        .names = job->order->names,
        .request = &job->order->request,
    };

    if (limit_by_runner)
        request.rlimits = (struct runner_rlimits){(int64_t)limits->memory_bytes, limits->cpu_us};
    job->sandbox->operations->send(job->sandbox, runner_request_write(&request), job->message->parts,
                                   job->message->part_count, job->message);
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
    if ((job->is_beside || (session && session->code_count > 0)) && kill_if_not_reading(job))
        return;
    if (sandbox->operations->limit_memory(sandbox, job->limits.memory_bytes, &limit_by_runner, &err) < 0) {
        job_end_without_reply(job, (struct termination){.intervention = INTERVENTION_MEMORY},
                              job->order->op != OP_OPEN);
        return;
    }
    if (egress_is_possible(sandbox))
        job->egress =
            egress_open(job->executor->loop, &job->executor->launcher, sandbox, job->order->profile, false);
    job->may_reject = job->order->op == OP_RUN && job->order->request.language == LANGUAGE_PYTHON &&
                      json_is_array(job->order->names) && !job->is_beside &&
                      !(session && session->code_count > 0);
    send_request(job, profile, limit_by_runner);
    /* The supervisor ends a `wait` itself, and that is no failure. */
    timer_start_deadline(job->deadline,
                         job->limits.timeout_us + (job->order->op == OP_WAIT ? WORKSPACE_GRACE_US : 0));
    timer_repeat(job->watch, WATCH_PERIOD_US);
    job_activity_watch(job);
    if (!session || !operation_has_code(job->order->op))
        return;
    session->code_count++;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        on_output(job, (enum stream)i, buffer_bytes(&session->late_output[i]));
        buffer_release(&session->late_output[i]);
    }
}

static struct texts imports_to_preload(const struct running_job *job)
{
    const struct job_message *order = job->order;

    if (job->executor->single_use || order->imports.count == 0 || job->message->part_count <= JOB_PART_CODE ||
        job_sets_import_settings(&order->request, job->message->parts[JOB_PART_CODE]))
        return (struct texts){0};
    return order->imports;
}

static void ask_for_sandbox(struct running_job *job)
{
    struct executor *executor = job->executor;
    struct pool_choice choice = {
        .tenant = job->order->tenant,
        .settings = executor->settings,
        .profile = profile_of(job),
        .imports = imports_to_preload(job),
        .packages = job->package_tree ? job->package_tree->id : (struct package_tree_id){.time_us = 0},
        .low_priority = job->order->step_back,
    };

    job->attempts++;
    /* The gate has judged the job for one kind of sandbox. */
    if (choice.profile && choice.profile->workspace == job->order->workspace)
        pool_manager_take(executor->pools, &choice, &job->sandbox_request);
    else
        job_end_refused(job, STATUS_UNAVAILABLE,
                        "The job's profile has just been removed from the service's config, or changed.");
}

static void run_in_new_sandbox(struct running_job *job, struct sandbox *sandbox)
{
    struct executor *executor = job->executor;

    if (json_is_false(job->order->request.network))
        egress_forbid(sandbox);
    if (sandbox->is_workspace)
        sandbox = workspace_new(executor->loop, &executor->launcher, sandbox, job->order->profile);
    if (job->order->op == OP_OPEN) {
        job->session = session_sandbox_new(executor, job->order, sandbox);
        job->reserves_session = false;
        job->session->package_tree = job->package_tree;
        job->package_tree = NULL;
    }
    run_in(job, sandbox);
}

static void run_in_session(struct running_job *job, struct session_sandbox *session)
{
    struct sandbox *sandbox = session_sandbox_resume(session, job->order->op);

    job->is_beside = sandbox != session->sandbox;
    if (job->is_beside)
        session->code_count += operation_has_code(job->order->op);
    else
        job->session = session;
    job->limits.memory_bytes = MIN(job->limits.memory_bytes, session->memory_bytes);
    run_in(job, sandbox);
}

/* The other job's timeout bounds the wait, and its sandbox is not this job's to end. So it has no deadline.
 */
static void wait_for_session(struct running_job *job, struct session_sandbox *session, loop_callback *on_free)
{
    job->sandbox = waiting_view_new(job->executor->loop, session->sandbox, &session->waiting, on_free);
    job->sandbox->listener = &listener;
    job->sandbox->context = job;
    job->is_beside = job->has_waiting_view = true;
    job->start_us = clock_monotonic_us();
    job_activity_watch(job);
    if (session->job_op == OP_RUN && operation_is_on_files(job->order->op) && is_reading(job))
        send_request(job, profile_of(job), false);
}

static void end_while_waiting(struct running_job *job)
{
    job_end_without_reply(job, (struct termination){.intervention = INTERVENTION_CANCEL}, true);
}

/* At first, and again when a job that it has waited for has ended. */
static void enter_session(void *context)
{
    struct running_job *job = context;
    struct session_sandbox *session = session_sandbox_find(job->executor, job->order->session);

    if (job->intervention == INTERVENTION_CANCEL) {
        end_while_waiting(job);
        return;
    }
    if (job->has_waiting_view)
        job->sandbox->operations->destroy(job->sandbox);
    job->sandbox = NULL;
    job->is_beside = job->has_waiting_view = false;
    if (!session)
        job_end_refused(job, STATUS_INVALID,
                        "The session has ended, and its variables and files are gone. Open a new one.");
    else if (session->waiting)
        job_end_refused(job, STATUS_INVALID, "The session was given more jobs at once than it can take.");
    else if (session->has_job)
        wait_for_session(job, session, enter_session);
    else
        run_in_session(job, session);
}

static void on_sandbox(void *context, struct sandbox *sandbox, const struct error *why)
{
    struct running_job *job = context;

    if (sandbox) {
        run_in_new_sandbox(job, sandbox);
    } else if (job->attempts < ATTEMPTS_AT_A_SANDBOX) {
        log_warning("no sandbox yet, trying again: %s", why->message);
        ask_for_sandbox(job);
    } else {
        AUTO_FREE char *message = xasprintf("No sandbox could be started, so nothing ran: %s", why->message);

        log_error("%s", message);
        job_end_refused(job, STATUS_UNAVAILABLE, message);
    }
}

static void on_packages(void *context, struct package_tree *tree, const struct result *installation)
{
    struct running_job *job = context;

    if (!tree) {
        job_end_with_result(job, installation);
        return;
    }
    job->package_tree = tree;
    job->result->packages = tree->packages;
    if (installation)
        journal_copy_attempts(installation->egress, job->result);
    ask_for_sandbox(job);
}

/* The job also pays for one that was closed, so that those cannot pile up. */
static bool reserve_session(struct running_job *job)
{
    struct executor *executor = job->executor;

    session_sandbox_delete_closed(executor);
    job->reserves_session = true;
    job->load->sessions++;
    return tenant_load_fits(&executor->tenant_loads, job->load, executor->settings->tenant_names,
                            executor->launcher.budget.max_sessions);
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
        .stream_timer = order->request.stream ? timer_new(executor->loop, on_stream_timer, job) : NULL,
        .outputs = {{.kept.cap = limits.output_bytes}, {.kept.cap = limits.output_bytes}},
        .tool_calls = {.allowed = order->request.tools, .bytes_left = limits.reply_bytes},
    };
    job_activity_enter(job);
    if (order->op == OP_OPEN && !reserve_session(job)) {
        job_end_refused(
            job, STATUS_UNAVAILABLE,
            "This host holds all the sessions that its limit on open files (RLIMIT_NOFILE) allows this "
            "tenant. Close one, or ask the operator to raise the limit.");
    } else if (needs_sandbox && order->request.packages.count > 0) {
        packages_take(&executor->packages, profile_of(job), order->request.packages, &job->package_request);
    } else if (needs_sandbox) {
        ask_for_sandbox(job);
    } else {
        enter_session(job);
    }
}

struct running_job *running_job_find(const struct executor *executor, int64_t number)
{
    struct running_job *job;

    TAILQ_FOREACH (job, &executor->jobs, siblings)
        if (job->order->job == number)
            break;
    return job;
}

void running_job_cancel(struct running_job *job, bool end_session)
{
    if (job_has_ended(job))
        job->ends_session |= end_session;
    else if (!job->sandbox)
        job_end_refused(job, STATUS_CANCELLED, "The caller cancelled the job before it ran.");
    else if (end_session)
        kill_now(job, INTERVENTION_CANCEL, NULL);
    else if (!job->has_waiting_view)
        interrupt(job, INTERVENTION_CANCEL);
    else if (waiting_view_has_offered(job->sandbox)) /* the answer may be on its way */
        job->intervention = INTERVENTION_CANCEL;
    else
        end_while_waiting(job);
}

bool running_job_cancel_session(struct executor *executor, int64_t session)
{
    bool has_job = false;

    for (struct running_job *job = TAILQ_FIRST(&executor->jobs), *following; job; job = following) {
        following = TAILQ_NEXT(job, siblings);
        if (job->order->session != session)
            continue;
        /* One that has let its view go, and only waits to send its result, will not end the sandbox. */
        has_job |= job->sandbox && !job_only_controls_processes(job) && !job->has_waiting_view;
        running_job_cancel(job, true);
    }
    return has_job;
}

void running_job_answer_tool(struct running_job *job, int64_t call, struct message *answer)
{
    if (call == job->awaited_call)
        job->awaited_call = 0;
    if (job->sandbox && !job_has_ended(job) && !kill_if_not_reading(job))
        job->sandbox->operations->send(job->sandbox, HEADER(runner_tool_result, .call = call), answer->parts,
                                       answer->part_count, answer);
}
