/*
 * What the audit log needs from a SQL database. Everything above this interface, the SQL included, is the
 * same for SQLite and PostgreSQL. Parameters are written $1, $2...; users' text only ever travels in them.
 * A failure has err->number EBADMSG when the database is damaged.
 */
#pragma once

#include "common/arena.h"
#include "common/error.h"

#define AUTO_DATABASE CLEANUP(database_release)
#define AUTO_ROWS CLEANUP(rows_release)
/* As error_set, with EBADMSG for a log that is damaged, or ENOENT for one that is not there. */
#define error_numbered(err, number, ...) (error_format(err, number, __VA_ARGS__), error_result())

enum value_type {
    VALUE_NULL,
    VALUE_INTEGER,
    VALUE_TEXT,
    VALUE_BLOB,
    VALUE_OTHER, /* lockgate never stores one */
};

struct value {
    enum value_type type;
    int64_t integer;
    struct bytes bytes; /* in a row: never NULL, and followed by a NUL */
};

struct parameters {
    const struct value *values;
    size_t count;
};

#define SQL_INTEGER(number) ((struct value){.type = VALUE_INTEGER, .integer = (number)})
#define SQL_TEXT(text) ((struct value){.type = VALUE_TEXT, .bytes = (text)})
#define SQL_STRING(string) SQL_TEXT(bytes_of(string))
#define SQL_BLOB(blob) ((struct value){.type = VALUE_BLOB, .bytes = (blob)})
#define PARAMETERS(...) \
    ((struct parameters){(struct value[]){__VA_ARGS__}, COUNT_OF(((struct value[]){__VA_ARGS__}))})
#define NO_PARAMETERS ((struct parameters){0})

/* A query's whole answer, copied, so that no reader holds a snapshot open while it prints. Start as {0}. */
struct rows {
    size_t count;
    size_t column_count;
    struct value *values;
    struct arena memory;
};

const struct value *rows_at(const struct rows *rows, size_t index);
/* For drivers: adds a row of `column_count` values, copying their bytes. */
void rows_append(struct rows *rows, const struct value *row, size_t column_count);
void rows_release(struct rows *rows);

enum dialect {
    DIALECT_SQLITE,
    DIALECT_POSTGRES,
    DIALECT_COUNT
};

struct database;

struct driver {
    enum dialect dialect;
    /* Starts a transaction that will write, connecting again first if need be. */
    int (*begin)(struct database *db, struct error *err);
    /* With NULL `rows` the statement may be sent later, and its failure may show in a later call. */
    int (*run)(struct database *db, const char *sql, struct parameters parameters, struct rows *rows,
               struct error *err);
    void (*rollback)(struct database *db);
    void (*close)(struct database *db);
};

/* The first member of each driver's own structure. */
struct database {
    const struct driver *driver;
    struct wal *wal; /* NULL except for SQLite's writer; see wal.h */
    bool locked_out; /* the server is up, but only a new process can log in to it; see postgres.h */
};

/* Replaces the content of `rows`. */
int database_query(struct database *db, const char *sql, struct parameters parameters, struct rows *rows,
                   struct error *err);
/* The first column of the first row; 0 when there is no row, or it is NULL. */
int database_integer(struct database *db, const char *sql, struct parameters parameters, int64_t *out,
                     struct error *err);
/* Inside a transaction. A failure may show only at the next query, or at the commit. */
int database_execute(struct database *db, const char *sql, struct parameters parameters, struct error *err);
/* Waits for the outcome. After a COMMIT that failed, it is not known whether the transaction took effect. */
int database_execute_now(struct database *db, const char *sql, struct parameters parameters,
                         struct error *err);
void database_release(struct database **db);
