/* Finding and opening the log of a state folder, in whichever database it is. */
#pragma once

#include "audit/chain/head.h"

#define AUTO_STORE CLEANUP(store_close)
#define STORE_SQLITE_WRITER "local"

/* Start as {0}, and close it also after a failure to open. */
struct store {
    struct database *db;
    char *folder;
    char *postgres;  /* the connection string, or NULL for SQLite */
    char *head_path; /* the file with the latest signed head */
    /* Only when open for writing: */
    char *writer;
    struct keys keys;
};

/* Makes or migrates the log. `postgres` and `writer` are the config's, and may be NULL. */
int store_open_writer(struct store *store, const char *state, const char *postgres, const char *writer,
                      struct error *err);
/*
 * With NULL `postgres`, opens the log that the folder's service last wrote to. Fails with err->number ENOENT
 * when there is none, and EBADMSG when there was one.
 */
int store_open_reader(struct store *store, const char *state, const char *postgres, struct error *err);
/* The name of each writer that has a chain, one a row. */
int store_list_writers(struct database *db, struct rows *writers, struct error *err);
void store_close(struct store *store);
