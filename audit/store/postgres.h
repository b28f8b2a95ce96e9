/* The shared store: a PostgreSQL database, which any number of services write, each to its own chain. */
#pragma once

#include "audit/store/database.h"
#include "protocol/field.h"

/*
 * Connects, and reads no table yet. `conninfo` is a libpq connection string or URI, and is borrowed. NULL on
 * failure.
 *
 * Only a writer `leaves_root` afterwards. It may lose its way in: root's password file or keys, or peer
 * authentication. If it then has to connect again, it waits until the server is up and sets `locked_out`.
 */
struct database *postgres_log_in(const char *conninfo, bool leaves_root, struct error *err);
/*
 * With a `writer`, which is borrowed, it finds the primary among the hosts, holds that name against all
 * others, and makes or migrates the tables. If it later finds a server without them, it sets `locked_out`.
 * With NULL it can only read.
 */
int postgres_start(struct database *db, const char *writer, struct error *err);
/*
 * The paths that libpq may read to connect again: the password file, certificates and keys. Call it once the
 * process has the user that it will keep, and before it is confined.
 */
const struct texts *postgres_find_client_files(struct database *db);
/* False if every host that the connection names is reached by TCP. */
bool postgres_may_use_socket_file(const struct database *db);
