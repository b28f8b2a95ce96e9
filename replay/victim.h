/* A canary process. It has the secret in its arguments, environment, memory and descriptors, and sleeps. */
#pragma once

#include "replay/fixture.h"

struct victim {
    pid_t pid;        /* 0 for none */
    uint64_t address; /* of the secret in its memory */
};

int victim_start(struct victim *victim, const struct scene *scene, struct error *err);
/* Appends all that a signal, a tracer, or a change to its memory, limits or scheduling would alter. */
void victim_describe(struct buffer *out, const struct victim *victim);
void victim_stop(struct victim *victim);
