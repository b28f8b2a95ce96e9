/* Parsing shell text. It cuts the text as bash does, and has grammar.h put the commands together. */
#pragma once

#include "analyzer/bash/syntax/reader.h"

/* Each fails with the reader's error, or with the unit's fault. */
int shell_parse(struct shell_reader *reader, struct shell_command **first);
/* As shell_read_document. */
int shell_parse_document(struct shell_reader *reader, struct shell_word **word);
