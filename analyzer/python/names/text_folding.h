/* The part of folding.c that builds strings out of pieces. It folds each piece through `fold_part`. */
#pragma once

#include "analyzer/python/names/constants.h"

/* NULL unless the node is one known text. */
const struct constant *text_fold_one(struct folding *folding, struct node *node);
/* One string, or several side by side. Text without fields keeps its full length. */
struct constants text_fold_literal(struct folding *folding, struct node *node);
struct constants text_fold_percent(struct folding *folding, struct bytes template, struct node *operand);
/* `call` is that of a method of the text. */
struct constants text_fold_method(struct folding *folding, struct bytes text, struct node *call);
