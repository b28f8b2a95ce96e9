/* The embedded store: one SQLite file in WAL mode, with one writing connection. Each gives NULL on failure.
 */
#pragma once

#include "audit/store/database.h"

/* Makes or migrates the file. The caller ensures that there is no other writer. */
struct database *sqlite_open_writer(const char *path, struct error *err);
struct database *sqlite_open_reader(const char *path, struct error *err);
/* The real path of a link in the working folder, for the caller to free; or NULL. */
char *sqlite_follow_link(const char *path);
