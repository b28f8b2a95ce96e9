/* The state folder, which holds a service's sockets, keys and audit log. */
#pragma once

#include "common/error.h"

/* Its subfolder for the pipelines' scratch folders. Tenants' sockets are in subfolders beside it. */
#define STATE_INSTANCES "instances"
/* The executor's. The dot keeps it apart from the folders of tenants, whose names have none. */
#define STATE_PACKAGES "packages.cache"
/* A file with the connection string of the log in PostgreSQL, or empty for SQLite. No role can write it. */
#define STATE_AUDIT_LOCATION "audit.location"

/* The absolute form of --state, or of the XDG state folder when `flag` is NULL. The caller frees it. */
char *state_path(const char *flag, struct error *err);
