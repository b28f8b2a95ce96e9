#include "audit/commit_queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "audit/deferred.h"
#include "audit/discard.h"
#include "audit/health.h"
#include "audit/job_handlers.h"
#include "audit/outbox.h"
#include "audit/request_lanes.h"
#include "audit/store/wal.h"
#include "common/log.h"

/* Stored results can be large, so a tenant's requests wait while this much of its answers is unsent. */
#define MAX_UNSENT_BYTES (8 * MIB)

enum {
    RETRY_US = 200 * US_PER_MS,
    POLL_US = US_PER_MS,
    /* How long requests may join one transaction. Where a commit takes longer, they get as long as that. */
    MIN_GROUP_US = 2 * US_PER_MS,
    MAX_GROUP_US = 100 * US_PER_MS,
    /* After a small request, its job's next is likely to follow within this time. Other tenants' large steps
     * wait for it, but not for long. */
    FOLLOW_UP_US = 5 * US_PER_MS,
    MAX_LARGE_WAIT_US = 12 * US_PER_MS,
    SLOW_FAILURE_US = 500 * US_PER_MS,
    LAST_CHANCE_US = 2 * US_PER_SECOND,
    /* The link moves one slice in each turn of the loop. These many empty a socket's buffer. */
    MAX_TURNS_FOR_LINK = 8
};

enum request_trait {
    ENDS_JOBS = 1 << 0, /* while it cannot be stored, no new job may start */
    /* A scheduler that lives on asks again. If it died, this request is the only copy of what it says. */
    OUTLIVES_LINK = 1 << 1,
    NEEDS_ROOM = 1 << 2 /* it may not use the disk's reserve */
};

struct request_kind {
    const struct message_type *request;
    const struct message_type *answer; /* or NULL */
    log_handler *handle;
    /* For when it cannot be stored. Without this it is tried again. */
    void (*refuse)(struct log_request *request, const char *why);
    unsigned traits;
};

static const struct request_kind kinds[] = {
    {&admit_message, &admitted_answer, handle_admit, refuse_admit, NEEDS_ROOM},
    {&finish_message, &finished_answer, handle_finish, NULL, ENDS_JOBS | OUTLIVES_LINK},
    {&note_message, &noted_answer, handle_note, refuse_note, 0},
    {&refuse_message, &refused_answer, handle_refuse, refuse_refusal, NEEDS_ROOM | OUTLIVES_LINK},
    {&defer_message, &deferred_answer, handle_defer, NULL, ENDS_JOBS | OUTLIVES_LINK},
    {&resume_message, &resumed_answer, handle_resume, NULL, 0},
    {&forget_message, NULL, handle_forget, NULL, OUTLIVES_LINK},
    {&fetch_message, &fetched_answer, handle_fetch, NULL, 0},
    {&claim_message, &claimed_answer, handle_claim, NULL, 0},
    {&unclaim_message, NULL, handle_unclaim, NULL, OUTLIVES_LINK},
    {&next_message, &next_answer, handle_next, NULL, 0},
    {&recover_message, &recovered_answer, handle_recover, NULL, ENDS_JOBS | OUTLIVES_LINK},
};
static const struct request_kind withdrawal = {&admit_message, NULL, handle_withdraw, NULL,
                                               ENDS_JOBS | OUTLIVES_LINK};

struct commit_queue {
    struct role *role;
    struct audit_log *log;
    loop_callback *after_work;
    void *context;
    struct link *link;
    struct health *health;
    struct discard *discard;

    struct request_lanes waiting;
    uint64_t arrivals;
    struct request_list failed;
    size_t failed_recoveries;
    struct error failure; /* the last one */
    struct timer *retry;

    struct timer *turn;
    int64_t commit_us; /* how long commits have been taking */
    bool behind;       /* the last group had no room for all that waited */
    bool has_read;     /* since the last turn */
    size_t unsent;     /* at the last turn */
    int turns_for_link;
    char *last_small_tenant; /* of the latest small admission */
    int64_t last_small_us;
    int64_t last_large_us;
};

/* The requests of one transaction. */
struct group {
    struct request_list requests;
    struct queued_request *unfinished; /* the last, if it needs another step */
};

static void set_failed(struct commit_queue *queue, struct queued_request *queued, bool failed)
{
    size_t change = (size_t)failed - (size_t)queued->failed;

    queued->failed = failed;
    if (queued->kind->traits & ENDS_JOBS)
        queue->log->failed_endings += change;
    if (queued->kind->handle == handle_recover)
        queue->failed_recoveries += change;
}

static void queued_delete(struct commit_queue *queue, struct queued_request *queued)
{
    struct log_request *request = &queued->request;

    set_failed(queue, queued, false);
    discard_later(queue->discard, request->answer_parts.owner);
    discard_later(queue->discard, request->message);
    log_request_release(request, queue->log);
    free(queued);
}

static void send_answer(struct commit_queue *queue, const struct queued_request *queued)
{
    const struct body *body = &queued->request.answer_parts;

    if (!queued->kind->answer || queued->orphaned)
        return;
    link_send_in_lane(queue->link, queued->tenant,
                      message_header(queued->kind->answer, &queued->request.answer), body->parts, body->count,
                      body->owner);
    if (queued->kind->handle == handle_recover)
        health_repeat(queue->health);
}

static struct queued_request *take_first(struct request_list *requests)
{
    struct queued_request *first = TAILQ_FIRST(requests);

    if (first)
        TAILQ_REMOVE(requests, first, entry);
    return first;
}

/* From the last, so that each finds its place at once. */
static void put_back(struct commit_queue *queue, struct request_list *requests)
{
    for (struct queued_request *last; (last = TAILQ_LAST(requests, request_list));) {
        TAILQ_REMOVE(requests, last, entry);
        request_lanes_add(&queue->waiting, last);
    }
}

static bool is_close(const struct queued_request *queued)
{
    return queued->kind->handle == handle_admit && queued->request.admit->op == OP_CLOSE;
}

static bool may_admit(struct commit_queue *queue, const struct queued_request *queued)
{
    /* A `close` frees resources, so it may use the reserve. But a `recover` that came after it would end it.
     */
    if (is_close(queued))
        return queue->failed_recoveries == 0;
    if (queue->log->failed_endings == 0 && wal_check_room(queue->log->chain.db->wal, &queue->failure) == 0)
        return true;
    health_set(queue->health, queue->failure.message);
    return false;
}

static int handle(struct commit_queue *queue, struct queued_request *queued)
{
    struct audit_log *log = queue->log;
    struct log_request *request = &queued->request;
    int64_t added_before = log->chain.added_bytes;

    if (queued->kind->traits & NEEDS_ROOM)
        log->refusal = may_admit(queue, queued) ? NULL : queue->failure.message;

    int outcome = queued->kind->handle(log, request, &queue->failure);
    request->answer.stored = log->chain.added_bytes - added_before;
    if (outcome == 0 && request->answer_parts.unread.length > 0) /* the answer changed while it was read */
        body_release(&request->answer_parts);
    return outcome;
}

static bool may_answer(const struct commit_queue *queue, const struct queued_request *queued)
{
    return !queued->tenant || link_lane_backlog(queue->link, queued->tenant) <= MAX_UNSENT_BYTES;
}

static bool is_small(void *queue, const struct queued_request *queued)
{
    return !queued->large && may_answer(queue, queued);
}

static bool may_join(void *queue, const struct queued_request *queued)
{
    return !queued->alone && is_small(queue, queued);
}

static bool is_large(void *context, const struct queued_request *queued)
{
    const struct commit_queue *queue = context;
    bool writes = queued->request.message->part_count > 0;
    int64_t now_us = clock_monotonic_us();
    bool gives_way =
        now_us < MIN(queue->last_small_us + FOLLOW_UP_US, queue->last_large_us + MAX_LARGE_WAIT_US) &&
        queued->tenant && strcmp(queued->tenant, queue->last_small_tenant) != 0;

    /* The loop itself has to copy whatever is written while a checkpoint is under way. */
    return queued->large && !gives_way && may_answer(queue, queued) &&
           !(writes && wal_is_copying(queue->log->chain.db->wal));
}

/* Handles the group's one request, and then, if that is small, more for as long as the commit stays quick. */
static int fill_group(struct commit_queue *queue, struct group *group)
{
    struct queued_request *queued = TAILQ_FIRST(&group->requests);
    int64_t deadline_us = clock_monotonic_us() + MAX(MIN_GROUP_US, MIN(queue->commit_us, MAX_GROUP_US));
    size_t size = 0;

    for (;;) {
        int outcome = handle(queue, queued);

        group->unfinished = outcome == STEP_AGAIN ? queued : NULL;
        if (outcome < 0 || queued->large)
            return outcome;
        size += queued->request.message->body_size;
        queue->behind =
            group->unfinished || queued->alone || size > STEP_BYTES || clock_monotonic_us() > deadline_us;
        if (queue->behind || !(queued = request_lanes_take(&queue->waiting, may_join, queue)))
            return 0;
        TAILQ_INSERT_TAIL(&group->requests, queued, entry);
    }
}

static int commit_group(struct commit_queue *queue, struct group *group)
{
    struct chain *chain = &queue->log->chain;
    struct queued_request *queued;

    if (chain_begin(chain, &queue->failure) < 0 || fill_group(queue, group) < 0)
        return -1;

    int64_t started_us = clock_monotonic_us();
    if (chain_commit(chain, &queue->failure) < 0) {
        TAILQ_FOREACH (queued, &group->requests, entry)
            queued->in_doubt = true;
        return -1;
    }
    /* It rises slowly, so that one slow commit does not make the next group long too. */
    queue->commit_us = MIN(clock_monotonic_us() - started_us, queue->commit_us + MIN_GROUP_US / 2);
    return 0;
}

static void answer_group(struct commit_queue *queue, struct group *group)
{
    for (struct queued_request *queued; (queued = take_first(&group->requests));) {
        if (queued == group->unfinished) {
            set_failed(queue, queued, false);
            queued->alone = false;
            queued->large = true;
            request_lanes_add(&queue->waiting, queued);
            continue;
        }
        if (queued->kind->traits & NEEDS_ROOM && !is_close(queued) && queued->request.answer.stored > 0 &&
            !queue->log->refusal)
            health_set(queue->health, NULL);
        if (queued->kind->handle == handle_admit && !queued->large) {
            free(queue->last_small_tenant);
            queue->last_small_tenant = xstrdup(queued->tenant);
            queue->last_small_us = clock_monotonic_us();
        }
        send_answer(queue, queued);
        queued_delete(queue, queued);
    }
}

static void give_up_for_now(struct commit_queue *queue, struct queued_request *queued)
{
    log_request_roll_back(&queued->request);
    health_set(queue->health, queue->failure.message);
    if (queued->kind->refuse) {
        queued->kind->refuse(&queued->request, queue->failure.message);
        send_answer(queue, queued);
        /* One that has run already is sent again, and must not be ended as if it had not. */
        if (queued->kind->handle != handle_admit || !queued->in_doubt || queued->request.admit->has_ended) {
            queued_delete(queue, queued);
            return;
        }
        queued->kind = &withdrawal;
    }
    set_failed(queue, queued, true);
    queued->alone = false;
    TAILQ_INSERT_TAIL(&queue->failed, queued, entry);
    if (!timer_is_running(queue->retry))
        timer_start(queue->retry, RETRY_US);
}

/* Each is tried once more alone, where a request that cannot be stored takes no other with it. */
static void fail_group(struct commit_queue *queue, struct group *group, bool slowly)
{
    bool was_alone = TAILQ_FIRST(&group->requests)->alone;
    struct queued_request *queued;

    chain_rollback(&queue->log->chain);
    /* The scheduler sends all that is unanswered to the next process. */
    if (queue->log->chain.db->locked_out) {
        role_fail(queue->role, &queue->failure);
    } else if (was_alone) {
        give_up_for_now(queue, take_first(&group->requests));
        /* A store that fails slowly would keep each of the others waiting as long. */
        while (slowly && (queued = request_lanes_take(&queue->waiting, NULL, NULL)))
            give_up_for_now(queue, queued);
    }
    TAILQ_FOREACH (queued, &group->requests, entry) {
        log_request_roll_back(&queued->request);
        queued->alone = true;
    }
    put_back(queue, &group->requests);
}

/* One transaction. False if no request passes the filter. */
static bool work(struct commit_queue *queue, request_filter *filter)
{
    struct queued_request *first = request_lanes_take(&queue->waiting, filter, queue);
    struct group group = {.requests = TAILQ_HEAD_INITIALIZER(group.requests)};

    if (!first)
        return false;

    int64_t started_us = clock_monotonic_us();
    TAILQ_INSERT_TAIL(&group.requests, first, entry);
    if (commit_group(queue, &group) == 0)
        answer_group(queue, &group);
    else
        fail_group(queue, &group, clock_monotonic_us() - started_us > SLOW_FAILURE_US);
    return true;
}

static void report(void *context)
{
    struct commit_queue *queue = context;

    health_report(queue->health, queue->link);
    queue->after_work(queue->context);
}

static void plan_turn(struct commit_queue *queue, int64_t delay_us)
{
    queue->unsent = link_backlog(queue->link);
    /* Setting the timer again after each read would put the turn off for as long as messages come. */
    if (!request_lanes_are_empty(&queue->waiting) && !queue->log->chain.db->locked_out &&
        !timer_is_running(queue->turn))
        timer_start(queue->turn, delay_us);
}

static void on_turn(void *context)
{
    struct commit_queue *queue = context;
    bool link_is_busy = queue->has_read || link_backlog(queue->link) < queue->unsent;

    /* A small message may be behind slices of large ones, and must not wait a step for each. */
    queue->has_read = false;
    if (link_is_busy && queue->turns_for_link++ < MAX_TURNS_FOR_LINK) {
        plan_turn(queue, 0);
        return;
    }
    queue->turns_for_link = 0;
    queue->behind = false;

    bool worked = work(queue, is_small);
    if (work(queue, is_large)) {
        queue->last_large_us = clock_monotonic_us();
        worked = true;
    }
    report(queue);
    plan_turn(queue, worked ? 0 : POLL_US);
}

static void on_read(void *context)
{
    struct commit_queue *queue = context;

    queue->has_read = true;
    if (!queue->behind && work(queue, is_small))
        report(queue);
    queue->behind &= !request_lanes_are_empty(&queue->waiting);
    plan_turn(queue, 0);
}

static void on_retry(void *context)
{
    struct commit_queue *queue = context;

    put_back(queue, &queue->failed);
    plan_turn(queue, 0);
}

static void enqueue(struct commit_queue *queue, const struct request_kind *kind, struct message *message,
                    const void *parsed)
{
    struct queued_request *queued = xmalloc(sizeof(*queued));
    struct audit_query addressed = {0};

    /* Every type of request has its tenant under this key. */
    stored_fields_read(FIELDS(FIELD(audit_query, tenant)), message->header, &addressed);
    *queued = (struct queued_request){
        .number = queue->arrivals++,
        /* A `recover` must see the results that came before it, and not the jobs that come after it. */
        .tenant = kind->handle == handle_recover ? NULL : addressed.tenant,
        .kind = kind,
        .request = {.message = message, .parsed = parsed},
        .in_doubt = kind->handle == handle_admit && ((const struct admit_message *)parsed)->resent,
        .large = parts_size(message->parts, message->part_count) > STEP_BYTES,
    };
    request_lanes_add(&queue->waiting, queued);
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
        enqueue(queue, kind, message, parsed);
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

/* Other requests go: a claim on behalf of a scheduler that died would only lose a result. */
static void drop_link(void *context, const struct error *why)
{
    struct commit_queue *queue = context;
    struct request_list kept = TAILQ_HEAD_INITIALIZER(kept);

    link_drop(&queue->link, "scheduler", why);
    put_back(queue, &queue->failed);
    for (struct queued_request *queued; (queued = request_lanes_take(&queue->waiting, NULL, NULL));) {
        queued->orphaned = true;
        if (queued->kind->traits & OUTLIVES_LINK)
            TAILQ_INSERT_TAIL(&kept, queued, entry);
        else
            queued_delete(queue, queued);
    }
    put_back(queue, &kept);
    plan_turn(queue, 0);
}

struct commit_queue *commit_queue_new(struct role *role, struct audit_log *log, loop_callback *after_work,
                                      void *context)
{
    struct commit_queue *queue = xmalloc(sizeof(*queue));

    *queue = (struct commit_queue){.role = role, .log = log, .after_work = after_work, .context = context};
    request_lanes_init(&queue->waiting);
    TAILQ_INIT(&queue->failed);
    queue->turn = timer_new(role_loop(role), on_turn, queue);
    queue->retry = timer_new(role_loop(role), on_retry, queue);
    queue->health = health_new(role, log, report, queue);
    queue->discard = discard_new(role_loop(role));
    return queue;
}

void commit_queue_attach(struct commit_queue *queue, int fd)
{
    struct link_options options = {
        .trust = LINK_TRUSTED,
        .on_message = on_message,
        .on_close = drop_link,
        .on_idle = on_read,
        .context = queue,
    };

    drop_link(queue, NULL);
    queue->link = link_new(role_loop(queue->role), fd, &options);
}

void commit_queue_delete(struct commit_queue *queue)
{
    int64_t deadline_us = clock_monotonic_us() + LAST_CHANCE_US;

    drop_link(queue, NULL);
    /* A last chance for results that are still unstored. */
    while (!queue->log->chain.db->locked_out && work(queue, NULL) && clock_monotonic_us() < deadline_us)
        continue;
    put_back(queue, &queue->failed);
    for (struct queued_request *queued; (queued = request_lanes_take(&queue->waiting, NULL, NULL));)
        queued_delete(queue, queued);
    discard_delete(queue->discard);
    health_delete(queue->health);
    timer_free(queue->turn);
    timer_free(queue->retry);
    free(queue->last_small_tenant);
    free(queue);
}
