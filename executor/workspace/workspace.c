#include "executor/workspace/workspace.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "executor/egress/egress.h"
#include "executor/sandbox/programs.h"
#include "protocol/runner_messages.h"

enum {
    /* A few may be under way when a view is closed. */
    MAX_STRAY_MESSAGES = 10000
};

struct view {
    struct sandbox base;
    LIST_ENTRY(view) siblings;
    struct workspace *workspace; /* NULL once that has ended */
    int64_t number;              /* 0 for the main view */
    enum view_use use;
    int64_t cpu_us; /* as its usage shows it */
};

struct workspace {
    struct view main;
    LIST_HEAD(, view) side_views;
    int64_t last_number;
    struct view *addressee; /* of the supervisor's messages; NULL if it has been closed */
    bool has_just_turned;   /* the last of those was `view` */
    size_t stray_messages;
    struct sandbox *sandbox;
    struct egress *egress;
    int64_t shared_cpu_us; /* the sandbox's CPU time, as far as views have been given it */
    bool wants_suspension;
    bool suspended;
};

static struct workspace *workspace_of(const struct sandbox *view)
{
    return ((const struct view *)view)->workspace;
}

static enum view_use highest_use(const struct workspace *workspace)
{
    enum view_use highest = workspace->main.use;
    const struct view *view;

    LIST_FOREACH (view, &workspace->side_views, siblings)
        highest = MAX(highest, view->use);
    return highest;
}

/* From the sandbox */

static struct view *find_view(struct workspace *workspace, int64_t number)
{
    struct view *view;

    if (number == 0)
        return &workspace->main;
    LIST_FOREACH (view, &workspace->side_views, siblings)
        if (view->number == number)
            break;
    return view;
}

/* A job's limits bound the messages that do something for it. Nothing else would bound the rest. */
static bool is_stray(const struct workspace *workspace, const struct message *message, bool turns,
                     bool is_output)
{
    const struct view *view = workspace->addressee;

    if (turns)
        return workspace->has_just_turned;
    if (!view)
        return true;
    return is_output &&
           (message_part(message, 0).length == 0 || (view == &workspace->main && view->use == VIEW_IDLE));
}

/* Who hears of the sandbox's end. A job's result can say what happened, so one that works comes first. */
static struct sandbox *find_owner(struct workspace *workspace)
{
    enum view_use highest = highest_use(workspace);
    struct view *view;

    if (workspace->main.use != VIEW_IDLE || highest == VIEW_IDLE)
        return &workspace->main.base;
    LIST_FOREACH (view, &workspace->side_views, siblings)
        if (view->use == highest)
            break;
    return &view->base;
}

static void on_exit_of_supervisor(void *context, int status)
{
    struct sandbox *owner = find_owner(context);

    SANDBOX_TELL(owner, on_exit, status);
}

static void on_violation(void *context, const char *what)
{
    struct sandbox *owner = find_owner(context);

    SANDBOX_TELL(owner, on_violation, what);
}

static void on_failure(void *context, const struct error *why)
{
    struct sandbox *owner = find_owner(context);

    SANDBOX_TELL(owner, on_failure, why);
}

static void on_message(void *context, struct message *message)
{
    struct workspace *workspace = context;
    const struct supervisor_view *change = MESSAGE_AS(message, supervisor_view);
    const struct supervisor_output *output = MESSAGE_AS(message, supervisor_output);
    struct view *view = workspace->addressee;

    workspace->stray_messages += is_stray(workspace, message, change, output);
    workspace->has_just_turned = change;
    if (workspace->stray_messages > MAX_STRAY_MESSAGES)
        on_violation(workspace, FORGERY);
    else if (change)
        workspace->addressee = find_view(workspace, change->view);
    else if (view && output)
        SANDBOX_TELL(&view->base, on_output, output->stream, message_part(message, 0));
    else if (view)
        SANDBOX_TELL(&view->base, on_message, message);
}

/* The supervisor's own, so nothing unless it crashes. */
static void on_output(void *context, enum stream stream, struct bytes bytes)
{
    SANDBOX_TELL(&((struct workspace *)context)->main.base, on_output, stream, bytes);
}

/* To the sandbox */

static void send_request(struct sandbox *base, json_t *header, const struct bytes *parts, size_t part_count,
                         struct message *owner)
{
    struct view *view = (struct view *)base;

    if (!view->workspace) {
        json_decref(header);
        return;
    }
    struct sandbox *sandbox = view->workspace->sandbox;
    fields_write(supervisor_view.fields, &(struct supervisor_view){view->number}, header);
    sandbox->operations->send(sandbox, header, parts, part_count, owner);
}

static size_t backlog(struct sandbox *view)
{
    struct workspace *workspace = workspace_of(view);

    return workspace ? workspace->sandbox->operations->backlog(workspace->sandbox) : 0;
}

/* The supervisor sends a request's output ahead of its reply. */
static void drain(struct sandbox *view)
{
    (void)view;
}

static void interrupt(struct sandbox *view)
{
    send_request(view, message_bare_header("interrupt"), NULL, 0, NULL);
}

/* Its processes go on between jobs. */
static void stay_running(struct sandbox *view, bool paused)
{
    (void)view;
    (void)paused;
}

static int limit_memory(struct sandbox *view, size_t bytes, bool *by_runner, struct error *err)
{
    struct sandbox *sandbox = workspace_of(view)->sandbox;

    return sandbox->operations->limit_memory(sandbox, bytes, by_runner, err);
}

static int keep_memory_limit(struct sandbox *view, size_t bytes, bool *by_runner, struct error *err)
{
    (void)view;
    (void)bytes;
    (void)err;
    *by_runner = false;
    return 0;
}

/*
 * Divides the CPU time since the last call among the views with the highest use, so that all of it is charged
 * once. While all are idle it is the main view's. Returns the sandbox's usage.
 */
static struct cgroup_usage share_cpu_time(struct workspace *workspace)
{
    struct cgroup_usage usage = workspace->sandbox->operations->usage(workspace->sandbox);
    int64_t unshared_us = MAX(usage.cpu_us - workspace->shared_cpu_us, 0);
    enum view_use highest = highest_use(workspace);
    int64_t sharers = workspace->main.use == highest;
    struct view *view;

    LIST_FOREACH (view, &workspace->side_views, siblings)
        sharers += highest != VIEW_IDLE && view->use == highest;

    int64_t share_us = unshared_us / MAX(sharers, 1);
    LIST_FOREACH (view, &workspace->side_views, siblings)
        view->cpu_us += view->use == highest ? share_us : 0;
    workspace->main.cpu_us += workspace->main.use == highest ? share_us : 0;
    workspace->shared_cpu_us += share_us * sharers;
    return usage;
}

static struct cgroup_usage read_usage(struct sandbox *base)
{
    struct view *view = (struct view *)base;
    struct cgroup_usage usage = base->settled;

    if (view->workspace) {
        view->workspace->sandbox->settled = base->settled;
        usage = share_cpu_time(view->workspace);
    }
    usage.cpu_us = view->cpu_us;
    return usage;
}

static struct cgroup_usage no_usage(struct sandbox *view)
{
    (void)view;
    return (struct cgroup_usage){0};
}

static void update_suspension(struct workspace *workspace)
{
    bool suspended = workspace->wants_suspension && LIST_EMPTY(&workspace->side_views);

    if (suspended != workspace->suspended)
        workspace->sandbox->operations->pause(workspace->sandbox, suspended);
    workspace->suspended = suspended;
}

static void destroy(struct sandbox *main_view)
{
    struct workspace *workspace = workspace_of(main_view);
    struct view *view;

    LIST_FOREACH (view, &workspace->side_views, siblings) {
        view->workspace = NULL;
        view->base.handle = NULL;
    }
    egress_close(workspace->egress, NULL);
    workspace->sandbox->operations->destroy(workspace->sandbox);
    denials_clear(&main_view->denials);
    free(workspace);
}

static void close_side_view(struct sandbox *base)
{
    struct view *view = (struct view *)base;
    struct workspace *workspace = view->workspace;

    if (workspace) {
        LIST_REMOVE(view, siblings);
        if (workspace->addressee == view)
            workspace->addressee = NULL;
        update_suspension(workspace);
    }
    denials_clear(&base->denials);
    free(view);
}

static const struct sandbox_operations main_operations = {
    send_request, backlog, drain, interrupt, stay_running, limit_memory, read_usage, destroy, NULL,
};

static const struct sandbox_operations working_side_operations = {
    send_request, backlog, drain, interrupt, stay_running, limit_memory, read_usage, close_side_view, NULL,
};

static const struct sandbox_operations idle_side_operations = {
    send_request, backlog, drain, interrupt, stay_running, keep_memory_limit, no_usage, close_side_view, NULL,
};

static struct view view_of(struct workspace *workspace, const struct sandbox_operations *operations)
{
    const struct sandbox *sandbox = workspace->sandbox;

    return (struct view){
        {operations, .backend = sandbox->backend, .missing = sandbox->missing, .is_workspace = true},
        .workspace = workspace,
    };
}

struct sandbox *workspace_new(struct event_base *loop, struct launcher_client *launcher,
                              struct sandbox *sandbox, const char *profile)
{
    static const struct sandbox_listener listener = {on_message, on_output, on_exit_of_supervisor,
                                                     on_violation, on_failure};
    struct workspace *workspace = xmalloc(sizeof(*workspace));

    *workspace = (struct workspace){.addressee = &workspace->main, .sandbox = sandbox};
    workspace->main = view_of(workspace, &main_operations);
    workspace->main.base.handle = sandbox->handle;
    workspace->main.base.settled = sandbox->settled;
    workspace->main.use = VIEW_BLOCK;
    sandbox->listener = &listener;
    sandbox->context = workspace;
    if (egress_is_possible(sandbox))
        workspace->egress = egress_open(loop, launcher, sandbox, profile, false);
    return &workspace->main.base;
}

static struct view *open_side_view(struct workspace *workspace, enum view_use use)
{
    struct view *view = xmalloc(sizeof(*view));

    *view = view_of(workspace, use == VIEW_IDLE ? &idle_side_operations : &working_side_operations);
    view->number = ++workspace->last_number;
    if (use != VIEW_IDLE) {
        view->base.handle = workspace->sandbox->handle;
        view->base.settled = share_cpu_time(workspace);
        view->cpu_us = view->base.settled.cpu_us;
    }
    LIST_INSERT_HEAD(&workspace->side_views, view, siblings);
    return view;
}

struct sandbox *workspace_take_view(struct sandbox *main_view, enum view_use use)
{
    struct workspace *workspace = workspace_of(main_view);
    bool takes_main = use != VIEW_IDLE && workspace->main.use == VIEW_IDLE;
    struct view *view = takes_main ? &workspace->main : open_side_view(workspace, use);

    view->use = use;
    return &view->base;
}

void workspace_return_main_view(struct sandbox *main_view)
{
    workspace_of(main_view)->main.use = VIEW_IDLE;
}

bool workspace_main_view_is_idle(const struct sandbox *main_view)
{
    return workspace_of(main_view)->main.use == VIEW_IDLE;
}

bool workspace_is_idle(const struct sandbox *main_view)
{
    return highest_use(workspace_of(main_view)) == VIEW_IDLE;
}

int64_t workspace_take_record(struct sandbox *view, struct result *result, bool is_last)
{
    struct workspace *workspace = workspace_of(view);

    if (!workspace || (!is_last && ((struct view *)view)->use < highest_use(workspace))) {
        result->programs.items = arena_allocate(&result->memory, 0);
        return 0;
    }

    struct sandbox *sandbox = workspace->sandbox;
    /* The runner's claims are in the view's, and the proxy explains some of those. */
    FOR_EACH (claim, view->denials)
        denials_add(&sandbox->denials, claim->kind, claim->name, claim->count);
    denials_clear(&view->denials);

    int64_t proxy_cpu_us = workspace->egress ? egress_take(workspace->egress, result) : 0;
    programs_take(&sandbox->programs, result);
    view->denials = sandbox->denials;
    sandbox->denials = (struct denials){0};
    return proxy_cpu_us;
}

bool workspace_has_record(const struct sandbox *main_view)
{
    const struct workspace *workspace = workspace_of(main_view);

    return workspace->sandbox->denials.count > 0 || programs_pending(&workspace->sandbox->programs) ||
           (workspace->egress && egress_has_news(workspace->egress));
}

void workspace_suspend(struct sandbox *main_view, bool suspended)
{
    struct workspace *workspace = workspace_of(main_view);
    struct view *view;

    workspace->wants_suspension = suspended;
    LIST_FOREACH (view, &workspace->side_views, siblings)
        if (suspended)
            interrupt(&view->base);
    update_suspension(workspace);
}

bool workspace_is_suspended(const struct sandbox *main_view)
{
    return workspace_of(main_view)->suspended;
}
