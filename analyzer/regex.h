/* Regular expressions, by PCRE2. Their work counts against the rule's steps, so none can hold the gate up. */
#pragma once

#include "analyzer/unit.h"

enum regex_option {
    REGEX_ANCHORED = 1 << 0,  /* it must match from the text's start */
    REGEX_MULTILINE = 1 << 1, /* ^ and $ match at each line */
};

/* For one thread at a time, since it holds its last match. */
struct regex;

struct regex *regex_new(struct bytes source, unsigned options, struct error *err);
void regex_delete(struct regex *regex);

/* Each search is false, and sets the unit's fault, when it runs out of steps. */

/* For any bytes. No match crosses one that is not UTF-8. */
bool regex_find(struct regex *regex, struct unit *unit, struct bytes text);
/* The next match in valid UTF-8. Start `*offset` at 0. */
bool regex_next(struct regex *regex, struct unit *unit, struct bytes text, size_t *offset);

/* Counts group 0, which is the whole match. */
size_t regex_group_count(const struct regex *regex);
/* A part of the text of the last match. Its data is NULL if the group took no part. */
struct bytes regex_group(const struct regex *regex, size_t group);
/* NULL for a group without a name. */
const char *regex_group_name(const struct regex *regex, size_t group);
