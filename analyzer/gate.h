/* The gate, in this process: Python source in, verdict out. The `analyzer` role is a thin shell around it. */
#pragma once

#include "common/json.h"

#define AUTO_GATE CLEANUP(gate_release)

/* For one thread at a time. It opens no file, so it works in a confined process. */
struct gate;

/* A file is read as CPython's importer reads it: its coding cookie counts, and no fence or indent is removed.
 */
struct gate_file {
    const char *name;
    struct bytes text;
};

/* All of it is untrusted, except `context`. */
struct gate_request {
    struct bytes code; /* the block; may be empty */
    const struct gate_file *files;
    size_t file_count;
    const json_t *context; /* from the verdict on the session's last admitted block; NULL or null for none */
    bool in_session;       /* fill the verdict's `context`; implied by a context */
    bool explain; /* add `resolved`: [{line, column, text, names}], for each reference in the block */
};

/* `rule_set` comes from rule_set_load. With NULL the gate is off: it normalises blocks and allows them all.
 */
struct gate *gate_new(const json_t *rule_set, struct error *err);
void gate_delete(struct gate *gate);
void gate_release(struct gate **gate);

/*
 * Returns the verdict, never NULL: {allowed, error, findings, rules_digest, imports, names, context}, as in
 * docs/internals.md. A finding is {rule, action, line, column, message, hint}, with `file` if it is in one,
 * and `name` if a name matched. The text to run is appended to `runnable`, which may be NULL.
 */
json_t *gate_check(struct gate *gate, const struct gate_request *request, struct buffer *runnable);
