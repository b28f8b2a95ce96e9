/* Text that is run as shell: by eval, by a trap, between backticks, or by another shell. */
#pragma once

#include "analyzer/bash/commands/walker.h"
#include "analyzer/bash/syntax/reader.h"

enum shell_runner {
    RUN_HERE,
    RUN_BY_BASH,
    RUN_BY_SH, /* which may be bash or dash */
};

struct shell_reader shell_reader_for(struct shell_walker *walker, const struct placed_text *text,
                                     bool is_posix);
/* `span` is what hands the code over. Returns the first of its steps, or NULL. */
struct shell_step *shell_run_code(struct shell_walker *walker, const struct shell_setting *setting,
                                  const struct shell_value *code, struct span span, enum shell_runner runner);
/* Notes that the output of each substitution in the code is run. */
void shell_note_substitutions(struct shell_walker *walker, const struct shell_value *code, struct span span);
