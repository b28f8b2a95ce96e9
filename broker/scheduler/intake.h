/* The link to the broker, and the one admission path behind all of a tenant's sockets. */
#pragma once

#include "broker/scheduler/scheduler.h"

void intake_attach_broker(struct scheduler *scheduler, int fd);
void intake_attach_http(struct scheduler *scheduler, int fd);
/* Sets `pushes_stopped` once all that was pushed has come. */
void intake_stop_pushes(struct scheduler *scheduler);
/* Sends the tenant's queries to the store, and lets the broker read on from its sockets as far as is due. */
void intake_advance(struct tenant *tenant, int64_t now_us);
