#include "broker/frontend/arrival.h"

#include <stdlib.h>

#include "common/background.h"

static void decode(void *context)
{
    struct arrival *arrival = context;
    struct frames *frames = &arrival->frames;

    submission_decode(&arrival->submission, frames->items + arrival->body_start,
                      frames->count - arrival->body_start, arrival->sender, &arrival->limits);
    while (frames->count > arrival->body_start)
        zmq_msg_close(&frames->messages[--frames->count]);
}

static void on_decoded(void *context)
{
    struct arrival *arrival = context;

    background_free(arrival->decoding);
    arrival->decoding = NULL;
    arrival->decoded = true;
    port_wake(arrival->port, 0);
}

void arrival_decode(struct arrival *arrival, struct event_base *loop, struct port *port)
{
    arrival->port = port;
    if (arrival->frames.total_size > SUBMISSION_INLINE_SIZE) {
        arrival->decoding = background_start(loop, decode, on_decoded, arrival);
        return;
    }
    decode(arrival);
    arrival->decoded = true;
}

void arrival_delete(struct arrival *arrival)
{
    if (!arrival)
        return;
    background_free(arrival->decoding);
    frames_release(&arrival->frames);
    submission_release(&arrival->submission);
    free(arrival);
}
