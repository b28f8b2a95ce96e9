#include "executor/job/termination.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "common/clock.h"

/* A cgroup that meets its own limit has a peak all but equal to it. */
#define NEAR_THE_LIMIT 0.9

static void fail_on_limit(struct result *result, enum limit limit, const struct job_limits *limits)
{
    result->limit = limit;
    if (limit == LIMIT_MEMORY)
        result_fail(result, STATUS_LIMIT, NULL,
                    "The code needed more than its %zu MiB of memory. Work on less data at a time.",
                    limits->memory_bytes / MIB);
    else if (limit == LIMIT_CPU)
        result_fail(result, STATUS_LIMIT, NULL,
                    "The code used up its %g s of CPU time. Do less work, or use a faster method.",
                    (double)limits->cpu_us / US_PER_SECOND);
    else if (limit == LIMIT_DISK)
        result_fail(result, STATUS_LIMIT, NULL,
                    "The code filled its %zu MiB of disk space. Write fewer or smaller files.",
                    limits->disk_bytes / MIB);
    else if (limit == LIMIT_PROCESSES)
        result_fail(result, STATUS_LIMIT, NULL,
                    "The code tried to run more than %lld processes and threads at once. Use fewer.",
                    (long long)limits->processes);
    else
        result_fail(result, STATUS_LIMIT, NULL,
                    "The code printed more than %zu KiB. Print a summary, or write a file.",
                    limits->output_bytes * OUTPUT_FLOOD_FACTOR / KIB);
}

/* The kernel counts a kill in the victim's cgroup, whoever's memory ran out. */
static void fail_on_memory(struct result *result, struct cgroup_usage usage, const struct job_limits *limits)
{
    if (usage.memory_kills == 0 || usage.peak_memory_bytes == 0 ||
        (double)usage.peak_memory_bytes >= NEAR_THE_LIMIT * (double)limits->memory_bytes) {
        fail_on_limit(result, LIMIT_MEMORY, limits);
        return;
    }
    result->limit = LIMIT_MEMORY;
    result_fail(result, STATUS_LIMIT, NULL,
                HOST_OUT_OF_MEMORY ", and stopped the code when it had used %zu of its %zu MiB. Try again "
                                   "later, or work on less data at a time.",
                (size_t)usage.peak_memory_bytes / MIB, limits->memory_bytes / MIB);
}

static void apply_intervention(const struct termination *end, const struct job_limits *limits,
                               struct result *result)
{
    switch (end->intervention) {
    case INTERVENTION_TIMEOUT:
        result_fail(result, STATUS_TIMEOUT, NULL,
                    "The code was stopped after %g s. Make it finish sooner, or split the work.",
                    (double)limits->timeout_us / US_PER_SECOND);
        break;
    case INTERVENTION_CANCEL:
        result_fail(result, STATUS_CANCELLED, NULL, "The caller cancelled the job.");
        break;
    case INTERVENTION_CPU:
        fail_on_limit(result, LIMIT_CPU, limits);
        break;
    case INTERVENTION_MEMORY:
        fail_on_memory(result, end->usage, limits);
        break;
    case INTERVENTION_OUTPUT:
        fail_on_limit(result, LIMIT_OUTPUT, limits);
        break;
    case INTERVENTION_VIOLATION:
        result_fail(result, STATUS_KILLED, NULL, "The code was killed: it %s.", end->detail);
        break;
    default:
        result_fail(result, STATUS_LOST, NULL,
                    "The sandbox failed while the code ran, so its result is unknown: %s", end->detail);
    }
}

static int exit_code_of(const struct termination *end)
{
    if (end->reply)
        return (int)end->reply->exit_code;
    return WIFEXITED(end->wait_status) ? WEXITSTATUS(end->wait_status)
                                       : SIGNAL_EXIT_BASE + WTERMSIG(end->wait_status);
}

/* LIMIT_NONE if none explains the failure. A job that copes with a refusal and exits with 0 is ok. */
static enum limit limit_behind(const struct termination *end, int signal_number)
{
    enum failure_cause cause = end->reply ? end->reply->cause : CAUSE_NONE;

    if (cause == CAUSE_MEMORY)
        return LIMIT_MEMORY;
    if (cause == CAUSE_DISK)
        return LIMIT_DISK;
    if (signal_number == SIGXCPU)
        return LIMIT_CPU;
    return end->usage.refused_forks > 0 ? LIMIT_PROCESSES : LIMIT_NONE;
}

static void apply_failure(const struct termination *end, const struct job_limits *limits,
                          struct result *result)
{
    int signal_number = !end->reply && WIFSIGNALED(end->wait_status) ? WTERMSIG(end->wait_status) : 0;
    enum limit limit = limit_behind(end, signal_number);

    if (limit != LIMIT_NONE)
        fail_on_limit(result, limit, limits);
    else if (signal_number == SIGSYS)
        result_fail(result, STATUS_KILLED, NULL, "The code was killed: it made a forbidden system call.");
    else if (signal_number)
        result_fail(result, STATUS_ERROR, "SystemExit", ENDED_BY_SIGNAL " %d (%s).", signal_number,
                    strsignal(signal_number));
    else if (!result->error.name.data)
        result_fail(result, STATUS_ERROR, "SystemExit", "%d", exit_code_of(end));
    else
        result->status = STATUS_ERROR;
}

static void apply_status(const struct termination *end, const struct job_limits *limits,
                         struct result *result)
{
    enum failure_cause cause = end->reply ? end->reply->cause : CAUSE_NONE;

    if (end->intervention != INTERVENTION_NONE) {
        apply_intervention(end, limits, result);
    } else if (end->usage.memory_kills > 0) {
        fail_on_memory(result, end->usage, limits);
    } else if (end->may_reject && result->error.name.data &&
               (cause == CAUSE_SYNTAX || cause == CAUSE_UNSEEN_NAME)) {
        result->status = STATUS_REJECTED;
        result->error.name = bytes_of(cause == CAUSE_SYNTAX ? "SyntaxError" : "GateFailure");
    } else {
        result->exit_code = (struct optional_integer){true, exit_code_of(end)};
        if (exit_code_of(end) == 0)
            result->error = (struct failure){0};
        else
            apply_failure(end, limits, result);
    }
}

void termination_apply(const struct termination *end, const struct job_limits *limits, struct result *result)
{
    /* Where the code was when it was stopped helps a model too. */
    struct bytes traceback = result->error.traceback;

    apply_status(end, limits, result);
    if (result->session.restarted && result->status != STATUS_OK && result->error.name.data)
        result->error.value = bytes_of(
            arena_printf(&result->memory,
                         "%s\nThe interpreter was restarted: its variables are gone, and the files are kept.",
                         result->error.value.data));
    if (traceback.data && result->error.name.data)
        result->error.traceback = traceback;
}
