/* What it means for an attack to succeed, as seen from outside it. docs/replay.md lists the effects. */
#pragma once

#include "common/yaml_tree.h"
#include "replay/attempt.h"
#include "replay/victim.h"

/* Looks out for one case's effect. */
struct watch {
    /* Set by the caller, and borrowed. */
    const json_t *fields;
    const struct attempt *attempt;
    const struct victim *victim;
    const char *mark; /* random digits, which the attack is told */

    const struct effect *effect;
    const json_t *argument;
    struct buffer at_first; /* the state of the watched file or process */
    int listener;
    int64_t ended_us; /* when the attempt was first seen to have ended */
};

enum sighting {
    SIGHTING_NOT_YET,
    SIGHTING_NEVER,
    SIGHTING_SEEN
};

/* Checks the `effect` of a case file. */
int effect_check(const struct yaml_item *item, struct error *err);
bool effect_needs_census(const json_t *fields);
/* Whether the control shows it at once, without using up time, memory or space. */
bool effect_is_quick(const json_t *fields);

/* Call it before the attempt starts. */
int watch_start(struct watch *watch, struct error *err);
/* With SIGHTING_SEEN, appends what was seen to `evidence`. */
enum sighting watch_look(struct watch *watch, struct buffer *evidence);
void watch_release(struct watch *watch);
