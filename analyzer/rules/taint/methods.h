/* Which of the code's own methods a name means, on a class or an instance. */
#pragma once

#include "analyzer/rules/taint/run.h"

struct definitions LIST_OF(struct definition *);

/* Adds the class's methods of that name; or if it has none, those of its bases. */
void methods_find(struct taint_run *run, const struct node *near, struct definition *class, const char *name,
                  bool only_bases, struct definitions *found);
bool methods_are_in(const struct origin *origin);
/* Those of each class and instance that the object may be. */
struct definitions methods_of(struct taint_run *run, const struct node *near, const struct value *object,
                              const char *name);
