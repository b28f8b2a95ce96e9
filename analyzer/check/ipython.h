/*
 * IPython's syntax, turned into Python for the gate. Only a line that is known to run nothing is dropped.
 * What is not understood stays as it is, and so is a syntax error.
 */
#pragma once

#include "analyzer/check/document.h"

/* The function through which IPython runs a command. */
#define IPYTHON_FUNCTION "get_ipython"

/* Start one as {0}. Its offsets are those of the block. */
struct translation {
    struct excerpt python;
    /*
     * An array of struct span, in order: the !commands and %magics whose effect the gate cannot see. Each has
     * become a call to IPython that does the same, such as get_ipython().system("ls").
     */
    struct buffer commands;
};

/* `context` is the gate's, of the earlier cells, or NULL. A variable of theirs hides a magic without its %.
 */
void ipython_translate(struct bytes block, enum dialect dialect, const json_t *context,
                       struct translation *out);
/*
 * The first character at which IPython ends a line and Python does not, such as a form feed; or NULL. After
 * it, the two may differ on what is a string or a comment.
 */
const char *ipython_find_odd_line_end(struct bytes text);
void translation_release(struct translation *translation);
