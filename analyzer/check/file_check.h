/* Gates each block of one file, and reports what it finds by its place in that file. */
#pragma once

#include "analyzer/check/file_kind.h"
#include "analyzer/check/placed_block.h"
#include "analyzer/gate.h"

/* The findings that only a document gives, and that come from no rule. */
#define RULE_ID_COMMAND "ipython-command"
#define RULE_ID_UNCHECKED "unchecked-block"
#define MESSAGE_COMMAND "This IPython command may start a program or run code that the rules cannot see."
#define HINT_COMMAND "Write it in Python, or remove it."
#define MESSAGE_UNCHECKED \
    "This fenced block names no language and is not valid Python, so it was not checked."
#define MESSAGE_UNCHECKED_SHELL \
    "This fenced block names no language and is not valid shell, so it was not checked."
#define HINT_UNCHECKED "Name its language after the opening fence, as in ```python or ```text."

struct placed_finding {
    struct finding finding; /* its positions, and those of its trace, are the file's */
    struct place start;
    const struct place *steps; /* one for each step of the trace */
    struct line_index *code;   /* of its block */
};

struct file_check {
    struct gate *gate;
    struct gate_request request; /* what all its blocks share: the language, user, tenant and `explain` */
    /* What these get lasts only for the call. */
    void (*on_finding)(void *context, const struct placed_finding *placed);
    void (*on_resolved)(void *context, struct position in_file, const struct resolved_expression *expression);
    void (*on_error)(void *context, struct position in_file, const char *cause);
    void *context;
};

struct file_verdict {
    bool allowed; /* never after an error */
    size_t block_count;
};

/* `file` is hostile, and has been cut at file_kind_max_bytes. */
struct file_verdict file_check_run(const struct file_check *check, enum file_kind kind, struct bytes file);
