/* What a file's name says that it holds. */
#pragma once

#include "common/base.h"

enum file_kind {
    FILE_SCRIPT,
    FILE_SHELL_SCRIPT,
    FILE_NOTEBOOK,
    FILE_MARKDOWN,
    FILE_JSON_LINES,
    FILE_DATA,
    FILE_UNMARKED /* Python, unless it turns out to be a notebook */
};

enum file_kind file_kind_of(const char *path);
/* A file of this size or more is too large to check, so no more of it need be read. */
size_t file_kind_max_bytes(enum file_kind kind);
