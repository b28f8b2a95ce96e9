/* Waivers: exceptions to a rule that expire. A rule's JSON carries its own, under "waivers". */
#pragma once

#include "analyzer/gate.h"
#include "analyzer/rules/loading/yaml_values.h"

/* One entry of a file's `waivers`. If it has expired, that goes to `warnings`. NULL on failure. */
json_t *waiver_read(const struct yaml_item *item, json_t *warnings, struct error *err);

/* The text that a waiver is sought for. The caller sets the first two members, and releases `digests`. */
struct waiver_subject {
    const struct gate_request *request;
    const struct bytes *runnable; /* NULL for an uploaded file, which no digest covers */
    json_t *digests;              /* of the block, once a waiver has needed them */
};

/* The reason of the first of the rule's waivers that covers the subject: "" if it gives none. Else NULL. */
const char *waiver_find(const json_t *rule, struct waiver_subject *subject);
