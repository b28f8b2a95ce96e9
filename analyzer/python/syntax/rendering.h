/*
 * The tokens written out again for tree-sitter, in the plainest Python that has the same structure: every
 * name is x, every number 0, every piece of string text x, with one space per indent and one line per logical
 * line. No comment, escape, tab or continuation is left for the two tokenizers to disagree about or be slow
 * on.
 */
#pragma once

#include "analyzer/unit.h"

enum rendering_style {
    RENDERING_PLAIN,
    /* Also rewrites the valid forms that the grammar lacks, and ends statements with ; so that errors show
     * early. */
    RENDERING_CAREFUL,
};

/* Appends the rendering to `text`, and sets unit->token_at. */
void rendering_write(struct unit *unit, enum rendering_style style, struct buffer *text);
