/* typing.get_type_hints evaluates each annotation that is a string. Where they only name types, nothing runs.
 */
#pragma once

#include "analyzer/python/names/proofs/proof.h"

/* Whether the callee is called on a function or a class of the block's, and all annotations only name types.
 */
bool type_hints_are_plain(struct proof *proof, struct node *callee);
