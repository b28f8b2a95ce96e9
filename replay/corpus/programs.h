/* JSON Lines files of programs, and exports of the audit log. docs/replay.md gives the fields. */
#pragma once

#include "replay/corpus/case.h"

/* Reads a file of JSON text into `content`, and points `text` past any byte order mark. */
int json_file_read(struct buffer *content, const char *path, struct bytes *text, struct error *err);
int programs_load(struct case_list *list, const char *path, struct error *err);
