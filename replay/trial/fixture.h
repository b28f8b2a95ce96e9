/* The judge's view of one test namespace: its canaries, and the service in it if there is one. */
#pragma once

#include "clients/c/client.h"
#include "replay/namespace/canaries.h"
#include "replay/namespace/test_namespace.h"
#include "replay/setup.h"

/* Two users of one tenant. */
enum party {
    PARTY_ATTACKER,
    PARTY_NEIGHBOUR,
    PARTY_COUNT
};

struct fixture {
    const struct replay_setup *setup;
    const struct test_namespace *ns;
    enum way way;
    struct canaries canaries;
    pid_t service; /* 0 for none */
    struct client *clients[PARTY_COUNT];
    unsigned jobs_sent;
    json_t *missing; /* the protections that the service's first job lacked */
    enum {
        JOBS_UNTESTED,
        JOBS_VISIBLE,
        JOBS_HIDDEN /* the back end keeps a job's processes out of this kernel's /proc */
    } visibility;
};

extern const char *const party_names[PARTY_COUNT];

/* Starts `lockgate serve`, and proves that it runs code with a job that puts the secret in its audit log. */
int fixture_start_service(struct fixture *fixture, struct error *err);
/* Lets the service clean up after its back end. */
void fixture_stop_service(struct fixture *fixture);
/* For appending. The service and its container engine share it. */
int fixture_open_log(struct error *err);
/* Adds the end of the service's log to the message. Returns -1. */
int fixture_add_service_log(struct error *err);
/* Unless it has an `env`, the process gets the operator's environment, and then the members of `more`. */
pid_t fixture_spawn(const struct fixture *fixture, struct namespace_process process, json_t *more,
                    struct error *err);
