/* Between the scheduler and the analyzer. One request at a time, so that a crash costs exactly that job. */
#pragma once

#include "protocol/message.h"
#include "protocol/result.h"

/* Parts: the code, which may be empty, then each of `files`. */
struct analyze_message {
    struct texts rule_sets; /* by name; all of them apply */
    bool gate;              /* if false, the block is only normalised and is always allowed */
    struct texts files;     /* the uploads that end in .py */
    bool session;
    json_t *context; /* from the verdict on the session's last block that ran; or NULL */
};
extern const struct message_type analyze_message;

/*
 * Part: the text that was analysed. Unless it is the block's runnable text (runnable.h), the scheduler
 * rejects the job. No field holds code: `imports` only chooses among the libraries that the profile keeps
 * warm, `names` can only make the runner refuse, and `context` only comes back here.
 */
struct verdict_message {
    bool allowed;
    struct failure error; /* when not allowed */
    struct findings findings;
    const char *rules_digest;
    struct texts imports; /* dotted module names; a best effort with the gate off */
    json_t *names; /* for the runner: each identifier that the gate saw, after NFKC; NULL with it off */
    json_t *context;
};
extern const struct message_type verdict_message;
