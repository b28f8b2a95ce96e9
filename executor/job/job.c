#include "executor/job/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/log.h"
#include "executor/egress/egress.h"
#include "executor/job/capture.h"
#include "executor/job/outcome.h"
#include "executor/job/runner_request.h"
#include "executor/job/session.h"
#include "executor/job/tool_calls.h"
#include "protocol/json_result.h"

enum {
    WATCH_PERIOD_US = 100 * US_PER_MS,
    /* Bounds the number of chunks, however small the job's writes are. */
    STREAM_PERIOD_US = 10 * US_PER_MS,
    /* After an interrupt: to flush its output, or for a session to unwind and keep its state. */
    GRACE_US = 100 * US_PER_MS,
    SESSION_GRACE_US = 2 * US_PER_SECOND,
    ATTEMPTS_AT_A_SANDBOX = 2,
};

#define FORGERY "wrote to lockgate's own descriptor"

static const char *const stream_names[STREAM_COUNT] = {"stdout", "stderr"};

struct job {
    struct pool_request wish; /* first, so that its answer leads here */
    TAILQ_ENTRY(job) siblings;
    struct supervisor *supervisor;
    struct message *request;
    json_int_t number;
    struct pace pace;
    struct job_limits limits;
    int attempts;
    struct package_request package_wish;
    struct package_tree *package_tree;
    json_t *package_fields; /* for the result */

    struct sandbox *sandbox;
    struct session *session;
    struct egress *egress;
    int64_t start_us;
    bool may_reject; /* until the runner says that the code has started */
    enum intervention intervention;
    struct event *deadline;
    struct event *watch;
    struct event *stream_timer; /* NULL unless output is streamed */
    struct capture outputs[STREAM_COUNT];
    struct tool_calls tool_calls;
};

static bool has_op(const struct job *job, const char *op)
{
    return strcmp(json_get_string(job->request->header, "op"), op) == 0;
}

static void arm(struct event *timer, int64_t span_us)
{
    struct timeval span = clock_timeval(span_us);

    evtimer_add(timer, &span);
}

static void release(struct job *job, bool keep_session)
{
    struct supervisor *supervisor = job->supervisor;

    pool_withdraw(&job->wish);
    packages_withdraw(&job->package_wish);
    egress_close(job->egress, NULL);
    if (job->session && keep_session)
        session_rest(job->session);
    else if (job->session)
        session_delete(job->session);
    else if (job->sandbox)
        job->sandbox->operations->destroy(job->sandbox);
    TAILQ_REMOVE(&supervisor->jobs, job, siblings);
    event_free(job->deadline);
    event_free(job->watch);
    if (job->stream_timer)
        event_free(job->stream_timer);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        buffer_release(&job->outputs[i].kept);
    package_tree_release(job->package_tree);
    json_decref(job->package_fields);
    message_delete(job->request);
    pace_leave(supervisor, &job->pace);
    free(job);
    supervisor->single_use = false;
}

void job_abandon(struct job *job)
{
    release(job, false);
}

/* Consumes `result`. The sandbox is torn down after the result has left. */
static void conclude(struct job *job, json_t *result, const struct message *done, bool keep_session)
{
    size_t file_count = done ? done->part_count : 0;
    AUTO_FREE struct bytes *parts = xcalloc(STREAM_COUNT + file_count, sizeof(*parts));
    bool session_ended = json_get_integer(job->request->header, "session") != 0 && !keep_session;

    for (size_t i = 0; i < STREAM_COUNT; i++)
        parts[i] = capture_bytes(&job->outputs[i]);
    for (size_t i = 0; i < file_count; i++)
        parts[STREAM_COUNT + i] = done->parts[i];
    link_send(job->supervisor->scheduler,
              json_pack("{ss sI so sb}", "type", "result", "job", job->number, "result", result,
                        "session_ended", session_ended),
              parts, STREAM_COUNT + file_count);
    if (done && !job->session) {
        pools_discard(job->supervisor->pools, job->sandbox);
        job->sandbox = NULL;
    }
    release(job, keep_session);
}

static void refuse(struct job *job, const char *status, const char *why)
{
    json_t *result = json_result_new();

    json_result_fail(result, status, NULL, "%s", why);
    conclude(job, result, NULL, false);
}

static bool stream_output(struct job *job, bool last)
{
    bool sent = false;

    for (size_t i = 0; job->stream_timer && i < STREAM_COUNT; i++) {
        struct bytes chunk = capture_take_unstreamed(&job->outputs[i], last);

        if (chunk.length > 0)
            link_send(
                job->supervisor->scheduler,
                json_pack("{ss sI ss}", "type", "output", "job", job->number, "stream", stream_names[i]),
                &chunk, 1);
        sent |= chunk.length > 0;
    }
    return sent;
}

static void on_stream_timer(evutil_socket_t fd, short events, void *context)
{
    struct job *job = context;

    (void)fd;
    (void)events;
    if (stream_output(job, false))
        arm(job->stream_timer, STREAM_PERIOD_US);
}

static struct cgroup_usage since(struct cgroup_usage now, struct cgroup_usage before)
{
    now.cpu_us = MAX(now.cpu_us - before.cpu_us, 0);
    now.memory_kills -= before.memory_kills;
    now.refused_forks -= before.refused_forks;
    return now;
}

static void describe_run(const struct job *job, const struct outcome *outcome, json_t *result)
{
    struct sandbox *sandbox = job->sandbox;
    json_t *about = json_object_get(result, "sandbox");
    struct cgroup_usage usage = outcome->usage;

    if (outcome->report && sandbox->settled.cpu_us == 0)
        usage.cpu_us = outcome->report->cpu_us;
    if (outcome->report && usage.peak_memory_bytes == 0)
        usage.peak_memory_bytes = outcome->report->peak_memory_bytes;
    json_object_set_new(result, "usage",
                        json_pack("{sf sf sI}", "wall_ms",
                                  (double)(clock_monotonic_us() - job->start_us) / US_PER_MS, "cpu_ms",
                                  (double)usage.cpu_us / US_PER_MS, "peak_memory_kib",
                                  (json_int_t)(usage.peak_memory_bytes / (int64_t)KIB)));
    json_object_set_new(about, "backend", json_string(sandbox->backend));
    json_object_set(about, "missing", sandbox->missing);
    json_object_set_new(result, "denials", json_copy(sandbox->denials));
    json_array_clear(sandbox->denials);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        if (capture_is_cut(&job->outputs[i]))
            json_object_set_new(json_object_get(result, "truncated"), stream_names[i],
                                json_integer((json_int_t)job->outputs[i].total));
}

/* Consumes `result`. `done` is NULL unless the report came from it. */
static void finish(struct job *job, struct outcome outcome, json_t *result, const struct message *done,
                   bool keep_session)
{
    struct sandbox *sandbox = job->sandbox;

    json_object_update(result, job->package_fields);
    int64_t proxy_cpu_us = egress_close(job->egress, result);
    job->egress = NULL;
    sandbox->operations->drain(sandbox);
    stream_output(job, true);
    struct cgroup_usage total = sandbox->operations->usage(sandbox);
    outcome.usage = since(total, sandbox->settled);
    outcome.usage.cpu_us += proxy_cpu_us;
    outcome.may_reject = job->may_reject;
    /* Of two reasons to step in, the graver is the one that an auditor must see. */
    if (outcome.intervention != INTERVENTION_VIOLATION && job->intervention != INTERVENTION_NONE)
        outcome.intervention = job->intervention;
    sandbox->settled = total;
    outcome_apply(&outcome, &job->limits, result);
    describe_run(job, &outcome, result);
    conclude(job, result, done, keep_session && job->session);
}

static void kill_now(struct job *job, enum intervention intervention, const char *detail)
{
    finish(job, (struct outcome){.intervention = intervention, .detail = detail}, json_result_new(), NULL,
           false);
}

static void interrupt(struct job *job, enum intervention intervention)
{
    if (job->intervention != INTERVENTION_NONE)
        return;
    job->intervention = intervention;
    if (job->session)
        job->session->interrupt_count++;
    job->sandbox->operations->interrupt(job->sandbox);
    arm(job->deadline, job->session ? SESSION_GRACE_US : GRACE_US);
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    struct job *job = context;

    (void)fd;
    (void)events;
    if (job->intervention == INTERVENTION_NONE)
        interrupt(job, INTERVENTION_TIMEOUT);
    else
        kill_now(job, job->intervention, NULL);
}

static void on_watch(evutil_socket_t fd, short events, void *context)
{
    struct job *job = context;
    struct cgroup_usage usage = since(job->sandbox->operations->usage(job->sandbox), job->sandbox->settled);

    (void)fd;
    (void)events;
    arm(job->watch, WATCH_PERIOD_US);
    /* The kernel may have picked a worker, for which the main process would wait for ever. */
    if (usage.memory_kills > 0)
        interrupt(job, INTERVENTION_MEMORY);
    else if (job->limits.cpu_us > 0 && usage.cpu_us > job->limits.cpu_us)
        interrupt(job, INTERVENTION_CPU);
}

static void take_report(struct job *job, const struct message *done)
{
    json_t *result = json_result_new();
    struct report report;
    struct error err;

    if (report_read(done, &job->limits, result, job->sandbox->denials, &report, &err) < 0) {
        json_decref(result);
        kill_now(job, INTERVENTION_VIOLATION, FORGERY);
        return;
    }
    finish(job, (struct outcome){.report = &report}, result, done,
           !has_op(job, "open") || (report.exit_code == 0 && job->intervention == INTERVENTION_NONE));
}

static void pass_tool_call_on(struct job *job, const struct message *call)
{
    struct bytes arguments = message_part(call, 0);

    job->sandbox->operations->drain(job->sandbox);
    stream_output(job, false);
    link_send(job->supervisor->scheduler,
              json_pack("{ss sI sI sO}", "type", "tool_call", "job", job->number, "call",
                        (json_int_t)job->tool_calls.last_number, "name",
                        json_object_get(call->header, "name")),
              &arguments, 1);
}

static void on_message(void *context, const struct message *message)
{
    struct job *job = context;

    if (message_is(message, "started") && job->may_reject)
        job->may_reject = false;
    else if (message_is(message, "done"))
        take_report(job, message);
    else if (message_is(message, "tool_call") && tool_calls_admit(&job->tool_calls, message))
        pass_tool_call_on(job, message);
    else
        kill_now(job, INTERVENTION_VIOLATION, FORGERY);
}

static void on_output(void *context, enum stream stream, struct bytes bytes)
{
    struct job *job = context;

    capture_add(&job->outputs[stream], bytes);
    if (job->stream_timer && !evtimer_pending(job->stream_timer, NULL))
        on_stream_timer(-1, EV_TIMEOUT, job);
    if (capture_is_flooded(&job->outputs[stream]))
        interrupt(job, INTERVENTION_OUTPUT);
}

static void on_exit_of_job(void *context, int status)
{
    finish(context, (struct outcome){.wait_status = status}, json_result_new(), NULL, false);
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
static json_t *profile_of(const struct job *job)
{
    return json_object_get(job->supervisor->profiles, json_get_string(job->request->header, "profile"));
}

static void run_in(struct job *job, struct sandbox *sandbox)
{
    struct session *session = job->session;
    bool limit_by_runner = false;
    struct error err;

    job->sandbox = sandbox;
    job->start_us = clock_monotonic_us();
    sandbox->listener = &listener;
    sandbox->context = job;
    if (sandbox->operations->limit_memory(sandbox, job->limits.memory_bytes, &limit_by_runner, &err) < 0) {
        finish(job, (struct outcome){.intervention = INTERVENTION_MEMORY}, json_result_new(), NULL,
               !has_op(job, "open"));
        return;
    }
    if (sandbox->proxy_port)
        job->egress =
            egress_open(job->supervisor->loop, sandbox, json_object_get(profile_of(job), "network"));
    job->may_reject = has_op(job, "run") && json_is_array(json_object_get(job->request->header, "names")) &&
                      !(session && session->has_run_code);
    struct instructions instructions = {
        .request = job->request->header,
        .limits = &job->limits,
        .keep = session != NULL,
        .announce = job->may_reject,
        .workspace_imports = json_get_bool(profile_of(job), "workspace_imports"),
        .limit_by_runner = limit_by_runner,
        .past_interrupts = session ? session->interrupt_count : 0,
    };
    sandbox->operations->send(sandbox, instructions_encode(&instructions), job->request->parts,
                              job->request->part_count);
    arm(job->deadline, job->limits.timeout_us);
    arm(job->watch, WATCH_PERIOD_US);
    if (!session || !has_op(job, "run"))
        return;
    session->has_run_code = true;
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        on_output(job, (enum stream)i, buffer_bytes(&session->late_output[i]));
        buffer_release(&session->late_output[i]);
    }
}

static void ask_for_sandbox(struct job *job)
{
    struct supervisor *supervisor = job->supervisor;
    const json_t *request = job->request->header;
    const char *name = json_get_string(request, "profile");
    struct pool_choice choice = {
        .tenant = json_get_string(request, "tenant"),
        .profile_name = name,
        .profile = json_object_get(supervisor->profiles, name),
        .imports = supervisor->single_use ? NULL : json_object_get(request, "imports"),
        .packages = job->package_tree ? job->package_tree->path : NULL,
        .steps_back = job->pace.steps_back,
    };

    job->attempts++;
    if (choice.profile)
        pools_take(supervisor->pools, &choice, &job->wish);
    else
        refuse(job, "unavailable", "The job's profile has just been removed from the service's config.");
}

static void on_sandbox(struct pool_request *wish, struct sandbox *sandbox, const struct error *why)
{
    struct job *job = (struct job *)wish;

    if (sandbox) {
        if (has_op(job, "open")) {
            job->session = session_new(job->supervisor, json_get_integer(job->request->header, "session"),
                                       sandbox, job->limits.memory_bytes);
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
        refuse(job, "unavailable", message);
    }
}

static void on_packages(void *context, struct package_tree *tree, json_t *result)
{
    struct job *job = context;

    if (!tree) {
        conclude(job, result, NULL, false);
        return;
    }
    job->package_tree = tree;
    job->package_fields = result;
    ask_for_sandbox(job);
}

static void ask_for_packages_and_sandbox(struct job *job)
{
    const json_t *request = job->request->header;
    const json_t *pins = json_object_get(request, "packages");

    job->package_wish = (struct package_request){.on_answer = on_packages, .context = job};
    if (json_array_size(pins) > 0)
        packages_take(job->supervisor->packages, json_get_string(request, "profile"), profile_of(job), pins,
                      &job->package_wish);
    else
        ask_for_sandbox(job);
}

void job_start(struct supervisor *supervisor, struct message *request)
{
    struct job *job = xmalloc(sizeof(*job));
    struct job_limits limits = limits_from_json(json_object_get(request->header, "limits"));
    int64_t session_number = json_get_integer(request->header, "session");

    *job = (struct job){
        .wish.on_answer = on_sandbox,
        .supervisor = supervisor,
        .request = request,
        .number = json_get_integer(request->header, "job"),
        .limits = limits,
        .deadline = evtimer_new(supervisor->loop, on_deadline, job),
        .watch = evtimer_new(supervisor->loop, on_watch, job),
        .stream_timer = json_get_bool(request->header, "stream")
                            ? evtimer_new(supervisor->loop, on_stream_timer, job)
                            : NULL,
        .outputs = {{.kept.cap = limits.output_bytes}, {.kept.cap = limits.output_bytes}},
        .tool_calls = {.allowed = json_object_get(request->header, "tools"),
                       .bytes_left = limits_report_bytes(&limits)},
    };
    TAILQ_INSERT_TAIL(&supervisor->jobs, job, siblings);
    pace_enter(supervisor, &job->pace, json_get_bool(request->header, "step_back"));
    if (session_number == 0 || has_op(job, "open")) {
        ask_for_packages_and_sandbox(job);
    } else if ((job->session = session_find(supervisor, session_number))) {
        job->limits.memory_bytes = MIN(limits.memory_bytes, job->session->memory_bytes);
        session_wake(job->session);
        run_in(job, job->session->sandbox);
    } else {
        refuse(job, "invalid",
               "The session has ended, and its variables and files are gone. Open a new one.");
    }
}

struct job *job_find(const struct supervisor *supervisor, const char *key, int64_t number)
{
    struct job *job;

    TAILQ_FOREACH (job, &supervisor->jobs, siblings)
        if (json_get_integer(job->request->header, key) == number)
            break;
    return job;
}

void job_cancel(struct job *job, bool end_session)
{
    if (!job->sandbox)
        refuse(job, "cancelled", "The caller cancelled the job before it ran.");
    else if (end_session)
        kill_now(job, INTERVENTION_CANCEL, NULL);
    else
        interrupt(job, INTERVENTION_CANCEL);
}

void job_answer_tool(struct job *job, const struct message *answer)
{
    if (job->sandbox)
        job->sandbox->operations->send(job->sandbox,
                                       json_pack("{ss sI}", "type", "tool_result", "call",
                                                 (json_int_t)json_get_integer(answer->header, "call")),
                                       answer->parts, answer->part_count);
}
