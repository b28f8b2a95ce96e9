#include "executor/job/waiting_view.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/runner_messages.h"

enum {
    /* A notice can come before the request does, or while the runner cannot heed it. So it is repeated. */
    FIRST_NOTICE_PERIOD_US = 2 * US_PER_MS,
    MAX_NOTICE_PERIOD_US = 200 * US_PER_MS,
};

struct waiting_view {
    struct sandbox base;
    struct sandbox *sandbox; /* these two are NULL once it is detached */
    struct waiting_view **link;
    loop_callback *on_free;
    struct timer *timer;
    int64_t notice_period_us;
    bool has_offered;
    bool answer_is_next;
};

static void detach(struct waiting_view *view)
{
    if (view->link)
        *view->link = NULL;
    view->link = NULL;
    view->sandbox = NULL;
    view->has_offered = false;
    timer_stop(view->timer);
}

static void on_timer(void *context)
{
    struct waiting_view *view = context;

    if (!view->sandbox) {
        view->on_free(view->base.context);
        return;
    }
    view->sandbox->operations->notify(view->sandbox);
    timer_start(view->timer, view->notice_period_us);
    view->notice_period_us = MIN(2 * view->notice_period_us, MAX_NOTICE_PERIOD_US);
}

static void offer(struct sandbox *base, json_t *header, const struct bytes *parts, size_t part_count,
                  struct message *owner)
{
    struct waiting_view *view = (struct waiting_view *)base;

    fields_write(runner_offer_fields, &(struct runner_offer){.beside = true}, header);
    view->sandbox->operations->send(view->sandbox, header, parts, part_count, owner);
    view->has_offered = true;
    on_timer(view);
}

static size_t backlog(struct sandbox *base)
{
    struct sandbox *sandbox = ((struct waiting_view *)base)->sandbox;

    return sandbox ? sandbox->operations->backlog(sandbox) : 0;
}

/* The sandbox's output, processes and usage are the other job's. */

static void do_nothing(struct sandbox *view)
{
    (void)view;
}

static void stay_running(struct sandbox *view, bool paused)
{
    (void)view;
    (void)paused;
}

static struct cgroup_usage no_usage(struct sandbox *view)
{
    (void)view;
    return (struct cgroup_usage){0};
}

static void destroy(struct sandbox *base)
{
    struct waiting_view *view = (struct waiting_view *)base;

    detach(view);
    timer_free(view->timer);
    denials_clear(&base->denials);
    free(view);
}

static const struct sandbox_operations operations = {
    .send = offer,
    .backlog = backlog,
    .drain = do_nothing,
    .interrupt = do_nothing,
    .pause = stay_running,
    .usage = no_usage,
    .destroy = destroy,
};

struct sandbox *waiting_view_new(struct event_base *loop, struct sandbox *sandbox, struct waiting_view **link,
                                 loop_callback *on_free)
{
    struct waiting_view *view = *link = xmalloc(sizeof(*view));

    *view = (struct waiting_view){
        {&operations, .backend = sandbox->backend, .missing = sandbox->missing},
        .sandbox = sandbox,
        .link = link,
        .on_free = on_free,
        .timer = timer_new(loop, on_timer, view),
        .notice_period_us = FIRST_NOTICE_PERIOD_US,
    };
    return &view->base;
}

bool waiting_view_has_offered(const struct sandbox *view)
{
    return ((const struct waiting_view *)view)->has_offered;
}

bool waiting_view_take_message(struct waiting_view *view, struct message *message)
{
    if (!view || !view->has_offered)
        return false;
    if (!view->answer_is_next) {
        view->answer_is_next = message_is(message, "beside");
        return view->answer_is_next;
    }
    detach(view);
    SANDBOX_TELL(&view->base, on_message, message);
    return true;
}

void waiting_view_release(struct waiting_view *view)
{
    if (!view)
        return;
    detach(view);
    timer_start(view->timer, 0);
}
