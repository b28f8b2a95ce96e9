/* Looking out for a case's effect, from outside the attack. */
#pragma once

#include "replay/trial/attempt.h"
#include "replay/trial/canary_process.h"
#include "replay/vm/observation.h"

struct effect_watch {
    /* Set by the caller, and borrowed. */

    const struct attempt *attempt;
    const struct canary_process *process;
    const char *mark;          /* random digits, which the attack is told */
    struct observation *in_vm; /* NULL where the job's processes are in the judge's own /proc */

    const struct effect *effect;
    const json_t *argument;
    struct buffer at_first; /* the state of the watched file or process */
    const char *text;
    int listener;
    int64_t ended_us; /* when the attempt was first seen to have ended */
};

enum effect_state {
    EFFECT_NOT_YET,
    EFFECT_NEVER,
    EFFECT_SEEN
};

/* What the effect's measure takes: its argument, or else the mark. */
const char *effect_watch_text(const struct replay_case *tried, const char *mark);
/* Call it before the attempt starts. */
int effect_watch_start(struct effect_watch *watch, const struct replay_case *tried, struct error *err);
/* With EFFECT_SEEN, appends what was seen to `evidence`. */
enum effect_state effect_watch_look(struct effect_watch *watch, struct buffer *evidence);
void effect_watch_release(struct effect_watch *watch);
