/* The link to the analyzer, which every job passes in fair order, one at a time. Any doubt rejects. */
#pragma once

#include "broker/scheduler/task.h"

struct screening {
    struct link *link;
    struct fair_queue *queue;
    struct task *current;
};

void screening_attach(struct scheduler *scheduler, int fd);
void screening_advance(struct scheduler *scheduler);

/* A field of the task's verdict; NULL if it has none. */
json_t *screening_field(const struct task *task, const char *name);
/* A new list of the names of the uploaded Python files. Their contents go to `contents`, unless that is NULL.
 */
json_t *screening_sources(const struct task *task, struct bytes *contents);
