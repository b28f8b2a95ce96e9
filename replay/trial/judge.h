/*
 * What runs as PID 1 of a test namespace. It is a fork of `lockgate replay`, so it knows every case. It reads
 * a case's index from its socket and answers with one line of JSON: the outcome, or {fatal} if it cannot
 * work.
 */
#pragma once

#include "replay/namespace/test_namespace.h"
#include "replay/setup.h"

struct judge_plan {
    const struct replay_setup *setup;
    const struct case_list *cases;
    enum way way;
    bool with_service;
    int socket;
};

/* A test namespace_main whose context is a judge_plan. Returns when the socket is shut down. */
void judge_main(void *context, const struct test_namespace *ns, const struct error *failure);
