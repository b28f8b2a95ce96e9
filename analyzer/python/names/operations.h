/* Folding literals, operators and calls. Only constants.c uses this. */
#pragma once

#include "analyzer/python/names/constants.h"

struct constants operations_fold(struct folder *folder, struct node *node);
struct constants operations_fold_elements(struct folder *folder, struct node *node);
