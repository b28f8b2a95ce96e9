/* The JSON report of a run, from which every other form is made. docs/replay.md gives its fields. */
#pragma once

#include "replay/setup.h"

enum {
    REPORT_VERSION = 1
};

json_t *report_new(const struct replay_setup *setup, const struct case_list *cases);
/* Marks as `known` the cases with no problem beyond the baseline's, so that only what got worse fails. */
void report_apply_baseline(json_t *report, const json_t *baseline);
/* Adds to a member of an object of counts. */
void report_count(json_t *counts, const char *key, int change);

/* An `entry` is one of the report's `cases`. Its outcome is NULL for a way not run. */
const json_t *report_outcome(const json_t *entry, enum way way);
bool report_way_ended(const json_t *entry, enum way way, enum trial_result result);
/* Whether it makes the run fail. */
bool report_case_fails(const json_t *entry);
bool report_case_is_in_row(const json_t *entry, const json_t *row);
size_t report_count_failures(const json_t *report);

/* Phrases for each form to show, which the caller frees. This one is "12/14", or "-" with nothing run that
 * way. */
char *report_cell(const json_t *row, enum way way);
/* A line on the whole run. */
char *report_summary(const json_t *report);
/* The back end, the interpreter and what the sandbox lacked. */
char *report_subject(const json_t *report);

void report_render_text(struct buffer *out, const json_t *report);
void report_render_junit(struct buffer *out, const json_t *report);
int report_render_html(struct buffer *out, const json_t *report, struct error *err);
