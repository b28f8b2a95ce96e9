/* How the roles that hold ZeroMQ sockets confine themselves. */
#pragma once

#include "common/error.h"
#include "protocol/users.h"

enum socket_use {
    SOCKETS_LISTEN, /* it can listen on TCP, which a reload needs, but not open or connect to anything */
    SOCKETS_CONNECT /* it can connect, but not listen or open anything */
};

/* Call it before ZeroMQ starts its threads. */
int lockdown_for_sockets(enum role_user user, enum socket_use use, struct error *err);
