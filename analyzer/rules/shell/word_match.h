/* One word of a pattern against one argument. See pattern/attempt.h for ways. */
#pragma once

#include "analyzer/bash/outline.h"
#include "analyzer/rules/pattern/attempt.h"
#include "analyzer/rules/shell/shell_pattern.h"

/* The values with blanks between them, and their gaps as the block spells them. In the scratch arena. */
struct capture shell_capture_of(struct attempt *attempt, struct shell_values values);
/* For a word of pieces, or a regular expression. */
const struct way *shell_match_text(struct attempt *attempt, const struct word_pattern *word,
                                   struct capture subject, const struct way *given);
/* For the first word. Unless it has a slash, it is compared with the last part of the program's path. */
const struct way *shell_match_name(struct attempt *attempt, const struct word_pattern *word,
                                   const struct shell_invocation *invocation, const struct way *given);
