/* The tables, and the way from any earlier version of them to today's. */
#pragma once

#include "audit/store/database.h"

/* The condition of the index by_label, which leaves out the labels that nearly every job has. */
#define IS_LABELLED(table) table "kind <> 'admit' AND (" table "kind <> 'finish' OR " table "label <> 'ok')"

/* Applies, in one transaction, the steps that the store lacks. Fails on a store from a later release. */
int migrations_apply(struct database *db, struct error *err);
/* For readers: fails unless the store holds a version that this release knows. */
int migrations_check_format(struct database *db, struct error *err);
