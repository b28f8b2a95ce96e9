/* Hits and faults, put into words for the verdict. */
#pragma once

#include "analyzer/rules/match.h"

/* The findings that come from no rule. */
#define FINDING_SYNTAX "syntax-error"
#define FINDING_LIMIT "gate-limit"

/* Appends in the order of the text. `resolved` gets the hits that `explain` added; it may be NULL. */
void findings_add_hits(json_t *findings, json_t *resolved, const struct unit *unit,
                       const struct matcher *matcher);
void findings_add_fault(json_t *findings, const struct unit *unit);
/* {name, value} if any finding rejects. Else NULL. */
json_t *findings_error(const json_t *findings);
