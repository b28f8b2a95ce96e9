#include "executor/workspace/workspace.h"

#include <stdlib.h>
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
    bool busy;
    bool wants_suspension;
    bool suspended;
};

static struct workspace *workspace_of(const struct sandbox *view)
{
    return ((const struct view *)view)->workspace;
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
           (message_part(message, 0).length == 0 || (view == &workspace->main && !workspace->busy));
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
        SANDBOX_TELL(&workspace->main.base, on_violation, FORGERY);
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

static void on_exit_of_supervisor(void *context, int status)
{
    SANDBOX_TELL(&((struct workspace *)context)->main.base, on_exit, status);
}

static void on_violation(void *context, const char *what)
{
    SANDBOX_TELL(&((struct workspace *)context)->main.base, on_violation, what);
}

static void on_failure(void *context, const struct error *why)
{
    SANDBOX_TELL(&((struct workspace *)context)->main.base, on_failure, why);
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

static struct cgroup_usage read_usage(struct sandbox *view)
{
    struct sandbox *sandbox = workspace_of(view)->sandbox;

    sandbox->settled = view->settled;
    return sandbox->operations->usage(sandbox);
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

    LIST_FOREACH (view, &workspace->side_views, siblings)
        view->workspace = NULL;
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
    send_request, backlog, drain, interrupt, stay_running, limit_memory, read_usage, destroy,
};

static const struct sandbox_operations side_operations = {
    send_request, backlog, drain, interrupt, stay_running, keep_memory_limit, no_usage, close_side_view,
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

    *workspace = (struct workspace){.addressee = &workspace->main, .sandbox = sandbox, .busy = true};
    workspace->main = view_of(workspace, &main_operations);
    workspace->main.base.handle = sandbox->handle;
    workspace->main.base.settled = sandbox->settled;
    sandbox->listener = &listener;
    sandbox->context = workspace;
    if (sandbox->proxy_port)
        workspace->egress = egress_open(loop, launcher, sandbox, profile, false);
    return &workspace->main.base;
}

struct sandbox *workspace_open_side_view(struct sandbox *main_view)
{
    struct workspace *workspace = workspace_of(main_view);
    struct view *view = xmalloc(sizeof(*view));

    *view = view_of(workspace, &side_operations);
    view->number = ++workspace->last_number;
    LIST_INSERT_HEAD(&workspace->side_views, view, siblings);
    return &view->base;
}

void workspace_set_busy(struct sandbox *main_view, bool busy)
{
    workspace_of(main_view)->busy = busy;
}

int64_t workspace_take_record(struct sandbox *view, struct result *result)
{
    struct workspace *workspace = workspace_of(view);

    if (!workspace || (workspace->busy && view != &workspace->main.base)) {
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
