#include "executor/job/job_end.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/background.h"
#include "common/text.h"
#include "executor/egress/egress.h"
#include "executor/job/job_activity.h"
#include "executor/workspace/workspace.h"

enum {
    LARGE_OUTPUT_SIZE = 512 * 1024,
    /* The scheduler escapes a chunk as JSON in one step. */
    MAX_CHUNK_SIZE = 32 * 1024
};

bool job_stream_output(struct running_job *job, bool last)
{
    bool sent = false;

    for (size_t i = 0; job->stream_timer && i < STREAM_COUNT; i++) {
        struct bytes chunk = capture_take_unstreamed(&job->outputs[i], last);

        sent |= chunk.length > 0;
        while (chunk.length > 0) {
            struct bytes piece = {chunk.data, MIN(chunk.length, MAX_CHUNK_SIZE)};

            piece.length -= piece.length < chunk.length ? text_incomplete_tail(piece) : 0;
            job_tell_scheduler(job, HEADER(output_message, job->order->job, (enum stream)i), &piece, 1, NULL);
            chunk = (struct bytes){chunk.data + piece.length, chunk.length - piece.length};
        }
    }
    /* At full speed, escaping it would leave the scheduler no time for the quiet tenant. */
    if (sent && job->order->step_back)
        link_slow_lane(job->executor->scheduler, job->order->tenant);
    return sent;
}

static void stop_watching(struct running_job *job)
{
    timer_stop(job->deadline);
    timer_stop(job->watch);
    if (job->stream_timer)
        timer_stop(job->stream_timer);
    job_activity_unwatch(job);
}

static bool ends_its_session(const struct running_job *job)
{
    return job->order->session != 0 && job->ends_session && !job_only_controls_processes(job);
}

/* While another job has the session's sandbox, that lasts until the scheduler closes it. */
static void close_side_view(struct running_job *job)
{
    struct session_sandbox *session =
        ends_its_session(job) ? session_sandbox_find(job->executor, job->order->session) : NULL;

    job->sandbox->operations->destroy(job->sandbox);
    if (session && session->lasting_work && workspace_main_view_is_idle(session->sandbox))
        session_sandbox_delete(session);
}

static void let_sandbox_go(struct running_job *job)
{
    egress_close(job->egress, NULL);
    if (job->session && !job->ends_session)
        session_sandbox_pause(job->session);
    else if (job->session)
        session_sandbox_delete(job->session);
    else if (job->sandbox && job->is_beside)
        close_side_view(job);
    else if (job->sandbox && job->has_replied && !job->sandbox->is_workspace)
        pool_manager_discard(job->executor->pools, job->sandbox);
    else if (job->sandbox)
        job->sandbox->operations->destroy(job->sandbox);
    job->egress = NULL;
    job->session = NULL;
    job->sandbox = NULL;
}

/* All that the result is made from. Any thread may call it. */
static void release_sources(struct running_job *job)
{
    for (size_t i = 0; i < STREAM_COUNT; i++)
        buffer_release(&job->outputs[i].kept);
    result_release(&job->result);
    message_release(&job->done);
    denials_clear(&job->denials);
}

static void release(struct running_job *job)
{
    struct executor *executor = job->executor;

    background_free(job->background);
    tool_check_redirect(job->tool_check, NULL);
    job->load->sessions -= job->reserves_session;
    pool_withdraw(&job->sandbox_request);
    packages_withdraw(&job->package_request);
    stop_watching(job);
    let_sandbox_go(job);
    timer_free(job->deadline);
    timer_free(job->watch);
    timer_free(job->stream_timer);
    release_sources(job);
    package_tree_release(job->package_tree);
    message_delete(job->encoded);
    json_decref(job->written);
    job_activity_leave(job);
    message_delete(job->message);
    free(job);
    executor->single_use = false;
}

void job_end_silently(struct running_job *job)
{
    job->ends_session = true;
    release(job);
}

/* Each stream, then the files, and room for one more. The caller frees the list. */
static struct bytes *list_parts(const struct running_job *job, size_t *count)
{
    size_t file_count = job->done ? job->done->part_count : 0;
    struct bytes *parts = xcalloc(STREAM_COUNT + file_count + 1, sizeof(*parts));

    for (size_t i = 0; i < STREAM_COUNT; i++)
        parts[i] = capture_bytes(&job->outputs[i]);
    for (size_t i = 0; i < file_count; i++)
        parts[STREAM_COUNT + i] = job->done->parts[i];
    *count = STREAM_COUNT + file_count;
    return parts;
}

/* The sandbox is torn down after the result has left. */
static void send_and_release(struct running_job *job, const struct bytes *parts, size_t count,
                             struct message *owner)
{
    job_tell_scheduler(
        job,
        HEADER(result_message, job->order->job, job->written, ends_its_session(job), .apart = !job->written),
        parts, count, owner);
    release(job);
}

static void send_now(struct running_job *job, const struct result *result)
{
    size_t count;
    AUTO_FREE struct bytes *parts = list_parts(job, &count);

    job->written = result_write(result);
    send_and_release(job, parts, count, job->done);
}

void job_end_with_result(struct running_job *job, const struct result *result)
{
    job->ends_session = true;
    send_now(job, result);
}

void job_end_refused(struct running_job *job, enum status status, const char *why)
{
    AUTO_RESULT struct result *result = result_new();

    result_fail(result, status, NULL, "%s", why);
    job_end_with_result(job, result);
}

/* While a thread works. Whatever would end an idle session ends this one with the result. */

static void on_late_message(void *context, struct message *message)
{
    (void)message;
    ((struct running_job *)context)->ends_session = true;
}

static void on_late_output(void *context, enum stream stream, struct bytes bytes)
{
    struct running_job *job = context;

    if (!job->is_measured)
        capture_add(&job->outputs[stream], bytes);
    else if (job->session)
        buffer_append(&job->session->late_output[stream], bytes.data, bytes.length);
}

static void on_late_exit(void *context, int status)
{
    (void)status;
    on_late_message(context, NULL);
}

static void on_late_violation(void *context, const char *what)
{
    (void)what;
    on_late_message(context, NULL);
}

static void on_late_failure(void *context, const struct error *why)
{
    (void)why;
    on_late_message(context, NULL);
}

static void pause_sandbox(struct running_job *job)
{
    static const struct sandbox_listener listener = {on_late_message, on_late_output, on_late_exit,
                                                     on_late_violation, on_late_failure};

    if (job->sandbox) {
        job->sandbox->listener = &listener;
        job->sandbox->operations->pause(job->sandbox, true);
    }
}

static void work_in_background(struct running_job *job, loop_callback *work, loop_callback *on_done)
{
    pause_sandbox(job);
    job->background = background_start(job->executor->loop, work, on_done, job);
}

static void encode(void *context)
{
    struct running_job *job = context;
    size_t count;
    AUTO_FREE struct bytes *parts = list_parts(job, &count);
    AUTO_BUFFER struct buffer text = {0};

    job->written = result_write(job->result);
    if (job->order->result_apart && job->has_large_reply) {
        json_append(&text, job->written);
        json_release(&job->written);
        parts[count++] = buffer_bytes(&text);
    }
    job->encoded = message_of_parts(parts, count);
    release_sources(job);
}

static void on_encoded(void *context)
{
    struct running_job *job = context;

    send_and_release(job, job->encoded->parts, job->encoded->part_count, job->encoded);
}

/* A job keeps its place until its tool check has ended, or a tenant could pile up threads. */
static void send_result(struct running_job *job)
{
    size_t output_size = job->outputs[STREAM_STDOUT].kept.length + job->outputs[STREAM_STDERR].kept.length;

    job->awaits_check = job->tool_check != NULL;
    if (!job->awaits_check && !job->has_large_reply && output_size < LARGE_OUTPUT_SIZE) {
        send_now(job, job->result);
        return;
    }
    if (job->ends_session)
        let_sandbox_go(job);
    if (job->awaits_check)
        pause_sandbox(job);
    else
        work_in_background(job, encode, on_encoded);
}

static void on_late_check(void *context, struct message *call, bool is_valid)
{
    struct running_job *job = context;

    (void)call;
    job->tool_check = NULL;
    job->ends_session |= !is_valid;
    if (job->awaits_check)
        send_result(job);
}

static void describe_run(struct running_job *job, const struct termination *end, struct result *result)
{
    struct sandbox *sandbox = job->sandbox;
    struct cgroup_usage usage = end->usage;

    /* The runner's word counts only on a host that cannot measure. These views just have no usage. */
    bool may_ask_runner = end->reply && !job->has_waiting_view && !job_only_controls_processes(job);
    if (may_ask_runner && sandbox->settled.cpu_us == 0)
        usage.cpu_us = end->reply->cpu_us;
    if (may_ask_runner && usage.peak_memory_bytes == 0)
        usage.peak_memory_bytes = end->reply->peak_memory_bytes;
    result->usage.wall_ms = (double)(job->end_us - job->start_us) / US_PER_MS;
    result->usage.cpu_ms = (double)usage.cpu_us / US_PER_MS;
    result->usage.peak_memory_kib = usage.peak_memory_bytes / (int64_t)KIB;
    result->sandbox.backend = backend_names[sandbox->backend];
    job->missing = sandbox->missing;
    result->sandbox.missing = (struct texts){job->missing.names, job->missing.count};
    result->denials = job->denials = sandbox->denials;
    sandbox->denials = (struct denials){0};
    result->truncated.stdout = capture_size_if_cut(&job->outputs[STREAM_STDOUT]);
    result->truncated.stderr = capture_size_if_cut(&job->outputs[STREAM_STDERR]);
    if (!end->reply || job->order->op != OP_WAIT)
        return;
    /* The supervisor keeps a started process's output, and cuts it. */
    result->truncated.stdout = MAX(result->truncated.stdout, end->reply->truncated.stdout);
    result->truncated.stderr = MAX(result->truncated.stderr, end->reply->truncated.stderr);
    result->exit_code = result->process.exit_code;
}

/* A file operation watches the clock itself, and its failure can arrive before the timer is handled. */
static bool ran_out_of_time(const struct running_job *job, const struct termination *end)
{
    return operation_is_on_files(job->order->op) && end->reply &&
           bytes_equal(job->result->error.name, bytes_of("TimeoutError"));
}

static void finish(struct running_job *job, struct termination end)
{
    struct sandbox *sandbox = job->sandbox;

    /*
     * Sandboxes die with the launcher. This process then ends too, and the job as `lost`. A result would
     * blame the job, and free its slot for a queued one to be lost as well.
     */
    if (!end.reply && !launcher_is_alive(&job->executor->launcher))
        return;

    int64_t proxy_cpu_us = sandbox->is_workspace
                               ? workspace_take_record(sandbox, job->result, ends_its_session(job))
                               : egress_close(job->egress, job->result);
    job->egress = NULL;
    sandbox->operations->drain(sandbox);
    job_stream_output(job, true);
    stop_watching(job);
    tool_check_redirect(job->tool_check, on_late_check);
    struct cgroup_usage total = sandbox->operations->usage(sandbox);
    end.usage = job_usage(job, total);
    end.usage.cpu_us += proxy_cpu_us;
    /* Code that has started beside it could have forged the refusal. */
    end.may_reject = job->may_reject && (!job->session || job->session->code_count == 1);
    /* Of two reasons to step in, the graver is the one that an auditor must see. */
    if (end.intervention != INTERVENTION_VIOLATION && job->intervention != INTERVENTION_NONE)
        end.intervention = job->intervention;
    if (end.intervention == INTERVENTION_NONE && ran_out_of_time(job, &end))
        end.intervention = INTERVENTION_TIMEOUT;
    sandbox->settled = total;
    termination_apply(&end, &job->limits, job->result);
    describe_run(job, &end, job->result);
    job->is_measured = true;
    job->has_replied = end.reply != NULL;
    job->ends_session |= job->order->session == 0;
    send_result(job);
}

void job_end_without_reply(struct running_job *job, struct termination end, bool keep_session)
{
    job->end_us = clock_monotonic_us();
    job->ends_session |= !keep_session;
    finish(job, end);
}

/* Any thread may call it. */
static void read_reply(void *context)
{
    struct running_job *job = context;

    if (!job->done->header) {
        AUTO_MESSAGE struct message *undecoded = job->done;

        job->done = frame_decode(undecoded, IGNORE_ERROR);
    }
    if (job->done)
        job->reply = runner_reply_read(job->done, &job->limits, job->result, &job->denials, IGNORE_ERROR);
    if (!job->reply)
        message_release(&job->done);
}

static void on_reply_read(void *context)
{
    struct running_job *job = context;

    background_free(job->background);
    job->background = NULL;
    FOR_EACH (claim, job->denials)
        denials_add(&job->sandbox->denials, claim->kind, claim->name, claim->count);
    denials_clear(&job->denials);
    if (!job->reply) {
        job_end_without_reply(job, (struct termination){INTERVENTION_VIOLATION, .detail = FORGERY}, false);
        return;
    }
    job->ends_session |=
        job->order->op == OP_OPEN && (job->reply->exit_code != 0 || job->intervention != INTERVENTION_NONE);
    finish(job, (struct termination){.reply = job->reply});
}

void job_end_with_reply(struct running_job *job, struct message *done)
{
    job->end_us = clock_monotonic_us();
    job->done = message_lend(done);
    job->has_large_reply = !done->header;
    if (job->has_large_reply) {
        stop_watching(job);
        tool_check_redirect(job->tool_check, on_late_check);
        work_in_background(job, read_reply, on_reply_read);
    } else {
        read_reply(job);
        on_reply_read(job);
    }
}
