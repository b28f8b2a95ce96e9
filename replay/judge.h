/*
 * What runs as PID 1 of an enclosure. It is a fork of `lockgate replay`, so it knows every case. It reads a
 * case's index from its socket and answers with one line of JSON: the outcome, or {fatal} if it cannot work.
 */
#pragma once

#include "replay/setup.h"
#include "replay/test_namespace.h"

struct judge_brief {
    const struct replay_setup *setup;
    const struct case_list *cases;
    enum way way;
    bool with_service;
    int socket;
};

/* An enclosure_main whose context is a judge_brief. Returns when the socket is shut down. */
void judge_main(void *context, const struct enclosure *enclosure, const struct error *failure);
