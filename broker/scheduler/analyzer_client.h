/* The link to the analyzer, which every job passes in fair order, one at a time. */
#pragma once

#include "broker/scheduler/scheduler.h"

void analyzer_client_attach(struct scheduler *scheduler, int fd);
void analyzer_client_advance(struct scheduler *scheduler);
