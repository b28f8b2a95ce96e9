/* The link to the audit sink. It keeps each request until it is answered, and repeats it on a new link. */
#pragma once

#include <sys/queue.h>

#include "common/table.h"
#include "protocol/link.h"

typedef void errand_callback(void *context, const struct message *answer);

/* One request, stored in its owner. Start one as {0}. */
struct errand {
    TAILQ_ENTRY(errand) next;
    json_t *header; /* NULL unless it awaits an answer */
    const struct bytes *parts;
    size_t part_count;
    size_t size;
    int64_t since_us;
    errand_callback *on_answer;
    void *context;
};

struct recorder {
    struct link *link;
    int64_t down_since_us;
    bool shared; /* other brokers write to the same store */
    TAILQ_HEAD(, errand) errands;
    struct table by_ticket;
    size_t unanswered_size;
    json_t *notices; /* for the next link */
};

struct scheduler;

void recorder_init(struct recorder *recorder);
/* Every errand must have been answered or forgotten. */
void recorder_release(struct recorder *recorder);
void recorder_attach(struct scheduler *scheduler, int fd);

/* Consumes `header`, which has a `ticket`. The parts must stay until the answer, or until recorder_forget. */
void recorder_ask(struct recorder *recorder, struct errand *errand, json_t *header, const struct bytes *parts,
                  size_t part_count, errand_callback *on_answer, void *context);
/* For a message that gets no answer. Consumes `header`. */
void recorder_tell(struct recorder *recorder, json_t *header);
/* The answer will be ignored. Accepts an errand that is not under way. */
void recorder_forget(struct recorder *recorder, struct errand *errand);

/* False while results could not be recorded promptly, so that no further job should start. */
bool recorder_keeps_up(const struct recorder *recorder, int64_t now_us);
/* True once the sink has been away for longer than a restart takes. */
bool recorder_is_gone(const struct recorder *recorder, int64_t now_us);
