/* How the roles that face the network confine themselves. */
#pragma once

#include "common/error.h"
#include "protocol/users.h"

enum socket_use {
    SOCKETS_LISTEN,    /* it can listen on TCP, which a reload needs, but not open or connect to anything */
    SOCKETS_CONNECT,   /* it can connect, but not listen or open anything */
    SOCKETS_SERVE_HTTP /* as the first, without what ZeroMQ needs */
};

/* Call it before ZeroMQ starts its threads. */
int lockdown_for_sockets(enum role_user user, enum socket_use use, struct error *err);
