/* How the roles that hold ZeroMQ sockets confine themselves. */
#pragma once

#include "common/json.h"

enum socket_use {
    SOCKETS_LISTEN, /* it can make sockets, which a reload needs, but not open, remove or connect to anything
                     */
    SOCKETS_CONNECT /* it can connect, but not listen or open anything */
};

/* The largest value of one of the profiles' limits. */
double profiles_largest_limit(json_t *profiles, const char *name);
/* `message_size` is that of the largest valid message. Call it before ZeroMQ starts its threads. */
int lockdown_for_sockets(enum socket_use use, size_t message_size, struct error *err);
