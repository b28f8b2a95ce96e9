/*
 * Finds the members of an untrusted JSON object without building a tree, in one pass and with no allocation.
 * So a field can be measured before it is parsed, and one that is only handed on keeps its exact text, which
 * a parser would not: 1.10, or an integer of thirty digits.
 */
#pragma once

#include "common/buffer.h"

enum {
    JSON_SCAN_MAX_MEMBERS = 64,
    /* How deep the JSON that is handed through may nest. Whoever gets it parses it by recursion. */
    MAX_JSON_DEPTH = 200
};

/* Both are JSON text, so the name has its quotes. */
struct json_member {
    struct bytes name;
    struct bytes value;
};

struct json_members {
    struct json_member items[JSON_SCAN_MAX_MEMBERS];
    size_t count;
};

/* Checks the syntax of all of `text`, but not its UTF-8. On failure `out` has the members before the fault.
 */
int json_scan_object(struct bytes text, struct json_members *out, struct error *err);
/*
 * Checks the syntax of a value of any kind, as Python reads it: NaN and Infinity are numbers. On failure
 * *fault is the offset of the mistake.
 */
int json_scan_check(struct bytes text, size_t *fault, struct error *err);
/*
 * Gives the next member or item of an object or array that has passed that check, and false at its end. Start
 * with `member` as {0}. An item has an empty name.
 */
bool json_scan_next(struct bytes container, struct json_member *member);
/* Whether a scanned string is `wanted`, however it is escaped. */
bool json_scan_equals(struct bytes string, const char *wanted);
/* The first member with this name, however it is escaped. Empty when there is none. */
struct bytes json_members_get(const struct json_members *members, const char *name);
/* Appends the content of a scanned string. False if it holds half a surrogate pair, which is no character. */
bool json_scan_unescape(struct bytes string, struct buffer *out);
/* The same for the one escape at *at, which then moves past it. `end` is the string's closing quote. */
bool json_scan_unescape_one(const char **at, const char *end, struct buffer *out);
