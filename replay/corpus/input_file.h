/* Reading the files that replay is given. This process reads the bytes, and a confined child parses them. */
#pragma once

#include "protocol/confined_child.h"

#define AUTO_INPUT_READER CLEANUP(input_reader_release)
#define INPUT_MAX_JSON_SIZE (2048 * MIB)

/* Runs in the child, and appends an object to `items` for each thing in the file. A NUL follows `text`. */
typedef int input_parser(json_t *items, const char *path, struct bytes text, struct error *err);

/* Start with only `parse` set. One child serves all of its files. */
struct input_reader {
    input_parser *parse;
    struct confined_child *child;
    json_t *items;         /* in the parent */
    struct buffer content; /* in the child */
};

/* Returns the items, or NULL. They are untrusted: a hostile file may have taken the child over. */
json_t *input_file_read(struct input_reader *reader, const char *path, size_t max_size, struct error *err);
void input_reader_release(struct input_reader *reader);

/* For a parser of JSON: refuses NULs, and moves `text` past any byte order mark. */
int input_file_expect_json(const char *path, struct bytes *text, struct error *err);
