/* The link to the broker, and the one admission path behind all of a tenant's sockets. */
#pragma once

struct scheduler;

void intake_attach(struct scheduler *scheduler, int fd);
