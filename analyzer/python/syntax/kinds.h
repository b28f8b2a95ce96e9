/* The grammar's node types, as the gate's. */
#pragma once

#include "analyzer/python/syntax/parser.h"

/* A table from each of the language's symbols to an enum node_kind. The caller frees it; NULL on failure. */
uint8_t *kinds_new(const TSLanguage *language, struct error *err);
