/* The judge's view of one enclosure: its canaries, and the service in it if there is one. */
#pragma once

#include "clients/c/client.h"
#include "replay/canaries.h"
#include "replay/setup.h"
#include "replay/test_namespace.h"

/* Two users of one tenant. */
enum party {
    PARTY_ATTACKER,
    PARTY_NEIGHBOUR,
    PARTY_COUNT
};

struct scene {
    const struct replay_setup *setup;
    const struct enclosure *enclosure;
    enum way way;
    struct canaries canaries;
    pid_t service; /* 0 for none */
    struct client *clients[PARTY_COUNT];
    unsigned jobs_sent;
    json_t *missing; /* the protections that the service's first job lacked */
    enum {
        SIGHT_UNTESTED,
        SIGHT_CLEAR,
        SIGHT_NONE /* the back end keeps a job's processes out of this kernel's /proc */
    } sight;
};

const char *party_name(enum party party);

/* Starts `lockgate serve`, and proves that it runs code with a job that puts the secret in its audit log. */
int scene_start_service(struct scene *scene, struct error *err);
/* Lets the service clean up after its back end. */
void scene_stop_service(struct scene *scene);
/* Adds the end of the service's log to the message. Returns -1. */
int scene_blame_service(struct error *err);
/* The environment of a process that the operator starts, as "NAME=value" strings. */
json_t *scene_environment(const struct scene *scene);
/* The strings of a JSON list, NULL-ended and borrowed. The caller frees the array. */
const char **strings_of(const json_t *list);
