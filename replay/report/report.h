/* The JSON report of a run, from which every other form is made. docs/replay.md gives its fields. */
#pragma once

#include "replay/setup.h"

enum {
    REPORT_VERSION = 1
};

json_t *report_new(const struct replay_setup *setup, const struct case_list *cases);
/* Whether the case, an entry of `cases`, makes the run fail. */
bool report_case_fails(const json_t *entry);
bool report_case_is_in_row(const json_t *entry, const json_t *row);
size_t report_count_failures(const json_t *report);

/* A phrase for each form to show: "12/14", or "-" for a row with nothing run that way. */
char *report_cell(const json_t *row, enum way way);
/* A line on the whole run. */
void report_append_summary(struct buffer *out, const json_t *report);
/* The back end, the interpreter and what the sandbox lacked. */
void report_append_subject(struct buffer *out, const json_t *report);

int report_render_text(struct buffer *out, const json_t *report, struct error *err);
int report_render_json(struct buffer *out, const json_t *report, struct error *err);
int report_render_junit(struct buffer *out, const json_t *report, struct error *err);
int report_render_html(struct buffer *out, const json_t *report, struct error *err);
