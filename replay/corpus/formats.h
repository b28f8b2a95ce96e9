/*
 * The two kinds of file that hold cases. docs/replay.md gives both formats. Each parser is an input_parser
 * whose items are the `fields` of a case.
 */
#pragma once

#include "replay/corpus/case.h"

/* YAML. */
int case_file_parse(json_t *items, const char *path, struct bytes text, struct error *err);
/* Appends a whole file that holds this one attack, and loads again with exactly the same code. */
void case_file_append(struct buffer *out, const struct replay_case *attack);

/* All that a program's `request` can hold. */
#define PROGRAM_REQUEST_FIELDS "timeout", "memory_mib", "stdin"

/* JSON Lines, such as an export of the audit log. */
int programs_parse(json_t *items, const char *path, struct bytes text, struct error *err);
