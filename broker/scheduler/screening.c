#include "broker/scheduler/screening.h"

#include <fnmatch.h>
#include <string.h>

#include "broker/scheduler/policy.h"
#include "broker/scheduler/scheduler.h"
#include "common/log.h"
#include "protocol/json_result.h"
#include "protocol/refusal.h"

enum {
    /* Of one tenant. Enough to share a commit, and few enough that another's job is not far behind. */
    ADMISSIONS_AT_ONCE = 32
};

json_t *screening_field(const struct task *task, const char *name)
{
    return task->verdict ? json_object_get(task->verdict->header, name) : NULL;
}

json_t *screening_sources(const struct task *task, struct bytes *contents)
{
    json_t *names = json_array();
    json_t *file;
    size_t index;

    json_array_foreach (json_object_get(task->fields, "files"), index, file) {
        if (fnmatch("*.py", json_get_string(file, "name"), 0) != 0)
            continue;
        if (contents)
            contents[json_array_size(names)] = message_part(task->request, PART_FIRST_FILE + index);
        json_array_append(names, json_object_get(file, "name"));
    }
    return names;
}

/* It outranks any other ending, so that cancelling a block cannot keep its rejection out of the record. */
static void reject(struct task *task, const char *name, const char *why)
{
    json_decref(task->ending);
    task->rejected = true;
    task->ending = json_result_new();
    json_result_fail(task->ending, "rejected", *name ? name : "GateFailure", "%s", why);
}

/* Python would import such a file, and the gate cannot read it. */
static bool has_compiled_module(const struct task *task)
{
    json_t *file;
    size_t index;

    json_array_foreach (json_object_get(task->fields, "files"), index, file) {
        const char *name = json_get_string(file, "name");

        if (fnmatch("*.pyc", name, 0) == 0 || fnmatch("*.so", name, 0) == 0)
            return true;
    }
    return false;
}

static void on_message(void *context, struct message *message)
{
    struct scheduler *scheduler = context;
    struct task *task = scheduler->screening.current;
    const json_t *error = json_object_get(message->header, "error");

    if (!task) {
        log_warning("the analyzer sent a message that nobody asked for");
        message_delete(message);
        return;
    }
    scheduler->screening.current = NULL;
    task->verdict = message;
    if (!message_is(message, "verdict") || !json_get_bool(message->header, "allowed"))
        reject(task, json_get_string(error, "name"), json_get_string(error, "value"));
    task_admit(task);
    scheduler_wake(scheduler);
}

static void on_close(void *context, const struct error *why)
{
    struct scheduler *scheduler = context;
    struct screening *screening = &scheduler->screening;
    struct task *task = screening->current;

    if (why)
        log_error("link to the analyzer: %s", why->message);
    link_delete(screening->link);
    screening->link = NULL;
    screening->current = NULL;
    if (!task)
        return;
    reject(task, "GateFailure",
           "The gate stopped while it was checking this code, so the code did not run. Send it again under a "
           "new "
           "id; if that fails too, make it smaller or simpler.");
    task_admit(task);
}

void screening_attach(struct scheduler *scheduler, int fd)
{
    on_close(scheduler, NULL);
    scheduler->screening.link = scheduler_link(scheduler, fd, on_message, on_close);
}

/* False when the task has nothing to analyse, or its end is settled. */
static bool send_to_analyzer(struct task *task)
{
    struct scheduler *scheduler = task->tenant->scheduler;
    AUTO_FREE struct bytes *parts = xcalloc(task->request->part_count, sizeof(*parts));
    AUTO_JSON json_t *sources = screening_sources(task, parts + 1);
    struct error err;

    if (scheduler->gate && has_compiled_module(task)) {
        reject(task, "GateFailure",
               "The gate cannot read compiled modules (*.pyc and *.so). Upload the source instead.");
        return false;
    }
    if (task->op != OP_RUN && json_array_size(sources) == 0)
        return false;

    const json_t *profile = policy_profile(scheduler->settings, task->tenant->settings, task->profile, &err);
    if (!profile) {
        json_decref(task->ending);
        task->ending = json_refusal_unavailable("the settings changed while the job waited; send it again");
        return false;
    }
    parts[0] = message_part(task->request, PART_CODE);
    link_send(scheduler->screening.link,
              json_pack("{ss so sb sO sb sO?}", "type", "analyze", "rule_sets",
                        policy_rule_sets(task->tenant->settings, profile), "gate", scheduler->gate, "files",
                        sources, "session", task->lease != NULL, "context",
                        task->lease ? task->lease->context : NULL),
              parts, 1 + json_array_size(sources));
    return true;
}

static enum fair_access may_admit(void *context, const char *name, const char *lane)
{
    const struct tenant *tenant = tenant_named(context, name);

    (void)lane;
    return tenant->admitting < ADMISSIONS_AT_ONCE && !courtesy_holds_back(tenant) ? FAIR_OPEN : FAIR_CLOSED;
}

void screening_advance(struct scheduler *scheduler)
{
    struct screening *screening = &scheduler->screening;
    struct task *task;

    while (screening->link && !screening->current &&
           (task = fair_pop(screening->queue, may_admit, scheduler))) {
        task_enter(task, TASK_AT_GATE);
        if (send_to_analyzer(task))
            screening->current = task;
        else
            task_admit(task);
    }
}
