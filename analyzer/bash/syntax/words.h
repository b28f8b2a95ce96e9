/* Cuts one word into its parts, as bash does. Each function fails with the reader's error or the unit's
 * fault. */
#pragma once

#include "analyzer/bash/syntax/reader.h"

enum word_place {
    WORD_ARGUMENT,
    WORD_PREFIX,      /* before a command's name, where it may be an assignment */
    WORD_DECLARATION, /* an argument of `declare` or the like, which may be one too */
    WORD_ELEMENT,     /* of an array */
    WORD_REGEX,       /* after =~ */
};

int shell_read_word(struct shell_reader *reader, enum word_place place, struct shell_word **word);
/*
 * After two opening parentheses: what comes before the two closing ones. If they are not side by side, the
 * text is no arithmetic but a subshell. Then *word is NULL, and the reader has not moved.
 */
int shell_read_arithmetic(struct shell_reader *reader, struct shell_word **word);
/* All of the text, as the body of a here-document. On failure *word has the parts before the error. */
int shell_read_document(struct shell_reader *reader, struct shell_word **word);
