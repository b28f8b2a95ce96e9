/*
 * SandboxFusion's POST /run_code, which RL trainers call; docs/grading.md describes it. A request becomes one
 * `run` with `run_as`, so it meets the gate, the quotas and the log as any other does.
 *
 *   sandbox_fusion_request.c  checks the body as pydantic does, and makes the wire's request
 *   sandbox_fusion_answer.c   decides whose fault the result is, and writes it as a process's exit
 */
#pragma once

#include "broker/http/call.h"

/* An entry of `fetch_files`. */
struct wanted_file {
    struct bytes name; /* the client's JSON string, by which the answer names it */
    const char *path;  /* from the working folder; NULL if it cannot be asked for */
};

/* The call's `state`, in its memory. */
struct sandbox_fusion_call {
    /* For a body that breaks the schema: pydantic's name for the fault, and the field, if it is in one. */
    const char *fault_type;
    const char *fault_field;
    bool fault_is_in_query;

    bool is_shell;
    bool timeout_was_lowered;
    size_t files_size; /* the most that an answer may hold */
    struct LIST_OF(struct wanted_file) wanted;
};

int sandbox_fusion_read(struct call *call, struct wire_request *out, struct error *err);
void sandbox_fusion_write(const struct call *call, const struct wire_reply *reply, struct answer *out);
void sandbox_fusion_ping(const struct call *call, const struct wire_reply *reply, struct answer *out);
