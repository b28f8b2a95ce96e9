/* Attributes that are named by strings: getattr and its relatives, namespaces, and format fields. */
#pragma once

#include "analyzer/python/names/resolver.h"

void reflection_watch(struct globs *watched, struct pool *pool);
/* Whether this attribute of an object leads to all its others. */
bool reflection_opens(const char *attribute);
/* Whether the function reads attributes by name. */
bool reflection_is_reader(const char *function);

/* `callee` is a new meaning of the call's function. */
void reflection_call(struct resolver *resolver, const struct meaning *callee, struct node *call);
/* `result` is the subscript or the call that looks the key up. */
void reflection_read_key(struct resolver *resolver, const struct meaning *namespace, struct node *result,
                         struct node *key);
/* For each attribute node: methods such as format do their work on any object. */
void reflection_method(struct resolver *resolver, struct node *attribute);
/* Whether this call of the function reads only known attributes of its first argument, and keeps it to
 * itself. */
bool reflection_is_followed(struct resolver *resolver, const char *function, struct node *call);
/* In code that reads attributes by unknown names, any __dunder__ string may be such a name. */
void reflection_report_strings(struct resolver *resolver);
