/* The shared store: a PostgreSQL database, which any number of services write, each to its own chain. */
#pragma once

#include "audit/store/database.h"
#include "protocol/field.h"

/*
 * `conninfo` is a libpq connection string or URI. With a `writer`, the connection holds that name against all
 * others and the tables are made or migrated; with NULL it can only read. Borrows both. NULL on failure.
 */
struct database *postgres_open(const char *conninfo, const char *writer, struct error *err);
/* The paths that libpq may read to connect again: the password file, certificates and keys. */
struct texts postgres_client_files(struct database *db, struct arena *arena);
