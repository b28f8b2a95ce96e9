/* Taint labels, and the conditions on them that `requires` states. */
#pragma once

#include "protocol/field.h"

#define LABEL_DEFAULT "__SOURCE__"
#define LABELS_ALL UINT32_MAX

enum {
    LABELS_MAX_COUNT = 32,
    LABEL_NONE = -1
};

/* A bit for each of a rule's labels. */
typedef uint32_t label_set;

struct label_condition;

static inline label_set label_bit(int label)
{
    return (label_set)1 << label;
}

/* The label's place among `names`, where it is added if it is new. Fails when there are too many. */
int labels_add(struct texts *names, struct arena *arena, struct bytes name, struct error *err);
/* Reads labels joined by `and`, `or`, `not` and parentheses. */
const struct label_condition *label_condition_parse(struct texts *names, struct arena *arena,
                                                    const char *text, struct error *err);
/* A NULL condition always holds. */
bool label_condition_holds(const struct label_condition *condition, label_set labels);
/* The labels whose presence can make it hold. */
label_set label_condition_wants(const struct label_condition *condition);
