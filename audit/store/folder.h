/*
 * STATE/audit, the only folder that the audit role can write:
 *
 *     audit.db      the log, unless it is in PostgreSQL
 *     postgres      in that case, the connection string, by which readers find it
 *     signing.key   see keys.h
 *     head*.json    the latest signed head
 */
#pragma once

#include "common/error.h"

#define FOLDER_DATABASE_FILE "audit.db"
#define FOLDER_POSTGRES_FILE "postgres"

/* The caller frees these. */
char *folder_path(const char *state);
/* Each database that the folder has written to has its own head. `postgres` is NULL for SQLite. */
char *folder_head_path(const char *folder, const char *postgres);

/* Takes a turn at making or replacing the folder's files. Returns the descriptor whose closing ends it. */
int folder_lock(const char *folder, struct error *err);
/* Readers see the old content or the new, never a part. */
int folder_replace_file(const char *path, struct bytes content, bool sync, struct error *err);
