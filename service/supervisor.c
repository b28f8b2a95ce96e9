#include "service/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/process.h"
#include "config/config.h"
#include "executor/launcher/cleanup.h"
#include "service/child.h"
#include "service/monitor_update.h"
#include "service/settings.h"
#include "service/sockets.h"
#include "service/systemd.h"

enum {
    /* What a role gets to finish in, beyond the operator's drain_timeout, before it is killed. */
    GRACE_US = 10 * US_PER_SECOND,
    RETRY_US = US_PER_SECOND,
    DISCARD_SIZE = 256
};

enum phase {
    STARTING,
    RUNNING,
    DRAINING, /* the hub finishes its jobs, and needs the others for that */
    STOPPING, /* the others finish */
    STOPPED,
};

static const int handled_signals[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};

struct supervisor {
    const struct supervisor_options *options;
    char *executable;
    struct folder *folder;
    struct report report;
    json_t *socket_files; /* see sockets.h */
    json_t *settings;     /* in force */
    json_t *candidate;    /* being offered to the roles, one at a time; else NULL */
    bool reload_wanted;
    enum phase phase;
    int exit_code;

    struct event_base *loop;
    struct child children[ROLE_COUNT];
    struct event *restart_timers[ROLE_COUNT];
    struct event *signals[COUNT_OF(handled_signals)];
    struct event *tick;
    struct event *deadline;
    struct event *input;
};

static void start_timer(struct event *timer, double span_us)
{
    struct timeval span = clock_timeval((int64_t)span_us);

    evtimer_add(timer, &span);
}

static double setting_us(const struct supervisor *supervisor, const char *key)
{
    return json_get_number(supervisor->settings, key) * US_PER_SECOND;
}

static struct child *hub(struct supervisor *supervisor)
{
    return &supervisor->children[supervisor->options->kind == PIPELINE_WORKER ? ROLE_UPLINK : ROLE_SCHEDULER];
}

static void send_report(struct supervisor *supervisor)
{
    static const char *const names[] = {"starting", "ready", "draining", "stopping", "stopping"};

    report_send(&supervisor->report, names[supervisor->phase], supervisor->settings, supervisor->children);
}

/* Stopping */

static void stop_roles(struct supervisor *supervisor)
{
    supervisor->phase = STOPPING;
    for (size_t i = 0; i < ROLE_COUNT; i++) {
        event_del(supervisor->restart_timers[i]);
        child_send(&supervisor->children[i], "drain");
    }
    start_timer(supervisor->deadline, GRACE_US);
    raise(SIGCHLD); /* there may be none left to send it */
}

static void begin_stop(struct supervisor *supervisor)
{
    if (supervisor->phase >= DRAINING)
        return;
    folder_withdraw(supervisor->folder);

    json_release(&supervisor->candidate);
    if (supervisor->phase == STARTING || hub(supervisor)->pid == 0) {
        stop_roles(supervisor);
        return;
    }
    log_info("draining");
    supervisor->phase = DRAINING;
    child_send(hub(supervisor), "drain");
    start_timer(supervisor->deadline, setting_us(supervisor, "drain_timeout") + GRACE_US);
}

static void fail_to_start(struct supervisor *supervisor, int exit_code, const struct error *why)
{
    supervisor->exit_code = command_fail(exit_code, "%s", why->message);
    begin_stop(supervisor);
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    struct supervisor *supervisor = context;
    bool any = false;

    (void)fd;
    (void)events;
    for (size_t i = 0; i < ROLE_COUNT; i++) {
        struct child *child = &supervisor->children[i];

        if (child->pid == 0 || (supervisor->phase == DRAINING && child != hub(supervisor)))
            continue;
        log_warning("the %s role did not stop in time, and is killed", child_name(child));
        child_kill(child);
        any = true;
    }
    start_timer(supervisor->deadline, GRACE_US);
    if (!any) {
        log_warning("a process that a role started is still there");
        supervisor->phase = STOPPED;
    }
}

/* Settings */

static void publish(struct supervisor *supervisor)
{
    AUTO_JSON json_t *description = settings_describe(supervisor->settings);
    struct error err;

    if (folder_publish(supervisor->folder, description, &err) < 0) {
        folder_withdraw(supervisor->folder);
        log_warning("`lockgate run` will not find this service: %s", err.message);
    }
    start_timer(supervisor->tick, setting_us(supervisor, "role_timeout") / CHILD_TICKS_PER_TIMEOUT);
}

static int prepare(struct supervisor *supervisor, json_t *config, struct error *err)
{
    if (settings_prepare(config, supervisor->folder, supervisor->options, err) < 0)
        return -1;
    return sockets_prepare(supervisor->socket_files, config, err);
}

static void abandon_reload(struct supervisor *supervisor, const char *cause)
{
    json_release(&supervisor->candidate);
    supervisor->report.failed_reloads++;
    log_error("reload failed, and the old settings stay: %s", cause);
}

static void read_candidate(struct supervisor *supervisor)
{
    struct error err;
    json_t *config = supervisor->candidate = settings_load_json(&supervisor->options->pipeline, &err);

    supervisor->reload_wanted = false;
    if (!config || prepare(supervisor, config, &err) < 0 ||
        settings_load_rules(config, supervisor->settings, &err) < 0)
        abandon_reload(supervisor, err.message);
}

/* Offers `target` to the first role that lacks it. True when no role is left to hear from. */
static bool offer(struct supervisor *supervisor, json_t *target)
{
    for (size_t i = 0; i < ROLE_COUNT; i++)
        if (supervisor->children[i].reloading)
            return false;
    for (size_t i = 0; i < ROLE_COUNT; i++) {
        struct child *child = &supervisor->children[i];

        if (child->ready && child->settings != target) {
            child->reloading = true;
            child_configure(child, target);
            return false;
        }
    }
    return true;
}

/*
 * Takes the next step towards all roles having the same settings. A candidate comes into force once every
 * running role has taken it. If one refuses, it is dropped, and the same steps lead the others back.
 */
static void converge(struct supervisor *supervisor)
{
    while (supervisor->phase == RUNNING &&
           offer(supervisor, supervisor->candidate ? supervisor->candidate : supervisor->settings)) {
        if (supervisor->candidate) {
            json_decref(supervisor->settings);
            supervisor->settings = supervisor->candidate;
            supervisor->candidate = NULL;
            publish(supervisor);
            supervisor->report.reloads++;
            log_info("reloaded the config and the rules");
        }
        sockets_remove(supervisor->socket_files, supervisor->settings);
        if (!supervisor->reload_wanted)
            return;
        read_candidate(supervisor);
    }
}

/* Starting */

static void announce(struct supervisor *supervisor)
{
    const char *name;
    json_t *tenant;
    json_t *endpoint;
    size_t index;

    for (size_t i = 0; i < ROLE_COUNT; i++)
        if (supervisor->children[i].wanted && !supervisor->children[i].ready)
            return;
    supervisor->phase = RUNNING;
    publish(supervisor);
    send_report(supervisor);
    systemd_notify_ready();
    if (!json_get_bool(supervisor->settings, "gate"))
        log_warning("the gate is off: no rules are applied");
    log_info("lockgate %s is ready in %s", LOCKGATE_VERSION, supervisor->folder->state);
    fputs("ready", stdout);
    json_object_foreach (json_object_get(supervisor->settings, "tenants"), name, tenant)
        json_array_foreach (json_object_get(tenant, "jobs"), index, endpoint)
            printf(" %s", json_string_value(endpoint));
    putchar('\n');
    fflush(stdout);
}

static void on_refusal(struct supervisor *supervisor, struct child *child, const char *cause)
{
    if (child->settings != supervisor->candidate) {
        error_format(&child->failure, 0, "it could not go back to the old settings: %s", cause);
        child_kill(child);
        return;
    }
    json_decref(child->settings);
    child->settings = json_incref(supervisor->settings);
    abandon_reload(supervisor, cause);
}

static void on_child_message(void *context, struct child *child, const struct message *message)
{
    struct supervisor *supervisor = context;

    if (message_is(message, "ready"))
        child->ready = child->pid > 0;
    if (child->reloading && supervisor->phase == RUNNING && message_is(message, "reload_failed"))
        on_refusal(supervisor, child, json_get_string(message->header, "message"));
    if (message_is(message, "reloaded") || message_is(message, "reload_failed"))
        child->reloading = false;
    if (child->role == ROLE_BROKER && child->settings)
        sockets_share(child->settings);
    if (supervisor->phase == STARTING)
        announce(supervisor);
}

static void configure_and_join(struct supervisor *supervisor, struct child *child)
{
    struct child *centre = hub(supervisor);

    child_configure(child, supervisor->settings);
    if (child->role == ROLE_MONITOR)
        report_attach(&supervisor->report, supervisor->loop, child_connect(child, "serve"));
    for (struct child *peer = supervisor->children; peer < centre && centre->settings; peer++)
        if (peer->settings && (child == peer || child == centre))
            child_attach(peer, child_name(centre), child_connect(centre, child_name(peer)));
}

static void on_restart(evutil_socket_t fd, short events, void *context)
{
    struct child *child = context;
    struct supervisor *supervisor = child->context;
    struct error err;

    (void)fd;
    (void)events;
    if (child_start(child, supervisor->executable, &err) < 0) {
        log_error("cannot restart the %s role: %s", child_name(child), err.message);
        start_timer(supervisor->restart_timers[child->role], RETRY_US);
        return;
    }
    child->restarts++;
    configure_and_join(supervisor, child);
}

/* The slowest go first, and get on with it while the rules are read. */
static void start_roles(struct supervisor *supervisor)
{
    static const enum role_index order[] = {ROLE_EXECUTOR,  ROLE_AUDIT,  ROLE_ANALYZER, ROLE_BROKER,
                                            ROLE_SCHEDULER, ROLE_UPLINK, ROLE_GATEWAY,  ROLE_MONITOR};
    const size_t without_rules = 2;
    struct error err;

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        if (!supervisor->children[order[i]].wanted)
            continue;
        if (child_start(&supervisor->children[order[i]], supervisor->executable, &err) < 0) {
            fail_to_start(supervisor, EXIT_FAILURE, &err);
            return;
        }
        if (i < without_rules)
            configure_and_join(supervisor, &supervisor->children[order[i]]);
    }
    if (settings_load_rules(supervisor->settings, NULL, &err) < 0) {
        fail_to_start(supervisor, EXIT_USAGE, &err);
        return;
    }
    for (size_t i = without_rules; i < COUNT_OF(order); i++)
        if (supervisor->children[order[i]].wanted)
            configure_and_join(supervisor, &supervisor->children[order[i]]);
}

/* Events */

static void on_child_end(struct supervisor *supervisor, struct child *child, int status)
{
    int64_t delay_us = child_ended(child, status);
    bool expected =
        supervisor->phase == STOPPING || (supervisor->phase == DRAINING && child == hub(supervisor));

    if (expected) {
        if (status != 0 && supervisor->exit_code == EXIT_SUCCESS)
            log_warning("the %s role did not stop cleanly: %s", child_name(child), child->failure.message);
        if (supervisor->phase == DRAINING)
            stop_roles(supervisor);
    } else if (supervisor->phase == STARTING) {
        error_format_prefix(&child->failure, "the %s role could not start", child_name(child));
        fail_to_start(supervisor, EXIT_FAILURE, &child->failure);
    } else {
        log_error("the %s role ended, and will be restarted: %s", child_name(child), child->failure.message);
        start_timer(supervisor->restart_timers[child->role], (double)delay_us);
    }
}

/* As a subreaper, this also collects what a dead executor left, so the end means that all of it has gone. */
static void reap(struct supervisor *supervisor)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        for (size_t i = 0; i < ROLE_COUNT; i++)
            if (supervisor->children[i].pid == pid)
                on_child_end(supervisor, &supervisor->children[i], status);
    if (pid < 0 && errno == ECHILD && supervisor->phase == STOPPING)
        supervisor->phase = STOPPED;
}

static void on_signal(evutil_socket_t number, short events, void *context)
{
    struct supervisor *supervisor = context;

    (void)events;
    if (number == SIGCHLD)
        reap(supervisor);
    else if (number == SIGHUP)
        supervisor->reload_wanted = true;
    else if (number == SIGINT && supervisor->phase == DRAINING)
        start_timer(supervisor->deadline, 0); /* a second Ctrl-C */
    else
        begin_stop(supervisor);
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    struct supervisor *supervisor = context;

    (void)fd;
    (void)events;
    for (size_t i = 0; i < ROLE_COUNT && supervisor->phase < STOPPING; i++)
        child_tick(&supervisor->children[i]);
}

static void on_input(evutil_socket_t fd, short events, void *context)
{
    struct supervisor *supervisor = context;
    char discarded[DISCARD_SIZE];

    (void)events;
    if (read(fd, discarded, sizeof(discarded)) > 0)
        return;
    event_del(supervisor->input);
    begin_stop(supervisor);
}

static int make_events(struct supervisor *supervisor, struct error *err)
{
    struct event_base *loop = supervisor->loop = event_base_new();

    if (!loop)
        return error_system(err, "make an event loop");
    for (size_t i = 0; i < ROLE_COUNT; i++) {
        supervisor->children[i] = (struct child){i, role_belongs_to(i, supervisor->options->kind), loop,
                                                 on_child_message, .context = supervisor};
        supervisor->restart_timers[i] = evtimer_new(loop, on_restart, &supervisor->children[i]);
    }
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        supervisor->signals[i] = evsignal_new(loop, handled_signals[i], on_signal, supervisor);
        event_add(supervisor->signals[i], NULL);
    }
    supervisor->deadline = evtimer_new(loop, on_deadline, supervisor);
    supervisor->tick = event_new(loop, -1, EV_PERSIST, on_tick, supervisor);
    supervisor->input = event_new(loop, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, supervisor);
    start_timer(supervisor->tick, setting_us(supervisor, "role_timeout") / CHILD_TICKS_PER_TIMEOUT);
    if (supervisor->options->kind == PIPELINE_PRIVATE && event_add(supervisor->input, NULL) < 0)
        return error_set(err, "with --private, stdin must be a pipe or a terminal");
    return 0;
}

static void free_events(struct supervisor *supervisor)
{
    if (!supervisor->loop)
        return;
    for (size_t i = 0; i < ROLE_COUNT; i++)
        event_free(supervisor->restart_timers[i]);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        event_free(supervisor->signals[i]);
    event_free(supervisor->deadline);
    event_free(supervisor->tick);
    event_free(supervisor->input);
    event_base_free(supervisor->loop);
}

/* Returns the exit code, which is zero when the roles can be started. */
static int set_up(struct supervisor *supervisor, struct error *err)
{
    const struct supervisor_options *options = supervisor->options;
    json_t *config = supervisor->settings = settings_load_json(&options->pipeline, err);

    if (!config)
        return EXIT_USAGE;
    if (make_events(supervisor, err) < 0 || !(supervisor->executable = paths_executable(err)) ||
        !(supervisor->folder =
              folder_open(json_get_string(config, "state"), options->kind != PIPELINE_SERVICE, err)))
        return EXIT_FAILURE;
    if (prepare(supervisor, config, err) < 0)
        return EXIT_USAGE;
    return executor_prepare(err) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int supervisor_run(const struct supervisor_options *options, int argc, char **argv)
{
    struct supervisor supervisor = {
        .options = options, .socket_files = json_object(), .report.started_us = clock_wall_us()};
    struct error err;

    process_fill_standard_fds();
    systemd_enter_scope(argc, argv);
    umask(S_IRWXG | S_IRWXO);
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    supervisor.exit_code = set_up(&supervisor, &err);
    if (supervisor.exit_code != EXIT_SUCCESS) {
        command_fail(supervisor.exit_code, "%s", err.message);
    } else {
        start_roles(&supervisor);
        while (supervisor.phase != STOPPED && event_base_loop(supervisor.loop, EVLOOP_ONCE) == 0) {
            converge(&supervisor);
            send_report(&supervisor);
        }
        sockets_remove(supervisor.socket_files, NULL);
        executor_finish();
        if (supervisor.exit_code == EXIT_SUCCESS)
            log_info("stopped");
    }
    report_release(&supervisor.report);
    json_decref(supervisor.socket_files);
    folder_close(supervisor.folder);
    free_events(&supervisor);
    json_decref(supervisor.settings);
    free(supervisor.executable);
    return supervisor.exit_code;
}
