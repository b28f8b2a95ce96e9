/* The confined half of `lockgate check` and `rules explain`: a file's bytes in, the text to print out. */
#pragma once

#include "analyzer/gate.h"
#include "analyzer/unit.h"

enum check_format {
    CHECK_AS_TEXT,
    CHECK_AS_JSON,
    CHECK_AS_SARIF,
    CHECK_AS_EXPLANATION
};

/* Room for UTF-16. What does not fit is still too large for the gate, which says so. */
#define SCRIPT_MAX_BYTES (2 * UNIT_MAX_BYTES + KIB)

/* Start with only `format` set. It lasts as long as its process. */
struct script_report {
    enum check_format format;
    struct gate *gate;
    json_t *sarif;
};

int script_report_open(struct script_report *report, const json_t *rule_set, struct error *err);
/* Gates a file, whose path is "-" for stdin, and returns whether it is allowed. */
bool script_report_add(struct script_report *report, const char *path, struct bytes file, struct buffer *out);
/* For a file that could not be read. */
void script_report_add_error(struct script_report *report, const char *message);
/* Appends what can be written only after the last file. */
void script_report_finish(const struct script_report *report, struct buffer *out);
