/* Classes that the block defines, and objects whose attributes are only what the block has put there. */
#pragma once

#include "analyzer/python/names/proofs/origins.h"

/* Whether the name or the `class` statement is a plain class of the block's: no metaclass can swap it. */
bool own_objects_is_class(struct proof *proof, struct node *node);
/* Whether the node is `C.__subclasses__()`, for such a class. */
bool own_objects_lists_subclasses(struct proof *proof, struct node *node);
/* Whether it is such a class or its instance, a record or a data frame, and so no frame and no loader. */
bool own_objects_holds_only_data(struct proof *proof, struct node *node);
