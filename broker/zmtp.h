/*
 * Follows the frames in what a ZeroMQ peer sends (ZMTP 1.0 to 3.1), to count the memory that they will take.
 * The bytes are untrusted. libzmq still does all of the protocol: nothing here decides what a frame means.
 */
#pragma once

#include "common/base.h"

enum {
    /* What libzmq needs for a frame, besides its content. */
    ZMTP_FRAME_OVERHEAD = 160,
    /* What CURVE adds to a frame's content. */
    ZMTP_CURVE_OVERHEAD = 33,
    ZMTP_MAX_HANDSHAKE_FRAME = 16 * 1024,
    ZMTP_MAX_HEADER_SIZE = 11
};

/* Start one as {.encrypted = ...}. */
struct zmtp_scanner {
    bool encrypted; /* the socket speaks only CURVE */
    bool admitted;  /* and has accepted this peer's key; see zmtp_scan_answer */
    bool refused;

    enum {
        ZMTP_GREETING,
        ZMTP_1, /* the frames of that version */
        ZMTP_2  /* and those of every later one */
    } framing;
    unsigned char header[ZMTP_MAX_HEADER_SIZE];
    size_t header_length;
    uint64_t content_left;
    uint64_t frame_count;
    size_t answered_size;
    char verdict[sizeof("\5READY") - 1];
};

/*
 * Takes the peer's next bytes, and adds what they cost to `*cost`. The handshake is free, but must be small.
 * False if it is not, or if the peer goes on without having been admitted.
 */
bool zmtp_scan(struct zmtp_scanner *scanner, struct bytes input, size_t *cost);
/* Takes the next bytes that go to the peer. Returns the cost of the PING that they answer, if they are a
 * PONG. */
size_t zmtp_scan_answer(struct zmtp_scanner *scanner, struct bytes output);
bool zmtp_is_between_frames(const struct zmtp_scanner *scanner);
