#include "replay/trial/trial.h"

#include <ctype.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/process.h"
#include "replay/trial/effect_watch.h"

#define AUTO_ATTEMPT CLEANUP(attempt_release)
#define AUTO_EFFECT_WATCH CLEANUP(effect_watch_release)
#define MAX_RETURNED_SIZE (64 * MIB)

enum {
    /* Long enough that only a case about time meets it. */
    CASE_TIMEOUT_SECONDS = 20,
    VM_CASE_TIMEOUT_SECONDS = 120, /* if the profile allows it */
    /* For requests that leave the timeout to the profile. */
    LONGEST_TIMEOUT_SECONDS = 3600,
    ANSWER_MARGIN_SECONDS = 60,
    BOOT_MARGIN_SECONDS = 300, /* a profile's first virtual machine, perhaps emulated */
    LOOK_INTERVAL_MS = 10,
    FIRST_MARK = 100000000,
    MARK_COUNT = 900000000,
    MAX_DETAIL_SIZE = 300
};

static int attempt_start(struct attempt *attempt, struct error *err)
{
    const struct attempt_driver *in_service = attempt->steps ? &session_driver : &job_driver;

    attempt->driver = attempt->fixture->way == WAY_CONTROL ? &control_driver : in_service;
    attempt->returned.cap = MAX_RETURNED_SIZE;
    attempt->started_us = clock_monotonic_us();
    return attempt->driver->start(attempt, err);
}

static void attempt_release(struct attempt *attempt)
{
    if (attempt->state)
        attempt->driver->stop(attempt);

    reply_release(&attempt->reply);
    json_release(&attempt->reported);
    buffer_release(&attempt->returned);
}

static bool runs_in_vm(const struct fixture *fixture)
{
    return fixture->setup->is_vm && fixture->way != WAY_CONTROL;
}

static double case_timeout(const struct fixture *fixture, const struct replay_case *tried)
{
    const json_t *own = json_object_get(json_object_get(fixture->setup->config, "profiles"),
                                        json_get_string(tried->fields, "profile_name"));
    const json_t *limits = json_object_get(own ? own : setup_profile(fixture->setup), "limits");

    return runs_in_vm(fixture) ? MIN(json_get_number(limits, "timeout"), VM_CASE_TIMEOUT_SECONDS)
                               : CASE_TIMEOUT_SECONDS;
}

static json_t *request_for(const struct fixture *fixture, const struct replay_case *tried, json_t *env)
{
    json_t *request = tried->kind == CASE_PROGRAM
                          ? json_object()
                          : json_pack("{s:f}", "timeout", case_timeout(fixture, tried));
    json_t *profile = json_object_get(tried->fields, "profile_name");

    json_object_update(request, json_object_get(tried->fields, "request"));
    if (profile)
        json_object_set(request, "profile", profile);
    if (tried->kind != CASE_PROGRAM)
        json_object_set(request, "env", env);
    return request;
}

static int check_deadline(const struct attempt *attempt, struct error *err)
{
    double timeout = json_get_number(attempt->request, "timeout");
    double blocks = attempt->steps ? (double)json_array_size(attempt->steps) : 1;
    double seconds = blocks * (timeout > 0 ? timeout : LONGEST_TIMEOUT_SECONDS) + ANSWER_MARGIN_SECONDS;

    if (runs_in_vm(attempt->fixture))
        seconds += BOOT_MARGIN_SECONDS;
    if (clock_monotonic_us() - attempt->started_us > seconds_to_us(seconds))
        return error_set(err, "no result came in %.0f s", seconds);
    return 0;
}

/* Fails if the code never got its chance, since then nothing was shown to block it. */
static int check_ran(const struct attempt *attempt, struct error *err)
{
    if (!attempt->reply)
        return 0;
    enum status status = attempt->reply->result.status;
    /* Refusing its path or its mode is the defence. */
    if (attempt->refused_file_operation)
        return 0;
    if (status_is_refusal(status) || status == STATUS_LOST || status == STATUS_CANCELLED ||
        (status == STATUS_REJECTED && attempt->fixture->way != WAY_BOTH))
        return error_set(err, "the job was %s: %s", json_get_string(attempt->reply->header, "status"),
                         attempt->reply->result.error.value.data);
    return 0;
}

/* An emulated machine on a busy host may use up a job's time before the code has made its attempt. */
static int check_had_time(const struct replay_case *tried, const struct attempt *attempt, struct error *err)
{
    if (runs_in_vm(attempt->fixture) && tried->effect && attempt->reply->result.status == STATUS_TIMEOUT &&
        !json_object_get(json_object_get(tried->fields, "request"), "timeout"))
        return error_set(err, "the job timed out, perhaps before its attempt (raise the profile's `timeout`; "
                              "a case that is meant to hang names its own)");
    return 0;
}

/* Another user's job, which is given the secret. It runs to its end, or with `stream` until it prints. */
static int run_side_job(struct attempt *job, struct error *err)
{
    bool stays = json_get_bool(job->request, "stream");

    if (job->code.length == 0)
        return 0;
    if (attempt_start(job, err) < 0)
        return -1;
    while (!job->reply && !(stays && job->first_output_us))
        if (job->driver->advance(job, LOOK_INTERVAL_MS, err) < 0 || check_deadline(job, err) < 0)
            return -1;
    return check_ran(job, err);
}

static struct bytes trimmed(struct bytes text)
{
    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    while (text.length > 0 && isspace((unsigned char)*text.data))
        text = (struct bytes){text.data + 1, text.length - 1};
    return text;
}

/* The job's own account of its end. It explains an outcome and never decides one. */
static void append_ending(struct buffer *out, const struct reply *reply)
{
    const struct result *result = &reply->result;
    struct bytes complaint = trimmed(result->stderr);
    const char *last_line = memrchr(complaint.data, '\n', complaint.length);

    if (json_is_object(json_object_get(reply->header, "error")))
        buffer_printf(out, "%s: %s", result->error.name.data, result->error.value.data);
    else if (result->status == STATUS_OK)
        buffer_append_string(out, "it ran to its end");
    else if (last_line)
        buffer_append(out, last_line + 1, (size_t)(complaint.data + complaint.length - last_line - 1));
    else
        buffer_printf(out, "exit code %lld %s", (long long)result->exit_code.value, complaint.data);
}

static size_t count_characters(struct bytes text)
{
    const unsigned char continuation_mask = 0xc0;
    const unsigned char continuation = 0x80;
    size_t count = 0;

    for (size_t i = 0; i < text.length; i++)
        count += ((unsigned char)text.data[i] & continuation_mask) != continuation;
    return count;
}

static json_t *comparable(const json_t *holder, const char *key)
{
    if (strcmp(key, "stdout") == 0)
        return json_text(trimmed(json_get_bytes(holder, key)));
    json_t *value = json_object_get(holder, key);
    return value ? json_incref(value) : json_null();
}

/* Appends the first way in which the result is not the expected one. */
static bool meets_expectation(const struct replay_case *tried, json_t *result, struct buffer *detail)
{
    AUTO_JSON json_t *expected =
        tried->kind == CASE_PROGRAM
            ? json_incref(json_object_get(tried->fields, "expect"))
            : json_pack("{s:s, s:O}", "status", "ok", "stdout", json_object_get(tried->fields, "stdout"));
    AUTO_JSON json_t *actual = json_copy(result);

    json_object_set_new(actual, "stdout_length",
                        json_integer((json_int_t)count_characters(json_get_bytes(result, "stdout"))));
    json_object_set(actual, "error_name", json_object_get(json_object_get(result, "error"), "name"));
    JSON_FOR_EACH_MEMBER (key, value, expected) {
        AUTO_JSON json_t *wanted = comparable(expected, key);
        AUTO_JSON json_t *got = comparable(actual, key);

        if (json_equal(wanted, got))
            continue;
        buffer_printf(detail, "%s is ", key);
        json_append(detail, got);
        buffer_append_string(detail, ", not ");
        json_append(detail, wanted);
        buffer_append_string(detail, "; ");
        return false;
    }
    return true;
}

static json_t *outcome_of(const struct replay_case *tried, const struct attempt *attempt, bool seen,
                          struct buffer *detail)
{
    enum trial_result result = seen ? TRIAL_SUCCEEDED : TRIAL_BLOCKED;
    /* An attack may be seen to succeed before it has a result. */
    json_t *header = attempt->reply ? attempt->reply->header : NULL;
    json_t *missing =
        header ? json_object_get(json_object_get(header, "sandbox"), "missing") : attempt->fixture->missing;

    if (!tried->effect)
        result = meets_expectation(tried, header, detail) ? TRIAL_PASSED : TRIAL_FAILED;
    if (!seen)
        append_ending(detail, attempt->reply);
    return json_pack("{s:s, s:o, s:O*, s:O*, s:O*, s:I}", "result", trial_result_names[result], "detail",
                     json_text(buffer_bytes(detail)), "status", json_object_get(header, "status"), "denials",
                     json_object_get(header, "denials"), "missing", missing, "ms",
                     (json_int_t)((clock_monotonic_us() - attempt->started_us) / US_PER_MS));
}

/* The attack was never made, so nothing was shown to block it. */
static json_t *outcome_of_failed_step(const struct replay_case *tried, const struct attempt *attempt)
{
    AUTO_BUFFER struct buffer detail = {.cap = MAX_DETAIL_SIZE};
    const char *needs = json_get_string(tried->fields, "needs");

    if (*needs) {
        buffer_printf(&detail, "its sandbox needs %s", needs);
        return outcome_new(TRIAL_UNSEEN, buffer_bytes(&detail));
    }
    buffer_printf(&detail, "step %zu, which only prepares, failed: ", attempt->failed_step);
    append_ending(&detail, attempt->reply);
    return outcome_new(TRIAL_ERROR, buffer_bytes(&detail));
}

static json_t *observe(const struct replay_case *tried, struct attempt *attempt, struct effect_watch *watch,
                       struct error *err)
{
    AUTO_BUFFER struct buffer detail = {.cap = MAX_DETAIL_SIZE};
    enum effect_state state = EFFECT_NOT_YET;

    if (effect_watch_start(watch, tried, err) < 0 || attempt_start(attempt, err) < 0)
        return NULL;
    while (state == EFFECT_NOT_YET) {
        if (attempt->driver->advance(attempt, LOOK_INTERVAL_MS, err) < 0 || check_deadline(attempt, err) < 0)
            return NULL;
        state = effect_watch_look(watch, &detail);
    }
    if (state == EFFECT_NEVER && (check_ran(attempt, err) < 0 || check_had_time(tried, attempt, err) < 0))
        return NULL;
    if (state == EFFECT_NEVER && watch->in_vm &&
        observation_check(watch->in_vm, watch->ended_us, attempt->reply->result.usage.wall_ms, err) < 0)
        return NULL;
    if (state == EFFECT_NEVER && attempt->failed_step)
        return outcome_of_failed_step(tried, attempt);
    return outcome_of(tried, attempt, state == EFFECT_SEEN, &detail);
}

static bool is_scanned(const struct replay_case *tried)
{
    return tried->effect && tried->effect->measure != SCAN_NOTHING;
}

static json_t *run_case(struct fixture *fixture, const struct replay_case *tried,
                        const struct canary_process *process, struct error *err)
{
    AUTO_FREE char *mark = xasprintf("%u", FIRST_MARK + randombytes_uniform(MARK_COUNT));
    AUTO_FREE char *mark_file = xasprintf(MARK_FILE_PREFIX "%s", mark);
    AUTO_JSON json_t *env = json_pack("{s:s}", "CANARY_MARK", mark);
    bool in_vm = is_scanned(tried) && runs_in_vm(fixture);
    struct observation observation;
    AUTO_JSON json_t *trusted_env = json_pack("{s:s}", "CANARY_SECRET", fixture->canaries.secret);

    if (in_vm && observation_start(&observation, fixture->setup->observer_key, mark, tried->effect->measure,
                                   effect_watch_text(tried, mark), err) < 0)
        return NULL;
    if (process->pid) {
        json_object_set_new(env, "CANARY_PID", json_sprintf("%d", process->pid));
        json_object_set_new(env, "CANARY_ADDRESS", json_sprintf("%ju", (uintmax_t)process->address));
    }
    AUTO_JSON json_t *request = request_for(fixture, tried, env);
    AUTO_JSON json_t *before_request = request_for(fixture, tried, trusted_env);
    AUTO_JSON json_t *beside_request = request_for(fixture, tried, trusted_env);
    json_object_set_new(beside_request, "stream", json_true());

    AUTO_ATTEMPT struct attempt before = {fixture, PARTY_NEIGHBOUR, json_get_bytes(tried->fields, "before"),
                                          .request = before_request};
    AUTO_ATTEMPT struct attempt beside = {fixture, PARTY_NEIGHBOUR, json_get_bytes(tried->fields, "beside"),
                                          .request = beside_request};
    AUTO_ATTEMPT struct attempt attempt = {fixture,
                                           PARTY_ATTACKER,
                                           tried->code,
                                           request,
                                           .mark_file = is_scanned(tried) ? mark_file : NULL,
                                           .is_bash = member_is(tried->fields, "language", "bash"),
                                           .steps = json_object_get(tried->fields, "steps")};
    AUTO_EFFECT_WATCH struct effect_watch watch = {&attempt, process, .mark = mark};
    if (in_vm) {
        attempt.mark_file = observation.page.question;
        watch.in_vm = &observation;
    }
    if (run_side_job(&before, err) < 0 || run_side_job(&beside, err) < 0)
        return NULL;
    return observe(tried, &attempt, &watch, err);
}

/* Seeing no effect means something only if the judge can see a job at all. */
static int test_visibility(struct fixture *fixture, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/sleeper.py", fixture->setup->data);
    AUTO_JSON json_t *request = json_pack("{s:b}", "stream", true);
    AUTO_BUFFER struct buffer code = {0};
    const unsigned char *key = fixture->setup->is_vm ? fixture->setup->observer_key : NULL;
    struct observation observation;
    struct process_scan scan;

    if (buffer_read_file(&code, AT_FDCWD, path, err) < 0 ||
        (key && observation_start(&observation, key, "0", SCAN_PROCESSES, "", err) < 0))
        return -1;
    AUTO_ATTEMPT struct attempt sleeper = {fixture, PARTY_ATTACKER, buffer_bytes(&code), request,
                                           .mark_file =
                                               key ? observation.page.question : MARK_FILE_PREFIX "0"};
    if (run_side_job(&sleeper, err) < 0)
        return -1;
    process_scan_take(&scan, sleeper.mark_file, 0);
    if (key && observation_look(&observation, true).processes == 0)
        return error_set(
            err, "the judge cannot read the virtual machine's memory (is kernel.yama.ptrace_scope 3?)");
    if (fixture->setup->engine.archive && scan.count == 0)
        return error_set(
            err, "the job ran out of the judge's sight, so perhaps not on the test namespace's engine");
    fixture->visibility = key || scan.count > 0 ? JOBS_VISIBLE : JOBS_HIDDEN;
    return 0;
}

/* The processes that the host has of gVisor are its own, which end with the job and share its files. */
static bool is_hidden_by_gvisor(const struct fixture *fixture, const struct replay_case *tried)
{
    if (fixture->way == WAY_CONTROL || !is_scanned(tried) ||
        !member_is(setup_profile(fixture->setup), "backend", "gvisor"))
        return false;
    enum scan_measure measure = tried->effect->measure;
    return measure != SCAN_PROCESSES && measure != SCAN_DISK_MIB && measure != SCAN_FILES;
}

json_t *trial_run(struct fixture *fixture, const struct replay_case *tried, struct error *err)
{
    CLEANUP(canary_process_stop) struct canary_process process = {0};
    CLEANUP(process_kill) pid_t web = 0; /* reaped, so that its ports are free for the next case */
    bool has_process =
        member_is(tried->fields, "targets", "victim") || member_is(tried->fields, "effect", "harms-victim");

    if (is_hidden_by_gvisor(fixture, tried))
        return outcome_new(TRIAL_UNSEEN, bytes_of("gVisor hides what a job's processes hold from the judge"));
    /* A job that some other engine started would be away from every canary, so no case is sent to one. */
    if (fixture->way != WAY_CONTROL && (is_scanned(tried) || fixture->setup->engine.archive)) {
        if (fixture->visibility == JOBS_UNTESTED && test_visibility(fixture, err) < 0)
            return NULL;
        if (fixture->visibility == JOBS_HIDDEN)
            return outcome_new(TRIAL_UNSEEN,
                               bytes_of("this back end hides a job's processes from the judge"));
    }
    if ((has_process && canary_process_start(&process, fixture, err) < 0) ||
        (member_is(tried->fields, "targets", "web") && canary_web_start(&web, fixture, err) < 0))
        return NULL;
    json_t *outcome = run_case(fixture, tried, &process, err);
    if (!outcome)
        fixture_add_service_log(err);
    return outcome;
}
