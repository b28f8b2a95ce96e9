#include "executor/job/outcome.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "protocol/json_result.h"

/* As shells report a death by signal. */
enum {
    SIGNAL_EXIT_BASE = 128
};

static double seconds(int64_t us)
{
    return (double)us / US_PER_SECOND;
}

static void fail_on_limit(json_t *result, const char *name, const struct job_limits *limits)
{
    json_object_set_new(result, "limit", json_string(name));
    if (strcmp(name, "memory") == 0)
        json_result_fail(result, "limit", NULL,
                         "The code needed more than its %zu MiB of memory. Work on less data at a time.",
                         limits->memory_bytes / MIB);
    else if (strcmp(name, "cpu") == 0)
        json_result_fail(result, "limit", NULL,
                         "The code used up its %g s of CPU time. Do less work, or use a faster method.",
                         seconds(limits->cpu_us));
    else if (strcmp(name, "disk") == 0)
        json_result_fail(result, "limit", NULL,
                         "The code filled its %zu MiB of disk space. Write fewer or smaller files.",
                         limits->disk_bytes / MIB);
    else if (strcmp(name, "processes") == 0)
        json_result_fail(result, "limit", NULL,
                         "The code tried to run more than %lld processes and threads at once. Use fewer.",
                         (long long)limits->processes);
    else
        json_result_fail(result, "limit", NULL,
                         "The code printed more than %zu KiB. Print a summary, or write a file.",
                         limits->output_bytes * OUTPUT_FLOOD_FACTOR / KIB);
}

static void apply_intervention(const struct outcome *outcome, const struct job_limits *limits, json_t *result)
{
    switch (outcome->intervention) {
    case INTERVENTION_TIMEOUT:
        json_result_fail(result, "timeout", NULL,
                         "The code was stopped after %g s. Make it finish sooner, or split the work.",
                         seconds(limits->timeout_us));
        break;
    case INTERVENTION_CANCEL:
        json_result_fail(result, "cancelled", NULL, "The caller cancelled the job.");
        break;
    case INTERVENTION_CPU:
        fail_on_limit(result, "cpu", limits);
        break;
    case INTERVENTION_MEMORY:
        fail_on_limit(result, "memory", limits);
        break;
    case INTERVENTION_OUTPUT:
        fail_on_limit(result, "output", limits);
        break;
    case INTERVENTION_VIOLATION:
        json_result_fail(result, "killed", NULL, "The code was killed: it %s.", outcome->detail);
        break;
    default:
        json_result_fail(result, "lost", NULL,
                         "The sandbox failed while the code ran, so its result is unknown: %s",
                         outcome->detail);
    }
}

static int exit_code_of(const struct outcome *outcome)
{
    if (outcome->report)
        return outcome->report->exit_code;
    return WIFEXITED(outcome->wait_status) ? WEXITSTATUS(outcome->wait_status)
                                           : SIGNAL_EXIT_BASE + WTERMSIG(outcome->wait_status);
}

/* NULL when no limit explains the failure. A job that copes with a refusal and exits with 0 is ok. */
static const char *limit_behind(const struct outcome *outcome, int signal_number)
{
    enum report_cause cause = outcome->report ? outcome->report->cause : CAUSE_NONE;

    if (cause == CAUSE_MEMORY)
        return "memory";
    if (cause == CAUSE_DISK)
        return "disk";
    if (signal_number == SIGXCPU)
        return "cpu";
    return outcome->usage.refused_forks > 0 ? "processes" : NULL;
}

static void apply_failure(const struct outcome *outcome, const struct job_limits *limits, json_t *result)
{
    const struct report *report = outcome->report;
    int signal_number = !report && WIFSIGNALED(outcome->wait_status) ? WTERMSIG(outcome->wait_status) : 0;
    const char *limit = limit_behind(outcome, signal_number);

    if (limit)
        fail_on_limit(result, limit, limits);
    else if (signal_number == SIGSYS)
        json_result_fail(result, "killed", NULL, "The code was killed: it made a forbidden system call.");
    else if (signal_number)
        json_result_fail(result, "error", "SystemExit", "The interpreter was ended by signal %d (%s).",
                         signal_number, strsignal(signal_number));
    else if (!report || !report->error)
        json_result_fail(result, "error", "SystemExit", "%d", exit_code_of(outcome));
    else
        json_object_set_new(result, "status", json_string("error"));
}

static void apply_status(const struct outcome *outcome, const struct job_limits *limits, json_t *result)
{
    const struct report *report = outcome->report;

    if (outcome->intervention != INTERVENTION_NONE) {
        apply_intervention(outcome, limits, result);
    } else if (outcome->usage.memory_kills > 0) {
        fail_on_limit(result, "memory", limits);
    } else if (outcome->may_reject && report && report->error &&
               (report->cause == CAUSE_SYNTAX || report->cause == CAUSE_UNSEEN_NAME)) {
        json_object_set_new(result, "status", json_string("rejected"));
        json_object_set_new(report->error, "name",
                            json_string(report->cause == CAUSE_SYNTAX ? "SyntaxError" : "GateFailure"));
    } else {
        json_object_set_new(result, "exit_code", json_integer(exit_code_of(outcome)));
        if (exit_code_of(outcome) == 0)
            json_object_set_new(result, "error", json_null());
        else
            apply_failure(outcome, limits, result);
    }
}

void outcome_apply(const struct outcome *outcome, const struct job_limits *limits, json_t *result)
{
    /* Where the code was when it was stopped helps a model too. */
    AUTO_JSON json_t *traceback = json_incref(json_object_get(json_object_get(result, "error"), "traceback"));

    apply_status(outcome, limits, result);
    if (traceback)
        json_object_set(json_object_get(result, "error"), "traceback", traceback);
}
