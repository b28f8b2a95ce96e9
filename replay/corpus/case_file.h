/* The YAML files of a corpus. docs/replay.md gives the format. */
#pragma once

#include "replay/corpus/case.h"

int case_file_load(struct case_list *list, const char *path, struct error *err);
/* Appends a whole file that holds this one attack, and loads again with exactly the same code. */
void case_file_append(struct buffer *out, const struct replay_case *attack);
