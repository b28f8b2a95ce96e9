/*
 * Gives a ZeroMQ socket a connection that this process has made, so that this process decides how fast libzmq
 * gets each client's bytes. libzmq itself reads every connection as fast as it can, into memory.
 *
 * libzmq can be given a listening descriptor, but not a connected one. A real listener would be open to other
 * processes, and the role would need the right to connect. So libzmq gets one end of a socket pair as its
 * listener, and this file replaces the process's accept4: on that pair, it returns the next descriptor that
 * inlet_connect has named.
 */
#pragma once

#include "common/error.h"
#include "common/table.h"

struct inlet {
    int ours;
    int theirs; /* a copy of libzmq's end */
};

/* On failure, too, the inlet must be closed. */
int inlet_open(struct inlet *inlet, void *socket, struct error *err);
/* Returns this end of a new connection, or -1. `*far_fd` is libzmq's, which ZMQ_SRCFD gives for its messages.
 * It is none of the keys of `taken_fds`. */
int inlet_connect(const struct inlet *inlet, const struct table *taken_fds, int *far_fd);
void inlet_close(struct inlet *inlet);
