/* A finding as a compiler would show it: its place, its line of code, and its trace. */
#pragma once

#include "analyzer/check/file_check.h"

void finding_text_append(struct buffer *out, const char *file, const struct placed_finding *placed);
/* What a step is to its trace: "source", "through" or "sink". */
const char *finding_text_step_role(const struct trace *trace, size_t index);
