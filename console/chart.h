/* The report's charts: stacked bars over time, in plain HTML, so that they fit any width without a script. */
#pragma once

#include "console/summary.h"

/* Appends a chart of the series from `first` to `last`, with its legend. */
void chart_append(struct buffer *out, const struct summary *summary, enum series first, enum series last);
/* Appends a count with commas between the thousands. `before` and `after` are markup. */
void chart_append_count(struct buffer *out, const char *before, int64_t count, const char *after);
