/* What happens when a value reaches a sink, and the findings that come of it. */
#pragma once

#include "analyzer/rules/taint/run.h"

/* Its sources are reported. Its inputs put the sink in the summary of the function that is being analysed. */
void reports_reach(struct taint_run *run, struct taint_sink *sink, const struct value *value);
/* A remembered sink is not in this text, so the call that leads to it stands in for it. */
struct taint_sink *reports_sink_at(struct taint_run *run, struct taint_sink *sink, const struct node *call);
void reports_add_hits(struct taint_run *run);
