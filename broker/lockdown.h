/* How the roles that hold ZeroMQ sockets confine themselves. */
#pragma once

#include "config/settings.h"
#include "protocol/users.h"

enum socket_use {
    SOCKETS_LISTEN, /* it can listen on TCP, which a reload needs, but not open or connect to anything */
    SOCKETS_CONNECT /* it can connect, but not listen or open anything */
};

/* For code, files and output: the most that any of the profiles allows. */
struct limits largest_sizes(const struct settings *settings);
/* `message_size` is that of the largest valid message. Call it before ZeroMQ starts its threads. */
int lockdown_for_sockets(enum role_user user, enum socket_use use, size_t message_size, struct error *err);
