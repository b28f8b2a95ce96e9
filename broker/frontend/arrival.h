/* One message of a client, from its frames to the form in which the scheduler gets it. */
#pragma once

#include "broker/port.h"
#include "broker/submission.h"

struct arrival {
    /* Filled by the caller. */
    struct frames frames; /* only the envelope's are left once it is decoded */
    struct envelope from;
    char key[CURVE_KEY_SIZE]; /* the envelope's */
    size_t body_start;        /* among the frames */
    enum sender sender;
    struct request_limits limits;

    /* Filled by decoding. */
    bool decoded;
    struct submission submission;

    struct background *decoding;
    struct port *port;
};

/* A large one is decoded in the background, so that it holds up no other tenant; `port` is then woken. */
void arrival_decode(struct arrival *arrival, struct event_base *loop, struct port *port);
/* Frees it too. Accepts NULL. */
void arrival_delete(struct arrival *arrival);
