/* The link to the analyzer, which every job passes in the order that core/gate_queue.h gives. */
#pragma once

#include "broker/scheduler/scheduler.h"

void analyzer_client_attach(struct scheduler *scheduler, int fd);
void analyzer_client_advance(struct scheduler *scheduler);

/* For SEND_ANALYZE. */
void analyzer_client_send(struct scheduler *scheduler, struct job *job);
/* For a session that has ended. */
void analyzer_client_forget(struct scheduler *scheduler, const struct session *session);
/*
 * A new value for `names` in the job's message to its worker; NULL if the gate was off. Where it can, it
 * leaves that list empty and sets `last_part` instead, which only the runner has to read.
 */
json_t *analyzer_client_pass_names(const struct job *job, struct bytes *last_part);
