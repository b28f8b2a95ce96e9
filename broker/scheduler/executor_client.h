/*
 * The links to this host's executor, and to the gateway, which the workers elsewhere share. A job is sent to
 * one executor, once. If that executor goes, the job is `lost` and its sessions end.
 */
#pragma once

#include "broker/scheduler/scheduler.h"

void executor_client_attach(struct scheduler *scheduler, int fd);
void executor_client_attach_gateway(struct scheduler *scheduler, int fd);
/* Starts as many queued jobs as there are slots for. */
void executor_client_advance(struct scheduler *scheduler);
