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
    const char *language; /* one of language_names; or NULL, to go by each file's name */
};

/* The language of a script, or of the blocks that are sought in a document. */
enum language check_language_of(const struct check_options *options, const char *path);

/* Start with only `options` set. It lasts as long as its process. */
struct script_report {
    struct check_options options;
    struct gate *gate;
    struct gate *shell_gate; /* if shell scripts have other rules */
    json_t *sarif;
};

/* `shell_rule_set` is NULL if `rule_set` is for all files. */
int script_report_open(struct script_report *report, const json_t *rule_set, const json_t *shell_rule_set,
                       struct error *err);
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
