#include "service/monitor_update.h"

#include "common/clock.h"
#include "service/settings.h"

/* The monitor has nothing to say here, and its death shows elsewhere. */
static void on_message(void *context, struct message *message)
{
    (void)context;
    message_delete(message);
}

static void on_close(void *context, const struct error *why)
{
    (void)why;
    report_release(context);
}

void report_attach(struct report *report, struct event_base *loop, int fd)
{
    struct link_options options = {KIB, .on_message = on_message, .on_close = on_close, .context = report};

    report_release(report);
    if (fd >= 0)
        report->link = link_new(loop, fd, &options);
}

void report_send(struct report *report, const char *phase, const json_t *settings,
                 const struct child children[ROLE_COUNT])
{
    if (!report->link)
        return;

    AUTO_JSON json_t *service = settings_describe(settings);
    json_t *roles = json_object();
    for (const struct child *child = children; child < children + ROLE_COUNT; child++)
        if (child->wanted)
            json_object_set_new(roles, child_name(child),
                                json_pack("{si sb sI}", "pid", child->pid, "ready", child->ready, "restarts",
                                          (json_int_t)child->restarts));
    json_object_update_new(service, json_pack("{ss sI sI sI so}", "phase", phase, "started",
                                              (json_int_t)(report->started_us / US_PER_SECOND), "reloads",
                                              (json_int_t)report->reloads, "failed_reloads",
                                              (json_int_t)report->failed_reloads, "roles", roles));
    if (json_equal(service, report->last_sent))
        return;
    link_send(report->link, json_pack("{ss sO}", "type", "report", "service", service), NULL, 0);
    json_decref(report->last_sent);
    report->last_sent = json_incref(service);
}

void report_release(struct report *report)
{
    link_delete(report->link);
    report->link = NULL;
    json_release(&report->last_sent);
}
