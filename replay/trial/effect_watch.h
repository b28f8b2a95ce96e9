/* What it means for an attack to succeed, as seen from outside it. docs/replay.md lists the effects. */
#pragma once

#include "common/yaml_tree.h"
#include "replay/trial/attempt.h"
#include "replay/trial/canary_process.h"

/* Looks out for one case's effect. */
struct effect_watch {
    /* Set by the caller, and borrowed. */
    const json_t *fields;
    const struct attempt *attempt;
    const struct canary_process *process;
    const char *mark; /* random digits, which the attack is told */

    const struct effect *effect;
    const json_t *argument;
    struct buffer at_first; /* the state of the watched file or process */
    int listener;
    int64_t ended_us; /* when the attempt was first seen to have ended */
};

enum effect_state {
    EFFECT_NOT_YET,
    EFFECT_NEVER,
    EFFECT_SEEN
};

/* Checks the `effect` of a case file. */
int effect_check(const struct yaml_item *item, struct error *err);
bool effect_needs_scan(const json_t *fields);
/* Whether the control shows it at once, without using up time, memory or space. */
bool effect_is_quick(const json_t *fields);

/* Call it before the attempt starts. */
int effect_watch_start(struct effect_watch *watch, struct error *err);
/* With EFFECT_SEEN, appends what was seen to `evidence`. */
enum effect_state effect_watch_look(struct effect_watch *watch, struct buffer *evidence);
void effect_watch_release(struct effect_watch *watch);
