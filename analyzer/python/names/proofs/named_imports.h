/* Modules that are named by a constant string, as in importlib.import_module("json") and sys.modules["json"].
 */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

void named_imports_watch(struct globs *watched, struct arena *arena);
/* `name` is new for the node. If that makes such an import, this reports it, and resolves its result. */
void named_imports_link(struct resolver *resolver, const struct qualified_name *name, struct node *node);
/* Whether the node, as `name`, makes an import, and every module that it can give has been reported. */
bool named_imports_are_known(struct proof *proof, const char *name, struct node *node);
bool named_imports_is_importer(const char *name);
