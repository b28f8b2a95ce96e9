/* Where a run's report goes: stdout, files, and a folder of survivors. */
#pragma once

#include "common/json.h"

enum output_form {
    FORM_TEXT,
    FORM_JSON,
    FORM_JUNIT,
    FORM_HTML,
    FORM_COUNT
};

struct output_options {
    const char *format;            /* of stdout */
    const char *paths[FORM_COUNT]; /* NULL for no file */
    const char *survivors;
};

/* Finds what would go wrong, so that no long run is lost to a mistyped path. Changes nothing. */
int outputs_check(const struct output_options *options, struct error *err);
/* Writes all that it can. Adds `saved_as` to each survivor that it saves. */
int outputs_write(const struct output_options *options, json_t *report, struct error *err);
