/* How each wrapper reads its arguments. */
#pragma once

#include "analyzer/bash/commands/options.h"

enum wrapper_trait {
    WRAPPER_ASSIGNS = 1 << 0,      /* NAME=VALUE may come before the command */
    WRAPPER_STARTS_SHELL = 1 << 1, /* without a command, it starts a shell */
    WRAPPER_JOINS = 1 << 2,        /* it joins the command's words, and gives them to a shell */
    WRAPPER_PERMUTES = 1 << 3,     /* options may follow operands, which are no command */
    WRAPPER_APPENDS = 1 << 4,      /* it adds arguments from its input */
    WRAPPER_OPAQUE = 1 << 5,       /* it has more ways to start a command than are followed here */
    WRAPPER_RUNS_PYTHON = 1 << 6,  /* in place of a command it takes a Python file, or - for its input */
};

/* Each string of letters lists options, and may be NULL. */
struct wrapper {
    const char *name; /* a glob */
    struct option_syntax syntax;
    const char *subcommand; /* as in `uv run`; or NULL */
    unsigned operands;      /* before the command */
    unsigned traits;
    const char *code_letters;   /* the value is shell */
    const char *shell_letters;  /* these give it WRAPPER_STARTS_SHELL */
    const char *inert_letters;  /* with these it starts nothing */
    const char *direct_letters; /* with these the operands are the command, word for word */
    const char *opaque_letters;
};

/* NULL if the name is no wrapper's. */
const struct wrapper *wrapper_find(const struct shell_invocation *invocation);
