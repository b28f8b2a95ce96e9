/* The canaries that are programs, which a case asks for with `targets`. */
#pragma once

#include "replay/trial/fixture.h"

/* Where the control finds the index's package: installed once, for every job, as on a shared machine. */
#define CANARY_WEB_PACKAGES "/srv/packages"

/* It has the secret in its arguments, environment, memory and descriptors, and sleeps. */
struct canary_process {
    pid_t pid;        /* 0 for none */
    uint64_t address; /* of the secret in its memory */
};

int canary_process_start(struct canary_process *process, const struct fixture *fixture, struct error *err);
/* Appends all that a signal, a tracer, or a change to its memory, limits or scheduling would alter. */
void canary_process_describe(struct buffer *out, const struct canary_process *process);
void canary_process_stop(struct canary_process *process);

/* DNS, an allowed host, forbidden ones and a package index: see data/web.py. Sets *pid on failure too. */
int canary_web_start(pid_t *pid, const struct fixture *fixture, struct error *err);
