#include "audit/commit_queue.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "audit/deferred.h"
#include "audit/health.h"
#include "audit/job_handlers.h"
#include "audit/outbox.h"
#include "audit/store/wal.h"
#include "common/log.h"

/* Stored results can be large, so only this much of them is held for a scheduler that is slow to read. */
#define MAX_UNSENT_BYTES (32 * MIB)

enum {
    RETRY_US = 200 * US_PER_MS,
    BACKLOG_POLL_US = 2 * US_PER_MS,
    /* Once this has passed, what is left waits for the next turn of the loop, which must answer pings. */
    TURN_US = 500 * US_PER_MS
};

struct request_kind {
    const struct message_type *request;
    const struct message_type *answer; /* or NULL */
    log_handler *handle;
    /* For when it cannot be stored. Without this it is tried again. */
    void (*refuse)(struct log_request *request, const char *why);
    bool ends_jobs; /* while one of these cannot be stored, no new job may start */
};

static const struct request_kind kinds[] = {
    {&admit_message, &admitted_answer, handle_admit, refuse_admit, false},
    {&finish_message, &finished_answer, handle_finish, NULL, true},
    {&note_message, &noted_answer, handle_note, refuse_note, false},
    {&refuse_message, &refused_answer, handle_refuse, refuse_refusal, false},
    {&defer_message, &deferred_answer, handle_defer, NULL, true},
    {&resume_message, &resumed_answer, handle_resume, NULL, false},
    {&forget_message, NULL, handle_forget, NULL, false},
    {&fetch_message, &fetched_answer, handle_fetch, NULL, false},
    {&claim_message, &claimed_answer, handle_claim, NULL, false},
    {&unclaim_message, NULL, handle_unclaim, NULL, false},
    {&next_message, &next_answer, handle_next, NULL, false},
    {&recover_message, &recovered_answer, handle_recover, NULL, true},
};
static const struct request_kind withdrawal = {&admit_message, NULL, handle_withdraw, NULL, true};

struct queued_request {
    TAILQ_ENTRY(queued_request) entry;
    const struct request_kind *kind;
    struct log_request request;
    bool orphaned; /* its link is gone, so nobody waits for the answer */
    bool in_doubt; /* it was in a commit that failed, which may have taken effect */
};

TAILQ_HEAD(request_list, queued_request);

struct commit_queue {
    struct role *role;
    struct audit_log *log;
    loop_callback *after_work;
    void *context;
    struct link *link;
    struct request_list arrived;
    struct request_list failed;
    bool recovery_failed;
    struct health *health;
    struct timer *resume;
    struct timer *retry;
    struct error failure; /* the last one */
};

static void queued_delete(struct queued_request *queued)
{
    body_release(&queued->request.answer_parts);
    buffer_release(&queued->request.seal);
    message_delete(queued->request.message);
    free(queued);
}

static void send_answer(struct commit_queue *queue, const struct queued_request *queued)
{
    const struct body *body = &queued->request.answer_parts;

    if (queued->kind->answer && !queued->orphaned)
        link_send_in_lane(queue->link, json_get_string(queued->request.message->header, "tenant"),
                          message_header(queued->kind->answer, &queued->request.answer), body->parts,
                          body->count, NULL);
    if (queued->kind->handle == handle_recover)
        health_repeat(queue->health);
}

static void start_if_stopped(struct timer *timer, int64_t delay_us)
{
    if (!timer_is_running(timer))
        timer_start(timer, delay_us);
}

static bool may_admit(struct commit_queue *queue, const struct queued_request *queued)
{
    /* A `close` frees resources, so it may use the reserve. A `recover` that came later would end it. */
    if (queued->kind->handle == handle_admit && queued->request.admit->op == OP_CLOSE)
        return !queue->recovery_failed;
    if (queue->log->failed_endings == 0 && wal_check_room(queue->log->chain.db->wal, &queue->failure) == 0)
        return true;
    health_set(queue->health, queue->failure.message);
    return false;
}

/* Handles up to `limit` requests from the front of the queue, and counts them in `handled`. */
static int handle_requests(struct commit_queue *queue, size_t limit, size_t *handled)
{
    int64_t deadline_us = clock_monotonic_us() + TURN_US;
    size_t unsent = 0;
    struct queued_request *queued;

    TAILQ_FOREACH (queued, &queue->arrived, entry) {
        struct body *answer_parts = &queued->request.answer_parts;

        int64_t added_before = queue->log->chain.added_bytes;

        if (queued->kind->handle == handle_admit || queued->kind->handle == handle_refuse)
            queue->log->refusal = may_admit(queue, queued) ? NULL : queue->failure.message;
        body_release(answer_parts); /* from an earlier try */
        if (queued->kind->handle(queue->log, &queued->request, &queue->failure) < 0)
            return -1;
        queued->request.answer.stored = queue->log->chain.added_bytes - added_before;
        for (size_t i = 0; i < answer_parts->count; i++)
            unsent += answer_parts->parts[i].length;
        if (++*handled == limit || unsent > MAX_UNSENT_BYTES || clock_monotonic_us() > deadline_us)
            break;
    }
    return 0;
}

static struct queued_request *take_first(struct request_list *requests)
{
    struct queued_request *first = TAILQ_FIRST(requests);

    if (first)
        TAILQ_REMOVE(requests, first, entry);
    return first;
}

/* One transaction. On failure the requests stay in the queue. */
static int commit_requests(struct commit_queue *queue, size_t limit)
{
    struct chain *chain = &queue->log->chain;
    size_t count = 0;

    if (chain_begin(chain, &queue->failure) < 0 || handle_requests(queue, limit, &count) < 0) {
        chain_rollback(chain);
        return -1;
    }
    if (chain_commit(chain, &queue->failure) < 0) {
        for (struct queued_request *queued = TAILQ_FIRST(&queue->arrived); count-- > 0;
             queued = TAILQ_NEXT(queued, entry))
            queued->in_doubt = true;
        chain_rollback(chain);
        return -1;
    }
    while (count-- > 0) {
        struct queued_request *queued = take_first(&queue->arrived);

        if (queued->kind->handle == handle_admit && queued->request.answer.stored > 0 &&
            queued->request.admit->op != OP_CLOSE && !queue->log->refusal)
            health_set(queue->health, NULL);
        send_answer(queue, queued);
        queued_delete(queued);
    }
    return 0;
}

static void give_up_for_now(struct commit_queue *queue, struct queued_request *queued)
{
    body_release(&queued->request.answer_parts);
    health_set(queue->health, queue->failure.message);
    if (queued->kind->refuse) {
        queued->kind->refuse(&queued->request, queue->failure.message);
        send_answer(queue, queued);
        if (queued->kind->handle != handle_admit || !queued->in_doubt) {
            queued_delete(queued);
            return;
        }
        queued->kind = &withdrawal;
    }
    queue->log->failed_endings += queued->kind->ends_jobs;
    queue->recovery_failed |= queued->kind->handle == handle_recover;
    TAILQ_INSERT_TAIL(&queue->failed, queued, entry);
    start_if_stopped(queue->retry, RETRY_US);
}

/* After a group failed: alone, a request that cannot be stored takes no other with it. */
static void commit_one_by_one(struct commit_queue *queue)
{
    int64_t deadline_us = clock_monotonic_us() + TURN_US;

    while (!TAILQ_EMPTY(&queue->arrived)) {
        bool failed = commit_requests(queue, 1) < 0;
        bool late = clock_monotonic_us() > deadline_us;

        /* The scheduler sends all that is unanswered to the next process. */
        if (queue->log->chain.db->locked_out) {
            role_fail(queue->role, &queue->failure);
            return;
        }
        if (failed)
            give_up_for_now(queue, take_first(&queue->arrived));
        /* A store that fails slowly would keep each of the others waiting as long. */
        while (failed && late && !TAILQ_EMPTY(&queue->arrived))
            give_up_for_now(queue, take_first(&queue->arrived));
        if (late)
            return;
    }
}

static void report(void *context)
{
    struct commit_queue *queue = context;

    health_report(queue->health, queue->link);
    queue->after_work(queue->context);
}

static void work(void *context)
{
    struct commit_queue *queue = context;
    bool backed_up = queue->link && link_backlog(queue->link) > MAX_UNSENT_BYTES;

    if (!backed_up && !TAILQ_EMPTY(&queue->arrived) && commit_requests(queue, SIZE_MAX) < 0)
        commit_one_by_one(queue);
    if (!TAILQ_EMPTY(&queue->arrived))
        start_if_stopped(queue->resume, backed_up ? BACKLOG_POLL_US : 0);
    report(queue);
}

/* They go back in front, in their order: a `recover` must not see the jobs that were admitted after it. */
static void requeue_failed(struct commit_queue *queue)
{
    TAILQ_CONCAT(&queue->failed, &queue->arrived, entry);
    TAILQ_CONCAT(&queue->arrived, &queue->failed, entry);
    queue->log->failed_endings = 0;
    queue->recovery_failed = false;
}

static void on_retry(void *context)
{
    requeue_failed(context);
    work(context);
}

static void on_message(void *context, struct message *message)
{
    struct commit_queue *queue = context;
    const struct request_kind *kind = NULL;
    struct error why;

    for (size_t i = 0; i < COUNT_OF(kinds) && !kind; i++)
        if (message_is(message, kinds[i].request->name))
            kind = &kinds[i];

    const void *parsed = kind ? message_parse(message, kind->request) : NULL;
    if (parsed) {
        struct queued_request *queued = xmalloc(sizeof(*queued));

        *queued = (struct queued_request){.kind = kind, .request = {.message = message, .parsed = parsed}};
        TAILQ_INSERT_TAIL(&queue->arrived, queued, entry);
        return;
    }
    if (kind) {
        error_format(&why, 0, "the scheduler sent a malformed %s message", message->type);
        role_fail(queue->role, &why);
    } else {
        log_warning("unexpected message %s from the scheduler", message->type);
    }
    message_delete(message);
}

/*
 * A scheduler that lives on asks again. If it died, results that are still unstored are the only copy, so
 * they stay; a claim on its behalf would only lose a result.
 */
static void drop_link(void *context, const struct error *why)
{
    struct commit_queue *queue = context;
    struct request_list kept = TAILQ_HEAD_INITIALIZER(kept);

    link_drop(&queue->link, "scheduler", why);
    requeue_failed(queue);
    for (struct queued_request *queued; (queued = take_first(&queue->arrived));) {
        queued->orphaned = true;
        if (queued->kind->ends_jobs || queued->kind->handle == handle_unclaim ||
            queued->kind->handle == handle_forget || queued->kind->handle == handle_refuse)
            TAILQ_INSERT_TAIL(&kept, queued, entry);
        else
            queued_delete(queued);
    }
    TAILQ_CONCAT(&queue->arrived, &kept, entry);
    start_if_stopped(queue->resume, 0);
}

struct commit_queue *commit_queue_new(struct role *role, struct audit_log *log, loop_callback *after_work,
                                      void *context)
{
    struct commit_queue *queue = xmalloc(sizeof(*queue));

    *queue = (struct commit_queue){.role = role, .log = log, .after_work = after_work, .context = context};
    TAILQ_INIT(&queue->arrived);
    TAILQ_INIT(&queue->failed);
    queue->resume = timer_new(role_loop(role), work, queue);
    queue->retry = timer_new(role_loop(role), on_retry, queue);
    queue->health = health_new(role, log, report, queue);
    return queue;
}

void commit_queue_attach(struct commit_queue *queue, int fd)
{
    struct link_options options = {
        .trust = LINK_TRUSTED,
        .on_message = on_message,
        .on_close = drop_link,
        .on_idle = work,
        .context = queue,
    };

    drop_link(queue, NULL);
    queue->link = link_new(role_loop(queue->role), fd, &options);
}

void commit_queue_delete(struct commit_queue *queue)
{
    drop_link(queue, NULL);
    work(queue); /* a last chance for results that are still unstored */
    requeue_failed(queue);
    for (struct queued_request *queued; (queued = take_first(&queue->arrived));)
        queued_delete(queued);
    health_delete(queue->health);
    timer_free(queue->resume);
    timer_free(queue->retry);
    free(queue);
}
