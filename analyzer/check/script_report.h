/* The confined half of `lockgate check` and `rules explain`: a file's bytes in, the text to print out. */
#pragma once

#include "analyzer/gate.h"

enum check_format {
    CHECK_AS_TEXT,
    CHECK_AS_JSON,
    CHECK_AS_SARIF,
    CHECK_AS_EXPLANATION
};

struct check_options {
    enum check_format format;
    const char *rules; /* see config/rule_sources.h */
    const char *user;  /* these two choose waivers, and may be NULL */
    const char *tenant;
};

/* Start with only `options` set. It lasts as long as its process. */
struct script_report {
    struct check_options options;
    struct gate *gate;
    json_t *sarif;
};

int script_report_open(struct script_report *report, const json_t *rule_set, struct error *err);
/*
 * Gates a file, whose path is "-" for stdin, and returns whether it is allowed. For each part of it that
 * could not be read, it adds a message to the list `errors`.
 */
bool script_report_add(struct script_report *report, const char *path, struct bytes file, struct buffer *out,
                       json_t *errors);
/* For a file that could not be read. */
void script_report_add_error(struct script_report *report, const char *message);
/* Appends what can be written only after the last file. */
void script_report_finish(const struct script_report *report, struct buffer *out);
