/* Attributes that are named by strings: getattr and its relatives, namespaces, and format fields. */
#pragma once

#include "analyzer/python/names/references.h"

void reflection_watch(struct globs *watched, struct arena *arena);
/* Whether the function reads attributes by name. */
bool reflection_is_reader(const char *function);

/* `callee` is a new name for the call's function. */
void reflection_call(struct resolver *resolver, const struct qualified_name *callee, struct node *call);
/* `result` is the subscript or the call that looks the key up. */
void reflection_read_key(struct resolver *resolver, const struct qualified_name *namespace,
                         struct node *result, struct node *key);
/* For each attribute node: methods such as format do their work on any object. */
void reflection_method(struct resolver *resolver, struct node *attribute);
/* Whether this call of the function reads only known attributes of its first argument, and keeps it to
 * itself. */
bool reflection_is_followed(struct resolver *resolver, const char *function, struct node *call);
/* In code that reads attributes by unknown names, any __dunder__ string may be such a name. */
void reflection_report_strings(struct resolver *resolver);
