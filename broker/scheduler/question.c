#include "broker/scheduler/question.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "protocol/refusal.h"

#define MAX_UNSENT_ANSWERS (16 * MIB)

enum {
    QUESTIONS_AT_ONCE = 4,
    UNSENT_POLL_US = 2 * US_PER_MS
};

json_t *question_conflict(const char *id)
{
    return json_refusal_invalid(
        "the id \"%s\" was used for a different request; give each request its own id", id);
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct caller *caller = context;

    (void)fd;
    (void)events;
    caller_move(caller, &caller->tenant->questions);
    scheduler_wake(caller->tenant->scheduler);
}

static void ask_again(struct caller *caller, int64_t delay_us)
{
    struct timeval delay = clock_timeval(delay_us);

    if (!caller->timer)
        caller->timer = evtimer_new(caller->tenant->scheduler->loop, on_timer, caller);
    evtimer_add(caller->timer, &delay);
}

/* The stored text is kept as it is, since its `meta` must not be parsed. */
static void reply_with_cursor(struct caller *caller, const struct message *answer)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE struct bytes *parts = xcalloc(answer->part_count, sizeof(*parts));

    memcpy(parts, answer->parts, answer->part_count * sizeof(*parts));
    buffer_printf(&text, "{\"cursor\":%" PRId64 ",", json_get_integer(answer->header, "cursor"));
    buffer_append(&text, parts[0].data + 1, parts[0].length - 1);
    parts[0] = buffer_bytes(&text);
    caller_reply(caller, parts, answer->part_count);
}

static void on_next(void *context, const struct message *answer)
{
    struct caller *caller = context;
    struct tenant *tenant = caller->tenant;
    int64_t left_us = caller->until_us - clock_monotonic_us();

    tenant->open_questions--;
    if (message_part(answer, 0).length > 0) {
        reply_with_cursor(caller, answer);
    } else if (left_us <= 0) {
        json_t *end = json_refusal_unavailable("there is no result after this cursor yet");

        json_object_set_new(end, "end", json_true());
        json_object_set_new(end, "cursor", json_integer(json_get_integer(caller->fields, "cursor")));
        caller_answer(caller, end);
    } else {
        /* The sink answers in order, so a result that this answer missed has yet to be reported. */
        caller_move(caller, &tenant->followers);
        ask_again(caller, tenant->scheduler->recorder.shared ? MIN(left_us, STORE_POLL_US) : left_us);
    }
}

/* The job is in the store without a result: it has just come here, or another broker has it. */
static void await_result(struct caller *caller)
{
    struct task *task = task_find(caller->tenant, caller->fields);

    if (task && task->state >= TASK_AWAITING_SLOT)
        task_join(task, caller);
    else if (caller->op == OP_CANCEL && !task)
        caller_answer(caller, json_refusal_invalid("another broker has this job: cancel it there"));
    else if (clock_monotonic_us() > caller->until_us)
        caller_answer(caller,
                      json_refusal_unavailable("another broker has this job, and it has no result yet"));
    else
        ask_again(caller, STORE_POLL_US);
}

static void on_fetched(void *context, const struct message *answer)
{
    struct caller *caller = context;
    const char *outcome = json_get_string(answer->header, "outcome");
    const char *id = json_get_string(caller->fields, "id");

    caller->tenant->open_questions--;
    if (strcmp(outcome, "done") == 0 && caller->pushed && caller->resumed)
        caller_release_pushed(caller);
    else if (strcmp(outcome, "done") == 0)
        caller_reply(caller, answer->parts, answer->part_count);
    else if (strcmp(outcome, "running") == 0)
        await_result(caller);
    else if (strcmp(outcome, "conflict") == 0)
        caller_answer(caller, question_conflict(id));
    else if (caller->fallback)
        caller_answer(caller, json_incref(caller->fallback));
    else
        caller_answer(caller,
                      json_refusal_invalid("this tenant and user have no job with the id \"%s\"", id));
}

static void send_question(struct caller *caller)
{
    const char *user = json_get_string(caller->fields, "user");
    char ticket[TOKEN_SIZE];

    token_make(ticket);

    json_t *header = json_pack("{ss ss ss ss}", "type", caller->op == OP_RESULTS ? "next" : "fetch", "ticket",
                               ticket, "tenant", caller->tenant->name, "user", user);
    if (caller->op == OP_RESULTS) {
        json_object_set_new(header, "cursor", json_integer(json_get_integer(caller->fields, "cursor")));
        if (!*user)
            json_object_set_new(header, "user", json_null());
    } else {
        json_object_set(header, "id", json_object_get(caller->fields, "id"));
        if (operation_is_job(caller->op))
            json_object_set(header, "request_digest", json_object_get(caller->header, "digest"));
    }
    recorder_ask(&caller->tenant->scheduler->recorder, &caller->errand, header, NULL, 0,
                 caller->op == OP_RESULTS ? on_next : on_fetched, caller);
}

void question_ask(struct caller *caller, json_t *fallback)
{
    int64_t patience_us = caller->tenant->scheduler->queue_wait_us;

    json_decref(caller->fallback);
    caller->fallback = fallback;
    if (!caller_may_wait(caller))
        return;
    if (caller->op == OP_RESULTS)
        patience_us = MIN(patience_us, (int64_t)(json_get_number(caller->fields, "timeout") * US_PER_SECOND));
    caller->until_us = clock_monotonic_us() + patience_us;
    caller_move(caller, &caller->tenant->questions);
}

void questions_on_result(struct tenant *tenant)
{
    for (struct caller *caller; (caller = TAILQ_FIRST(&tenant->followers));) {
        evtimer_del(caller->timer);
        caller_move(caller, &tenant->questions);
    }
}

void questions_advance(struct tenant *tenant)
{
    if (!TAILQ_EMPTY(&tenant->questions) && link_backlog(tenant->scheduler->broker) > MAX_UNSENT_ANSWERS) {
        scheduler_wake_at(tenant->scheduler, clock_monotonic_us() + UNSENT_POLL_US);
        return;
    }
    while (tenant->open_questions < QUESTIONS_AT_ONCE && !TAILQ_EMPTY(&tenant->questions)) {
        struct caller *caller = TAILQ_FIRST(&tenant->questions);

        caller_move(caller, NULL);
        tenant->open_questions++;
        send_question(caller);
    }
}
