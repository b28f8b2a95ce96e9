#include "broker/scheduler/recorder.h"

#include <inttypes.h>
#include <stdio.h>

#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "common/log.h"

#define MAX_UNANSWERED_SIZE (256 * MIB)

enum {
    LATE_US = US_PER_SECOND,
    GONE_US = 10 * US_PER_SECOND,
    KEY_SIZE = 2 * TOKEN_SIZE
};

/* A job's notes share its ticket, and differ in their number. */
static struct bytes key_of(const json_t *header, char storage[KEY_SIZE])
{
    snprintf(storage, KEY_SIZE, "%s %" PRId64, json_get_string(header, "ticket"),
             json_get_integer(header, "number"));
    return bytes_of(storage);
}

void recorder_init(struct recorder *recorder)
{
    *recorder = (struct recorder){.down_since_us = clock_monotonic_us(), .notices = json_array()};
    TAILQ_INIT(&recorder->errands);
}

void recorder_release(struct recorder *recorder)
{
    link_delete(recorder->link);
    json_decref(recorder->notices);
}

void recorder_ask(struct recorder *recorder, struct errand *errand, json_t *header, const struct bytes *parts,
                  size_t part_count, errand_callback *on_answer, void *context)
{
    char key[KEY_SIZE];

    link_send(recorder->link, json_incref(header), parts, part_count);
    *errand = (struct errand){.header = header,
                              .parts = parts,
                              .part_count = part_count,
                              .since_us = clock_monotonic_us(),
                              .on_answer = on_answer,
                              .context = context};
    for (size_t i = 0; i < part_count; i++)
        errand->size += parts[i].length;
    recorder->unanswered_size += errand->size;
    TAILQ_INSERT_TAIL(&recorder->errands, errand, next);
    table_put(&recorder->by_ticket, key_of(header, key), errand);
}

void recorder_tell(struct recorder *recorder, json_t *header)
{
    if (recorder->link)
        link_send(recorder->link, header, NULL, 0);
    else
        json_array_append_new(recorder->notices, header);
}

void recorder_forget(struct recorder *recorder, struct errand *errand)
{
    char key[KEY_SIZE];

    if (!errand->header)
        return;
    recorder->unanswered_size -= errand->size;
    TAILQ_REMOVE(&recorder->errands, errand, next);
    table_remove(&recorder->by_ticket, key_of(errand->header, key));
    json_release(&errand->header);
}

bool recorder_keeps_up(const struct recorder *recorder, int64_t now_us)
{
    const struct errand *oldest = TAILQ_FIRST(&recorder->errands);

    return recorder->link && recorder->unanswered_size < MAX_UNANSWERED_SIZE &&
           (!oldest || now_us - oldest->since_us < LATE_US);
}

bool recorder_is_gone(const struct recorder *recorder, int64_t now_us)
{
    return !recorder->link && now_us - recorder->down_since_us > GONE_US;
}

static void on_message(void *context, struct message *received)
{
    struct scheduler *scheduler = context;
    struct recorder *recorder = &scheduler->recorder;
    AUTO_MESSAGE struct message *message = received;
    char key[KEY_SIZE];
    struct errand *errand = table_get(&recorder->by_ticket, key_of(message->header, key));

    if (message_is(message, "recovered")) {
        recorder->shared = json_get_bool(message->header, "shared");
        handover_search_all(scheduler);
    } else if (errand) {
        recorder_forget(recorder, errand);
        errand->on_answer(errand->context, message);
    }
    scheduler_wake(scheduler);
}

static void on_close(void *context, const struct error *why)
{
    struct recorder *recorder = &((struct scheduler *)context)->recorder;

    if (why)
        log_error("link to the audit sink: %s", why->message);
    link_delete(recorder->link);
    recorder->link = NULL;
    recorder->down_since_us = clock_monotonic_us();
}

void recorder_attach(struct scheduler *scheduler, int fd)
{
    struct recorder *recorder = &scheduler->recorder;
    struct errand *errand;
    json_t *notice;
    size_t index;

    link_delete(recorder->link);
    recorder->link = scheduler_link(scheduler, fd, on_message, on_close);
    link_send(recorder->link, json_pack("{ss so}", "type", "recover", "keep", tasks_list_tickets(scheduler)),
              NULL, 0);
    json_array_foreach (recorder->notices, index, notice)
        link_send(recorder->link, json_incref(notice), NULL, 0);
    json_array_clear(recorder->notices);
    TAILQ_FOREACH (errand, &recorder->errands, next)
        link_send(recorder->link, json_incref(errand->header), errand->parts, errand->part_count);
}
