/* A sandbox's `denials`: a short list, which starts as {0} and owns its text. */
#pragma once

#include "protocol/result.h"

/* Adds to the entry's count, or makes the entry if the list has room for its kind. Returns it, or NULL. */
struct denial *denials_add(struct denials *denials, enum denial_kind kind, struct bytes name, int64_t count);
/* Appends the words to its message, unless they are there. Accepts NULL. */
void denial_explain(struct denial *denial, const char *words);
void denials_clear(struct denials *denials);
