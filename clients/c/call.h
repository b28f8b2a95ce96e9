/* A command's requests, one at a time: waiting for each, cancelling on a signal, and the exit code. */
#pragma once

#include "clients/c/display.h"

#define AUTO_CALL CLEANUP(call_release)

enum {
    EXIT_TIMEOUT = 124,
    EXIT_OTHER = 125,
    EXIT_REJECTED = 126,
    EXIT_CANCELLED = 130,
    EXIT_KILLED = 137
};

/* Start as {.signals = -1}. */
struct call {
    struct client *client;
    struct display display;
    bool as_json;
    int signals;
    bool cancelled;
    bool cannot_write; /* then `write_error` says why */
    struct error write_error;
};

/* Returns 0, or the exit code once it has said why. */
int call_open(struct call *call, const struct client_options *options);
/* From here on a signal cancels the job, which a shared service would otherwise go on running. */
void call_catch_signals(struct call *call);
/* Shows streamed output meanwhile. NULL once it has said why; the exit code is then call_failure_code. */
struct reply *call_await(struct call *call, json_t *request, const struct bytes *frames, size_t frame_count);
int call_failure_code(const struct call *call);
/* Shows the result, as text or JSON, and returns the exit code. */
int call_report(struct call *call, const struct reply *reply);
void call_release(struct call *call);
