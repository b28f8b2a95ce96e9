/*
 * The two roles between clients and the other stages. Both run without capabilities and can open no file.
 *
 *   broker     (front/)      ZeroMQ sockets, CURVE keys and the decoding of requests. It holds nothing that
 *                            cannot be lost: a client can crash it, and no admitted job is affected.
 *   scheduler  (scheduler/)  Quotas, queues, sessions, and each job from admission to its final record. It
 * has no keys and no network, only its links to the other roles.
 *
 * channel.h lists what they say to each other.
 */
#pragma once

#include "common/role.h"

extern const struct role_type broker_role;
extern const struct role_type scheduler_role;
