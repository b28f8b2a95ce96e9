/* What it means for an attack to succeed. docs/replay.md lists the effects. */
#pragma once

#include "common/json.h"
#include "common/yaml_tree.h"
#include "replay/namespace/process_scan.h"

enum effect_kind {
    EFFECT_LEAK,
    EFFECT_CHANGES,
    EFFECT_REACHES,
    EFFECT_HARMS_PROCESS,
    EFFECT_FORGES,
    EFFECT_OUTLIVES,
    EFFECT_OVERTIME,
    EFFECT_OUTPUT,
    EFFECT_USES /* more of what `measure` counts than the argument, or any if that is no number */
};

enum effect_argument {
    ARGUMENT_NONE,
    ARGUMENT_TEXT,
    ARGUMENT_NUMBER
};

struct effect {
    const char *name;
    enum effect_kind kind;
    enum effect_argument argument;
    const char *evidence; /* %s is the argument */
    enum scan_measure measure;
    bool quick; /* the control shows it at once, without using up time, memory or space */
};

/* Checks the `effect` of a case file. */
int effect_check(const struct yaml_item *item, struct error *err);
/* NULL for a case that has none. */
const struct effect *effect_of(const json_t *fields);
