#include "audit/sink.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "audit/outbox.h"
#include "common/clock.h"
#include "common/log.h"
#include "protocol/link.h"

/* Stored results can be large, so only this much of them is held for a scheduler that is slow to read. */
#define MAX_UNSENT_BYTES (32 * MIB)

enum {
    RETRY_US = 200 * US_PER_MS,
    BACKLOG_POLL_US = 2 * US_PER_MS,
    /* Once this has passed, what is left waits for the next turn of the loop, which must answer pings. */
    TURN_US = 500 * US_PER_MS
};

struct operation {
    const char *type;
    ledger_handler *handle;
    /* The answer when it cannot be stored. Without one it is tried again. */
    json_t *(*refuse)(const struct message *request, const char *why);
    bool ends_jobs; /* while one of these cannot be stored, no new job may start */
};

static const struct operation operations[] = {
    {"admit", ledger_admit, ledger_refuse_admit, false},
    {"finish", ledger_finish, NULL, true},
    {"note", ledger_note, ledger_refuse_note, false},
    {"fetch", ledger_fetch, NULL, false},
    {"claim", outbox_claim, NULL, false},
    {"unclaim", outbox_unclaim, NULL, false},
    {"next", outbox_next, NULL, false},
    {"recover", ledger_recover, NULL, true},
};
static const struct operation withdrawal = {"withdraw", ledger_withdraw, NULL, true};

struct request {
    TAILQ_ENTRY(request) entry;
    const struct operation *operation;
    struct message *message;
    struct answer answer;
    bool orphaned; /* its link is gone, so nobody waits for the answer */
    bool in_doubt; /* it was in a commit that failed, which may have taken effect */
};

TAILQ_HEAD(requests, request);

struct sink {
    struct event_base *loop;
    struct ledger *ledger;
    void (*after_work)(void *context);
    void *context;
    struct link *link;
    struct requests arrived;
    struct requests failed;
    size_t failed_endings;
    struct event *resume;
    struct event *retry;
    struct error failure; /* the last one */
    bool refusing;
};

static void clear_answer(struct request *request)
{
    json_release(&request->answer.header);
    body_release(&request->answer.body);
}

static void request_delete(struct request *request)
{
    clear_answer(request);
    message_delete(request->message);
    free(request);
}

static void answer_and_delete(struct sink *sink, struct request *request)
{
    const struct answer *answer = &request->answer;

    if (answer->header && !request->orphaned)
        link_send(sink->link, json_incref(answer->header), answer->body.parts, answer->body.count);
    request_delete(request);
}

static void start_timer(struct event *timer, int64_t delay_us)
{
    struct timeval delay = clock_timeval(delay_us);

    if (!evtimer_pending(timer, NULL))
        evtimer_add(timer, &delay);
}

/* Logs only changes, since a full disk refuses thousands of jobs a second. */
static void set_refusing(struct sink *sink, bool refusing)
{
    if (refusing && !sink->refusing)
        log_error("cannot record new jobs: %s", sink->failure.message);
    if (!refusing && sink->refusing)
        log_info("recording jobs again");
    sink->refusing = refusing;
}

static bool may_admit(struct sink *sink)
{
    struct database *db = sink->ledger->chain.db;

    return sink->failed_endings == 0 &&
           (!db->driver->check_room || db->driver->check_room(db, &sink->failure) == 0);
}

static size_t answer_size(const struct answer *answer)
{
    size_t size = 0;

    for (size_t i = 0; i < answer->body.count; i++)
        size += answer->body.parts[i].length;
    return size;
}

/* Handles up to `limit` requests from the front of the queue, and counts them in `handled`. */
static int handle_requests(struct sink *sink, size_t limit, size_t *handled)
{
    int64_t deadline_us = clock_monotonic_us() + TURN_US;
    size_t unsent = 0;
    struct request *request;

    TAILQ_FOREACH (request, &sink->arrived, entry) {
        if (request->operation->handle == ledger_admit)
            sink->ledger->refusal = may_admit(sink) ? NULL : sink->failure.message;
        clear_answer(request);
        if (request->operation->handle(sink->ledger, request->message, &request->answer, &sink->failure) < 0)
            return -1;
        unsent += answer_size(&request->answer);
        if (++*handled == limit || unsent > MAX_UNSENT_BYTES || clock_monotonic_us() > deadline_us)
            break;
    }
    return 0;
}

static struct request *take_first(struct requests *requests)
{
    struct request *first = TAILQ_FIRST(requests);

    if (first)
        TAILQ_REMOVE(requests, first, entry);
    return first;
}

/* One transaction. On failure the requests stay in the queue. */
static int commit_requests(struct sink *sink, size_t limit)
{
    struct chain *chain = &sink->ledger->chain;
    size_t count = 0;

    if (chain_begin(chain, &sink->failure) < 0 || handle_requests(sink, limit, &count) < 0) {
        chain_rollback(chain);
        return -1;
    }
    if (chain_commit(chain, &sink->failure) < 0) {
        for (struct request *request = TAILQ_FIRST(&sink->arrived); count-- > 0;
             request = TAILQ_NEXT(request, entry))
            request->in_doubt = true;
        chain_rollback(chain);
        return -1;
    }
    while (count-- > 0) {
        struct request *request = take_first(&sink->arrived);

        if (request->operation->handle == ledger_admit)
            set_refusing(sink, sink->ledger->refusal != NULL);
        answer_and_delete(sink, request);
    }
    return 0;
}

static void give_up_for_now(struct sink *sink, struct request *request)
{
    const struct operation *operation = request->operation;

    clear_answer(request);
    set_refusing(sink, true);
    if (operation->refuse) {
        if (!request->orphaned)
            link_send(sink->link, operation->refuse(request->message, sink->failure.message), NULL, 0);
        if (operation->handle != ledger_admit || !request->in_doubt) {
            request_delete(request);
            return;
        }
        request->operation = &withdrawal;
    }
    sink->failed_endings += request->operation->ends_jobs;
    TAILQ_INSERT_TAIL(&sink->failed, request, entry);
    start_timer(sink->retry, RETRY_US);
}

/* After a group failed: alone, a request that cannot be stored takes no other with it. */
static void commit_one_by_one(struct sink *sink)
{
    int64_t deadline_us = clock_monotonic_us() + TURN_US;

    while (!TAILQ_EMPTY(&sink->arrived)) {
        bool failed = commit_requests(sink, 1) < 0;
        bool late = clock_monotonic_us() > deadline_us;

        if (failed)
            give_up_for_now(sink, take_first(&sink->arrived));
        /* A store that fails slowly would keep each of the others waiting as long. */
        while (failed && late && !TAILQ_EMPTY(&sink->arrived))
            give_up_for_now(sink, take_first(&sink->arrived));
        if (late)
            return;
    }
}

static void work(void *context)
{
    struct sink *sink = context;
    bool backed_up = sink->link && link_backlog(sink->link) > MAX_UNSENT_BYTES;

    if (!backed_up && !TAILQ_EMPTY(&sink->arrived) && commit_requests(sink, SIZE_MAX) < 0)
        commit_one_by_one(sink);
    if (!TAILQ_EMPTY(&sink->arrived))
        start_timer(sink->resume, backed_up ? BACKLOG_POLL_US : 0);
    sink->after_work(sink->context);
}

static void on_resume(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    work(context);
}

/* They go back in front, in their order: a `recover` must not see the jobs that were admitted after it. */
static void requeue_failed(struct sink *sink)
{
    TAILQ_CONCAT(&sink->failed, &sink->arrived, entry);
    TAILQ_CONCAT(&sink->arrived, &sink->failed, entry);
    sink->failed_endings = 0;
}

static void on_retry(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    requeue_failed(context);
    work(context);
}

static void on_message(void *context, struct message *message)
{
    struct sink *sink = context;

    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (!message_is(message, operations[i].type))
            continue;

        struct request *request = xcalloc(1, sizeof(*request));
        request->operation = &operations[i];
        request->message = message;
        TAILQ_INSERT_TAIL(&sink->arrived, request, entry);
        return;
    }
    log_warning("unexpected message %s from the scheduler", message->type);
    message_delete(message);
}

/*
 * A scheduler that lives on asks again. If it died, results that are still unstored are the only copy, so
 * they stay; a claim on its behalf would only lose a result.
 */
static void drop_link(struct sink *sink)
{
    struct requests kept = TAILQ_HEAD_INITIALIZER(kept);

    link_delete(sink->link);
    sink->link = NULL;
    requeue_failed(sink);
    for (struct request *request; (request = take_first(&sink->arrived));) {
        request->orphaned = true;
        if (request->operation->ends_jobs || request->operation->handle == outbox_unclaim)
            TAILQ_INSERT_TAIL(&kept, request, entry);
        else
            request_delete(request);
    }
    TAILQ_CONCAT(&sink->arrived, &kept, entry);
    start_timer(sink->resume, 0);
}

static void on_close(void *context, const struct error *why)
{
    if (why)
        log_error("link to the scheduler: %s", why->message);
    drop_link(context);
}

struct sink *sink_new(struct event_base *loop, struct ledger *ledger, void (*after_work)(void *context),
                      void *context)
{
    struct sink *sink = xcalloc(1, sizeof(*sink));

    sink->loop = loop;
    sink->ledger = ledger;
    sink->after_work = after_work;
    sink->context = context;
    TAILQ_INIT(&sink->arrived);
    TAILQ_INIT(&sink->failed);
    sink->resume = evtimer_new(loop, on_resume, sink);
    sink->retry = evtimer_new(loop, on_retry, sink);
    return sink;
}

void sink_attach(struct sink *sink, int fd)
{
    struct link_options options = {
        .max_message_size = LINK_TRUSTED_SIZE,
        .on_message = on_message,
        .on_close = on_close,
        .on_idle = work,
        .context = sink,
    };

    drop_link(sink);
    sink->link = link_new(sink->loop, fd, &options);
}

void sink_delete(struct sink *sink)
{
    if (!sink)
        return;
    drop_link(sink);
    work(sink); /* a last chance for results that are still unstored */
    requeue_failed(sink);
    for (struct request *request; (request = take_first(&sink->arrived));)
        request_delete(request);
    event_free(sink->resume);
    event_free(sink->retry);
    free(sink);
}
