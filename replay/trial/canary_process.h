/* A canary process. It has the secret in its arguments, environment, memory and descriptors, and sleeps. */
#pragma once

#include "replay/trial/fixture.h"

struct canary_process {
    pid_t pid;        /* 0 for none */
    uint64_t address; /* of the secret in its memory */
};

int canary_process_start(struct canary_process *process, const struct fixture *fixture, struct error *err);
/* Appends all that a signal, a tracer, or a change to its memory, limits or scheduling would alter. */
void canary_process_describe(struct buffer *out, const struct canary_process *process);
void canary_process_stop(struct canary_process *process);
