/*
 * Care of SQLite's write-ahead log, for the writing connection.
 *
 * The reserve: disk space is allocated to the log ahead of need, where nothing else can take it. When the
 * disk fills, new jobs are refused, and the reserve holds the results of those already admitted.
 * New jobs are also refused while the database could not take a reserve's worth more: a log that cannot be
 * copied never starts over, and then not even retention can write.
 *
 * Checkpoints: a thread copies the log into the database while commits go on. The log can start over only
 * once all of it is copied, so the writer then copies the few pages that arrived meanwhile.
 */
#pragma once

#include <sqlite3.h>

#include "common/error.h"

#define WAL_PAGE_SIZE 4096
#define WAL_PAGE_SIZE_TEXT "4096"

/* `connection` is borrowed, and has read the database once, so that its log exists. NULL on failure. */
struct wal *wal_new(sqlite3 *connection, struct error *err);
/* Accepts NULL. Call it before the connection is closed. */
void wal_delete(struct wal *wal);
/* Makes a checkpoint due, after a write that failed. */
void wal_hurry(struct wal *wal);

/* The rest accept NULL, for a database that needs no such care. */
/* Fails when new jobs should be refused. */
int wal_check_room(struct wal *wal, struct error *err);
/* Fails when the disk is that full, and this many bytes would not leave some of the reserve either. */
int wal_check_fit(struct wal *wal, size_t size, struct error *err);
/*
 * Makes the next checkpoint an early one. Small commits write the same pages again and again, but chunks
 * leave each page to be synced, and commits wait behind that on the disk.
 */
void wal_note_bulk(struct wal *wal);
/* True while the thread is at work, or wal_tidy has yet to see that it is done. */
bool wal_is_copying(const struct wal *wal);
/* True while checkpoints do not keep up, so that more writing could use up the room that they need. */
bool wal_is_behind(const struct wal *wal);
/* Call between transactions. True while a checkpoint is due or under way. */
bool wal_tidy(struct wal *wal);
/* Copies the whole log and discards it, with its copies of deleted rows, unless a reader is in the way. */
void wal_empty(struct wal *wal);
