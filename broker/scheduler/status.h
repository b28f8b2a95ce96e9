/* The scheduler's figures: all of them for the operator, and a tenant's own for its clients. */
#pragma once

#include "broker/scheduler/pending_reply.h"

/* For op `status`. */
void status_answer(struct pending_reply *reply);
/* The link on which the monitor asks for the operator's. */
void status_attach(struct scheduler *scheduler, int fd);
