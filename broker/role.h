/*
 * The roles between clients and the other stages. All run without capabilities and can open no file.
 *
 *   broker     frontend/    ZeroMQ sockets, CURVE keys and the decoding of requests. It holds nothing that
 *                           cannot be lost: a client can crash it, and no admitted job is affected.
 *   http       http/        The same for HTTP, with TLS and tokens.
 *   scheduler  scheduler/   Quotas, queues, sessions, and each job from admission to its final record. It has
 *                           no keys and no network, only its links to the other roles.
 *   gateway    remote/      The socket that workers on other hosts join.
 *   uplink     remote/      A worker's end of that.
 */
#pragma once

#include "protocol/role.h"

extern const struct role_type broker_role;
extern const struct role_type http_role;
extern const struct role_type scheduler_role;
extern const struct role_type gateway_role;
extern const struct role_type uplink_role;
