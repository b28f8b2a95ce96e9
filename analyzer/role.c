/*
 * The analyzer. The loop checks a request itself if that takes about a millisecond or less, and gives any
 * other to a thread, with a gate of its own. The scheduler bounds how many requests are here at once.
 */
#include "analyzer/role.h"

#include <malloc.h>
#include <stdlib.h>

#include "analyzer/analysis.h"
#include "analyzer/gate_cache.h"
#include "analyzer/rules/rule_index.h"
#include "common/background.h"
#include "common/clock.h"
#include "common/confinement/confine.h"
#include "common/log.h"
#include "protocol/users.h"

enum {
    /* The gate takes about 300 bytes for each microsecond of work. */
    MAX_UNTRIMMED_US = 50 * US_PER_MS
};

struct task {
    LIST_ENTRY(task) next;
    struct analyzer *analyzer;
    struct analysis analysis;
    bool session_has_ended;
    /* With a thread. */
    struct background *thread;
    json_t *rule_set; /* NULL with the gate off */
    struct gate *gate;
};

struct analyzer {
    struct role *role;
    struct link *scheduler;
    struct gate *gate_off;
    struct gate_cache gates;
    struct context_cache contexts;
    LIST_HEAD(, task) tasks;
};

/* Waits for its thread. */
static void task_delete(struct task *task)
{
    struct analyzer *analyzer = task->analyzer;
    struct analysis *analysis = &task->analysis;

    background_free(task->thread);
    LIST_REMOVE(task, next);
    if (task->session_has_ended)
        context_cache_discard(&analyzer->contexts, analysis->context);
    else
        context_cache_put(&analyzer->contexts, analysis->context);
    gate_cache_put_spare(&analyzer->gates, task->gate);
    json_decref(task->rule_set);
    json_decref(analysis->reply);
    message_delete(analysis->reply_parts);
    message_delete(analysis->message);
    free(task);
}

static void finish(void *context)
{
    struct task *task = context;
    const struct analysis *analysis = &task->analysis;

    /* Only this makes the thread's writes certain to be seen here. */
    background_free(task->thread);
    task->thread = NULL;

    struct message *parts = analysis->reply_parts;
    link_send_in_lane(task->analyzer->scheduler, analysis->asked->tenant, json_incref(analysis->reply),
                      parts ? parts->parts : NULL, parts ? parts->part_count : 0, parts);
    task_delete(task);
}

static void run_on_thread(void *context)
{
    struct task *task = context;
    struct error err;

    if (task->gate || (task->gate = gate_new(task->rule_set, &err)))
        analysis_run(&task->analysis, task->gate, false);
    else
        analysis_refuse(&task->analysis, err.message);
    /* Or the heap of each thread would stay at its peak. */
    if (task->analysis.cpu_us > MAX_UNTRIMMED_US)
        malloc_trim(0);
}

static void start_task(struct task *task)
{
    struct analyzer *analyzer = task->analyzer;
    struct analysis *analysis = &task->analysis;
    const struct analyze_message *asked = analysis->asked;
    struct error err;
    struct gate *gate =
        asked->gate ? gate_cache_get(&analyzer->gates, asked->rule_sets, &err) : analyzer->gate_off;

    if (asked->session)
        analysis->context = context_cache_take(&analyzer->contexts, asked->session, asked->old_version);
    if (!gate)
        analysis_refuse(analysis, err.message);
    else if (asked->session && !analysis->context)
        analysis->reply = HEADER(verdict_message, .job = asked->job, .lacks_context = true);
    else if (analysis_looks_brief(analysis))
        analysis_run(analysis, gate, true);
    if (!gate || analysis->reply) {
        finish(task);
        return;
    }
    task->rule_set = json_incref(gate_rules(gate)->set);
    task->gate = asked->gate ? gate_cache_take_spare(&analyzer->gates, gate) : NULL;
    task->thread = background_start(role_loop(analyzer->role), run_on_thread, finish, task);
}

static void drop_context(struct analyzer *analyzer, int64_t session)
{
    struct task *task;

    context_cache_drop(&analyzer->contexts, session);
    LIST_FOREACH (task, &analyzer->tasks, next)
        task->session_has_ended |= task->analysis.asked->session == session;
}

static void on_message(void *context, struct message *message)
{
    struct analyzer *analyzer = context;
    const struct analyze_message *asked = MESSAGE_AS(message, analyze_message);
    const struct drop_context_message *drop = MESSAGE_AS(message, drop_context_message);

    if (asked && message->part_count == ANALYZE_PART_FIRST_FILE + asked->files.count + asked->has_input) {
        struct task *task = xmalloc(sizeof(*task));

        *task = (struct task){.analyzer = analyzer, .analysis = {.message = message, .asked = asked}};
        LIST_INSERT_HEAD(&analyzer->tasks, task, next);
        start_task(task);
        return;
    }
    if (drop)
        drop_context(analyzer, drop->session);
    else
        link_send(analyzer->scheduler,
                  HEADER(verdict_message, .job = json_get_integer(message->header, "job"),
                         .error.value = bytes_of("the request to the analyzer is malformed")),
                  NULL, 0);
    message_delete(message);
}

/* The next scheduler uses the same numbers for other jobs and sessions. */
static void forget_scheduler(struct analyzer *analyzer)
{
    struct task *task;

    link_drop(&analyzer->scheduler, "scheduler", NULL);
    LIST_FOREACH (task, &analyzer->tasks, next)
        task->analysis.is_cancelled = true;
    task = LIST_FIRST(&analyzer->tasks);
    for (struct task *following; task; task = following) {
        following = LIST_NEXT(task, next);
        task_delete(task);
    }
    context_cache_clear(&analyzer->contexts);
}

static void on_close(void *context, const struct error *why)
{
    if (why)
        log_warning("link to the scheduler: %s", why->message);
    forget_scheduler(context);
}

static void attach(void *context, const char *peer, int fd)
{
    struct analyzer *analyzer = context;

    (void)peer;
    forget_scheduler(analyzer);
    /* The scheduler is trusted, and has applied the operator's size limits. */
    analyzer->scheduler = link_to_role(role_loop(analyzer->role), fd, on_message, on_close, analyzer);
}

static int reload(void *context, json_t *settings, struct error *err)
{
    return gate_cache_load(&((struct analyzer *)context)->gates, settings, err);
}

static void stop(void *context)
{
    struct analyzer *analyzer = context;

    forget_scheduler(analyzer);
    gate_release(&analyzer->gate_off);
    gate_cache_release(&analyzer->gates);
    free(analyzer);
}

static void *start(struct role *role, json_t *settings, struct error *err)
{
    struct analyzer *analyzer = xcalloc(1, sizeof(*analyzer));

    analyzer->role = role;
    analyzer->contexts.loop = role_loop(role);
    analyzer->gate_off = gate_new(NULL, err);
    if (!analyzer->gate_off ||
        confine_self(&(struct confinement){.user = users_role_uid(USER_ANALYZER), .threads = true}, err) <
            0 ||
        reload(analyzer, settings, err) < 0) {
        stop(analyzer);
        return NULL;
    }
    role_ready(role);
    return analyzer;
}

const struct role_type analyzer_role = {
    .name = "analyzer",
    .start = start,
    .reload = reload,
    .attach = attach,
    .stop = stop,
};
