#include "executor/launcher/dispatch.h"

#include <stdlib.h>
#include <string.h>

#include "executor/launcher/services.h"

enum {
    MAX_HANDLES = 1 << 16
};

enum handle_kind {
    HANDLE_TEMPLATE = 1 << 0,
    HANDLE_SANDBOX = 1 << 1,
    HANDLE_PROXY = 1 << 2,
};

/* Its number is its index plus one. */
struct handle {
    enum handle_kind kind; /* 0 while it is free */
    union {
        struct launched_template *template;
        struct launched_sandbox *sandbox;
        struct subprocess proxy;
    };
};

/* A request that has passed its row's checks. */
struct call {
    struct launcher *launcher;
    struct launcher_request request;
    struct handle *target;
    struct handle *made;          /* a free one, which the handler fills in if it succeeds */
    struct chosen_profile chosen; /* its `profile` is NULL for NO_PROFILE */
    struct fd_list *given;
    struct launcher_reply *reply;
    struct fd_list *returned;
};

static struct handle *find_handle(const struct launcher *launcher, uint32_t number, unsigned kinds)
{
    bool exists = number > 0 && number <= launcher->handle_count;

    return exists && launcher->handles[number - 1].kind & kinds ? &launcher->handles[number - 1] : NULL;
}

/* It may move the others. */
static struct handle *find_free_handle(struct launcher *launcher)
{
    for (size_t i = 0; i < launcher->handle_count; i++)
        if (!launcher->handles[i].kind)
            return &launcher->handles[i];
    if (launcher->handle_count == MAX_HANDLES)
        return NULL;
    launcher->handles = xreallocarray(launcher->handles, launcher->handle_count + 1, sizeof(struct handle));
    launcher->handles[launcher->handle_count] = (struct handle){0};
    return &launcher->handles[launcher->handle_count++];
}

/* Returns a proxy's CPU time. */
static int64_t close_handle(struct handle *handle)
{
    struct handle closed = *handle;

    *handle = (struct handle){0};
    if (closed.kind == HANDLE_TEMPLATE)
        template_stop(closed.template);
    else if (closed.kind == HANDLE_SANDBOX)
        template_discard_sandbox(closed.sandbox);
    else if (closed.kind == HANDLE_PROXY)
        subprocess_wait(&closed.proxy, 0);
    return closed.kind == HANDLE_PROXY ? closed.proxy.cpu_us : 0;
}

static int start_template(struct call *call, struct error *err)
{
    struct launched_template *template = template_start(&call->launcher->host, &call->chosen, &call->request,
                                                        &call->reply->facts, call->returned, err);

    if (template)
        *call->made = (struct handle){HANDLE_TEMPLATE, .template = template};
    return template ? 0 : -1;
}

static int start_sandbox(struct call *call, struct error *err)
{
    struct handle *reused = find_handle(call->launcher, call->request.reused, HANDLE_SANDBOX);
    AUTO_CLOSE int network_fd = call->given->count > 0 ? fd_take(&call->given->fds[0]) : -1;
    struct launched_sandbox *sandbox = template_start_sandbox(
        call->target->template, call->request.start_mode, reused ? reused->sandbox : NULL, &network_fd,
        call->reply, call->returned, err);

    if (reused)
        close_handle(reused);
    if (sandbox)
        *call->made = (struct handle){HANDLE_SANDBOX, .sandbox = sandbox};
    return sandbox ? 0 : -1;
}

static int check_template(struct call *call, struct error *err)
{
    return template_check(call->target->template, err);
}

static int limit_memory(struct call *call, struct error *err)
{
    return template_limit_memory(call->target->sandbox, call->request.memory_bytes, err);
}

static int limit_processes(struct call *call, struct error *err)
{
    return template_limit_processes(call->target->sandbox, err);
}

static int check_asleep(struct call *call, struct error *err)
{
    return cgroup_is_asleep(template_cgroup(call->target->sandbox)) ? 0 : error_set(err, "it may be at work");
}

static const struct settings *find_settings(const struct launcher *launcher, uint32_t generation)
{
    for (size_t i = 0; i < KEPT_GENERATIONS; i++)
        if (launcher->settings[i] && launcher->settings[i]->generation == generation)
            return launcher->settings[i];
    return NULL;
}

static int start_proxy(struct call *call, struct error *err)
{
    const struct settings *settings = find_settings(call->launcher, call->request.generation);
    struct subprocess proxy;

    if (services_start_proxy(&proxy, settings, call->chosen.profile, call->returned, err) < 0)
        return -1;
    *call->made = (struct handle){HANDLE_PROXY, .proxy = proxy};
    return 0;
}

static int read_files(struct call *call, struct error *err)
{
    bool of_installer = call->request.type == LAUNCHER_READ_INSTALLER;

    return services_read_files(call->chosen.profile->network,
                               of_installer ? call->chosen.survey->packages : NULL, call->returned, err);
}

static int set_priority(struct call *call, struct error *err)
{
    if (call->target)
        return cgroup_divide_weight(template_cgroup(call->target->sandbox), call->request.low_priority, err);
    if (!cgroup_tree_lower_weight(call->launcher->host.cgroups, call->request.low_priority != 0))
        return error_set(err, "cannot change the sandboxes' share of the processor");
    return 0;
}

static int stop(struct call *call, struct error *err)
{
    (void)err;
    call->reply->cpu_us = close_handle(call->target);
    return 0;
}

static int ping(struct call *call, struct error *err)
{
    (void)call;
    (void)err;
    return 0;
}

enum request_flag {
    NAMES_PROFILE = 1 << 0,
    MAY_NAME_NONE = 1 << 1,
    MAY_BRING_FD = 1 << 2,
    MAKES_HANDLE = 1 << 3,
    UNANSWERED = 1 << 4,
};

/* The requests that the launcher accepts. */
static const struct request_rule {
    int (*handle)(struct call *call, struct error *err);
    unsigned targets; /* the kinds of handle that it must name one of; or 0 */
    unsigned flags;
} rules[LAUNCHER_REQUEST_COUNT] = {
    [LAUNCHER_START_TEMPLATE] = {start_template, 0, NAMES_PROFILE | MAKES_HANDLE},
    [LAUNCHER_START_SANDBOX] = {start_sandbox, HANDLE_TEMPLATE, MAY_BRING_FD | MAKES_HANDLE},
    [LAUNCHER_LIMIT_MEMORY] = {limit_memory, HANDLE_SANDBOX, 0},
    [LAUNCHER_LIMIT_PROCESSES] = {limit_processes, HANDLE_SANDBOX, 0},
    [LAUNCHER_START_PROXY] = {start_proxy, 0, NAMES_PROFILE | MAY_NAME_NONE | MAKES_HANDLE},
    [LAUNCHER_READ_FILES] = {read_files, 0, NAMES_PROFILE},
    [LAUNCHER_READ_INSTALLER] = {read_files, 0, NAMES_PROFILE},
    [LAUNCHER_SET_PRIORITY] = {set_priority, 0, 0},
    [LAUNCHER_STOP] = {stop, HANDLE_TEMPLATE | HANDLE_PROXY, 0},
    [LAUNCHER_DISCARD] = {stop, HANDLE_SANDBOX, UNANSWERED},
    [LAUNCHER_PING] = {ping, 0, 0},
    [LAUNCHER_CHECK_ASLEEP] = {check_asleep, HANDLE_SANDBOX, 0},
    [LAUNCHER_SET_WEIGHT] = {set_priority, HANDLE_SANDBOX, 0},
    [LAUNCHER_CHECK_TEMPLATE] = {check_template, HANDLE_TEMPLATE, 0},
};

/* A host with no slots has surveyed no profile, and so offers none. */
static bool choose_profile(struct call *call, const struct settings *settings)
{
    if (call->request.profile >= settings->profiles.count)
        return false;
    const struct profile *profile = &settings->profiles.items[call->request.profile];
    const struct survey *survey = MAP_FIND(settings->surveys, profile->name);

    if (!survey || (call->request.installer && !survey->installer))
        return false;
    call->chosen = (struct chosen_profile){call->request.installer ? survey->installer : profile, survey,
                                           .state = settings->state};
    return true;
}

static enum dispatch_outcome violation(struct call *call, const char *what)
{
    error_format(&call->reply->error, 0, "%s", what);
    return DISPATCH_VIOLATION;
}

/* For what an honest executor can meet too. */
static enum dispatch_outcome refusal(struct call *call, const char *why)
{
    error_format(&call->reply->error, 0, "%s", why);
    call->reply->failed = true;
    return DISPATCH_REPLY;
}

static enum dispatch_outcome follow_rule(struct call *call, const struct request_rule *rule)
{
    const struct launcher_request *request = &call->request;
    struct launcher *launcher = call->launcher;

    if (call->given->count > (rule->flags & MAY_BRING_FD ? 1 : 0))
        return violation(call, "a request brought descriptors that it may not");
    if (rule->flags & MAKES_HANDLE && !(call->made = find_free_handle(launcher)))
        return refusal(call, "there are too many sandboxes");
    if (rule->targets && !(call->target = find_handle(launcher, request->handle, rule->targets)))
        return violation(call, "a request named a handle that it may not");
    if (rule->flags & NAMES_PROFILE && !(rule->flags & MAY_NAME_NONE && request->profile == NO_PROFILE)) {
        const struct settings *settings = find_settings(launcher, request->generation);

        if (!settings)
            return refusal(call, "the settings have just changed");
        if (!choose_profile(call, settings))
            return violation(call, "a request named a profile that does not exist");
    }
    call->reply->failed = rule->handle(call, &call->reply->error) < 0;
    if (call->reply->failed)
        fd_list_close(call->returned);
    else if (call->made)
        call->reply->handle = (uint32_t)(call->made - launcher->handles) + 1;
    call->reply->fd_count = (uint32_t)call->returned->count;
    return rule->flags & UNANSWERED ? DISPATCH_NO_REPLY : DISPATCH_REPLY;
}

enum dispatch_outcome launcher_dispatch(struct launcher *launcher, struct bytes packet, struct fd_list *given,
                                        struct launcher_reply *reply, struct fd_list *returned)
{
    struct call call = {launcher, .given = given, .reply = reply, .returned = returned};

    memset(reply, 0, sizeof(*reply)); /* padding too, since all of it is sent */
    if (packet.length != sizeof(call.request))
        return violation(&call, "a request had the wrong size");
    memcpy(&call.request, packet.data, sizeof(call.request));
    if (call.request.type >= LAUNCHER_REQUEST_COUNT)
        return violation(&call, "a request had an unknown type");
    if (call.request.start_mode >= START_MODE_COUNT)
        return violation(&call, "a request had an unknown mode");
    return follow_rule(&call, &rules[call.request.type]);
}

void launcher_configure(struct launcher *launcher, struct settings *settings)
{
    struct settings **kept = launcher->settings;

    settings_release(&kept[1]);
    /* A reload that failed leads back to earlier settings, and the executor may not be back there yet. */
    kept[1] = kept[0];
    kept[0] = settings_hold(settings);
}

void launcher_reset(struct launcher *launcher)
{
    /* The zygotes first: a cgroup can be removed only once it is empty. */
    for (size_t i = 0; i < launcher->handle_count; i++)
        if (launcher->handles[i].kind == HANDLE_TEMPLATE)
            close_handle(&launcher->handles[i]);
    for (size_t i = 0; i < launcher->handle_count; i++)
        close_handle(&launcher->handles[i]);
    cgroup_tree_lower_weight(launcher->host.cgroups, false);
}

void launcher_release(struct launcher *launcher)
{
    launcher_reset(launcher);
    reaper_wait(&launcher->host.reaper);
    free(launcher->handles);
    for (size_t i = 0; i < KEPT_GENERATIONS; i++)
        settings_release(&launcher->settings[i]);
}
