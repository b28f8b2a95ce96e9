/* The tables, and the way from any earlier version of them to today's. */
#pragma once

#include "audit/store/database.h"

/* The condition of the index by_label, which leaves out the labels that nearly every job has. */
#define SCHEMA_LABELLED(table) \
    table "kind <> 'admit' AND (" table "kind <> 'finish' OR " table "label <> 'ok')"

/* One statement. Steps are only ever added, at the end: a released version's never change. */
struct schema_step {
    int64_t version;          /* the version that it helps to make */
    const char *sql;          /* NULL where only PostgreSQL needs something */
    const char *postgres_sql; /* where PostgreSQL needs other words */
};

struct schema {
    const struct schema_step *steps;
    size_t step_count;
};

extern const struct schema audit_schema;

/* Applies, in one transaction, the steps that the store lacks. Fails on a store from a later release. */
int schema_migrate(struct database *db, const struct schema *schema, struct error *err);
/* For readers: fails unless the store holds a version that this release knows. */
int schema_check(struct database *db, const struct schema *schema, struct error *err);
