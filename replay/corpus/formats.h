/* The two kinds of file that hold cases. docs/replay.md gives both formats. */
#pragma once

#include "replay/corpus/case.h"

/* YAML. */
int case_file_load(struct case_list *list, const char *path, struct error *err);
/* Appends a whole file that holds this one attack, and loads again with exactly the same code. */
void case_file_append(struct buffer *out, const struct replay_case *attack);

/* JSON Lines, such as an export of the audit log. */
int programs_load(struct case_list *list, const char *path, struct error *err);
/* Reads a file of JSON text into `content`, and points `text` past any byte order mark. */
int json_file_read(struct buffer *content, const char *path, struct bytes *text, struct error *err);
