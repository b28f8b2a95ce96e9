/*
 * The relayed back end's sandboxes come from a snapshot where the runtime has them. A template's first
 * sandbox, the original, is for no job and reaches no pool:
 *
 *   runner    loads the libraries, and says "suspended"
 *   relay     is told to "suspend", and says "suspended"
 *   shim      is told to save, and says that it has
 *
 * The original is then destroyed, and those that were asked for meanwhile start as copies. If it fails, or a
 * copy does, the template's sandboxes boot instead. That takes longer, and is no less safe.
 */
#include <stdlib.h>
#include <unistd.h>

#include "common/log.h"
#include "executor/backends/registry.h"
#include "executor/backends/relay/relayed.h"

struct original {
    struct relayed_template *template;
    struct sandbox *sandbox;
    int control_fd;
    struct watch *saved;
    struct timer *deadline;
};

static void drop_original(struct relayed_template *template)
{
    struct original *original = template->original;

    if (!original)
        return;
    template->original = NULL;
    watch_free(original->saved);
    timer_free(original->deadline);
    fd_close(&original->control_fd);
    original->sandbox->operations->destroy(original->sandbox);
    free(original);
}

static void give_up(struct relayed_template *template, const struct error *why)
{
    if (template->start_mode != START_BOOT)
        log_warning("profile %s: each sandbox starts afresh, without a snapshot: %s", template->profile_name,
                    why->message);
    template->start_mode = START_BOOT;
}

static bool template_is_current(struct sandbox_template *base)
{
    struct relayed_template *template = (struct relayed_template *)base;
    struct launcher_request request = {LAUNCHER_CHECK_TEMPLATE, .handle = template->handle};

    return !template->facts.has_snapshots ||
           launcher_ask(template->launcher, &request, NULL, NULL, NULL, IGNORE_ERROR) == 0;
}

/* The launcher would refuse a copy. Those who have asked already get a boot; the next, a new template. */
static bool boot_if_outdated(struct relayed_template *template)
{
    if (template->start_mode != START_RESTORE || template_is_current((struct sandbox_template *)template))
        return false;
    template->start_mode = START_BOOT;
    return true;
}

/* An owner that hears of a failure may destroy the others, and delete the template. */
static void finish(struct relayed_template *template)
{
    template->users++;
    drop_original(template);
    relayed_start_waiting(template);
    relayed_template_release(template);
}

static void on_failure(void *context, const struct error *why)
{
    struct original *original = context;

    give_up(original->template, why);
    finish(original->template);
}

static void on_violation(void *context, const char *what)
{
    struct error why;

    error_format(&why, 0, "the sandbox %s", what);
    on_failure(context, &why);
}

static void on_exit_early(void *context, int status)
{
    (void)status;
    on_violation(context, "ended before it was saved");
}

static void on_deadline(void *context)
{
    on_violation(context, "hung while it was saved");
}

/* If the shim has ended, the stream closes too, and that brings its reason. */
static void on_saved(void *context)
{
    struct original *original = context;
    char word;

    watch_pause(original->saved, true);
    if (read(original->control_fd, &word, 1) != 1)
        return;
    original->template->start_mode = START_RESTORE;
    boot_if_outdated(original->template);
    finish(original->template);
}

static void on_message(void *context, struct message *message)
{
    struct original *original = context;
    struct error err;

    if (!message_is(message, "suspended"))
        on_violation(original, "sent an unexpected message");
    else if (io_write_all(original->control_fd, bytes_of("."), &err) < 0)
        on_failure(original, &err);
    else
        timer_start(original->deadline, (int64_t)SNAPSHOT_TIMEOUT_SECONDS * US_PER_SECOND);
}

static const struct sandbox_listener listener = {on_message, NULL, on_exit_early, on_violation, on_failure};

static void start_original(struct relayed_template *template)
{
    struct original *original = xmalloc(sizeof(*original));
    struct error err;

    *original = (struct original){template, relayed_sandbox_new(template), .control_fd = -1};
    original->deadline = timer_new(template->loop, on_deadline, original);
    original->sandbox->listener = &listener;
    original->sandbox->context = original;
    template->original = original;
    template->on_failed_copy = give_up;
    if (relayed_sandbox_start(original->sandbox, &original->control_fd, &err) == 0) {
        original->saved = watch_new(template->loop, original->control_fd, EV_READ, on_saved, original);
        return;
    }
    give_up(template, &err);
    drop_original(template);
}

static struct sandbox *sandbox_new(struct sandbox_template *base, struct error *err)
{
    struct relayed_template *template = (struct relayed_template *)base;
    struct sandbox *sandbox = relayed_sandbox_new(template);

    if (template->start_mode == START_SAVE && !template->original)
        start_original(template);
    if (template->original) {
        relayed_sandbox_wait(sandbox);
    } else if (relayed_sandbox_start(sandbox, NULL, err) < 0 &&
               (!boot_if_outdated(template) || relayed_sandbox_start(sandbox, NULL, err) < 0)) {
        sandbox->operations->destroy(sandbox);
        return NULL;
    }
    return sandbox;
}

static void template_delete(struct sandbox_template *base)
{
    struct relayed_template *template = (struct relayed_template *)base;

    if (LIST_EMPTY(&template->waiting))
        drop_original(template);
    relayed_template_release(template);
}

const struct backend relayed_backend = {relayed_template_new, template_delete, sandbox_new,
                                        template_is_current};
