#include "audit/store/sqlite.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/store/migrations.h"
#include "audit/store/wal.h"
#include "common/buffer.h"
#include "common/table.h"

enum {
    /* Short for the writer, which must keep answering; it waits for another pipeline's commit. */
    WRITER_BUSY_TIMEOUT_MS = 3000,
    READER_BUSY_TIMEOUT_MS = 10000,
    MAX_COLUMNS = 40
};

struct sqlite {
    struct database base;
    sqlite3 *connection;
    struct table statements; /* prepared, by their text */
};

static int fail(const struct sqlite *db, struct error *err)
{
    int code = sqlite3_errcode(db->connection);

    return error_numbered(err, code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? EBADMSG : 0, "SQLite: %s",
                          sqlite3_errmsg(db->connection));
}

static sqlite3_stmt *prepare(struct sqlite *db, const char *sql)
{
    sqlite3_stmt *prepared = table_get(&db->statements, bytes_of(sql));

    if (prepared)
        return prepared;

    /* SQLite would take $1 for a name, and number the names as they come. */
    AUTO_FREE char *numbered = xstrdup(sql);
    for (char *mark = numbered; (mark = strchr(mark, '$'));)
        *mark = '?';
    if (sqlite3_prepare_v3(db->connection, numbered, -1, SQLITE_PREPARE_PERSISTENT, &prepared, NULL) !=
        SQLITE_OK)
        return NULL;
    table_put(&db->statements, bytes_of(sql), prepared);
    return prepared;
}

static int bind_value(sqlite3_stmt *statement, int index, const struct value *value)
{
    const char *data = value->bytes.data ? value->bytes.data : "";

    if (value->type == VALUE_INTEGER)
        return sqlite3_bind_int64(statement, index, value->integer);
    if (value->type == VALUE_TEXT)
        return sqlite3_bind_text64(statement, index, data, value->bytes.length, SQLITE_STATIC, SQLITE_UTF8);
    return sqlite3_bind_blob64(statement, index, data, value->bytes.length, SQLITE_STATIC);
}

static struct value read_value(sqlite3_stmt *statement, int column)
{
    int type = sqlite3_column_type(statement, column);

    if (type == SQLITE_INTEGER)
        return SQL_INTEGER(sqlite3_column_int64(statement, column));
    if (type != SQLITE_TEXT && type != SQLITE_BLOB)
        return (struct value){.type = type == SQLITE_NULL ? VALUE_NULL : VALUE_OTHER};

    const char *data = sqlite3_column_blob(statement, column);
    struct bytes bytes = {data, (size_t)sqlite3_column_bytes(statement, column)};
    return type == SQLITE_TEXT ? SQL_TEXT(bytes) : SQL_BLOB(bytes);
}

static void read_row(sqlite3_stmt *statement, struct rows *rows)
{
    struct value row[MAX_COLUMNS];
    int count = 0;

    for (; count < sqlite3_column_count(statement) && count < MAX_COLUMNS; count++)
        row[count] = read_value(statement, count);
    rows_append(rows, row, (size_t)count);
}

static int run(struct database *base, const char *sql, struct parameters parameters, struct rows *rows,
               struct error *err)
{
    struct sqlite *db = (struct sqlite *)base;
    sqlite3_stmt *statement = prepare(db, sql);
    int code = SQLITE_OK;

    if (!statement)
        return fail(db, err);
    for (size_t i = 0; i < parameters.count && code == SQLITE_OK; i++)
        code = bind_value(statement, (int)i + 1, &parameters.values[i]);
    while (code == SQLITE_OK || code == SQLITE_ROW) {
        code = sqlite3_step(statement);
        if (code == SQLITE_ROW && rows)
            read_row(statement, rows);
    }

    int result = code == SQLITE_DONE ? 0 : fail(db, err);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return result;
}

static int begin(struct database *db, struct error *err)
{
    return run(db, "BEGIN IMMEDIATE", NO_PARAMETERS, NULL, err);
}

static void rollback(struct database *db)
{
    /* After a full disk SQLite has often rolled back already. */
    run(db, "ROLLBACK", NO_PARAMETERS, NULL, IGNORE_ERROR);
    if (db->wal)
        wal_hurry(db->wal);
}

static void close_database(struct database *base)
{
    struct sqlite *db = (struct sqlite *)base;

    wal_delete(base->wal);
    for (sqlite3_stmt *statement; db->connection && (statement = sqlite3_next_stmt(db->connection, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(db->connection);
    table_clear(&db->statements);
    free(db);
}

static const struct driver driver = {
    .dialect = DIALECT_SQLITE,
    .begin = begin,
    .run = run,
    .rollback = rollback,
    .close = close_database,
};

char *sqlite_follow_link(const char *path)
{
    char target[PATH_MAX] = {0};

    /* Not realpath alone, which would go through the folders above the link. */
    return readlink(path, target, sizeof(target) - 1) < 0 ? NULL : realpath(target, NULL);
}

static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    sqlite3_vfs *usual = sqlite3_vfs_find("unix");

    (void)vfs;
    if (path[0] == '/')
        return usual->xFullPathname(usual, path, size, out);
    /* SQLite opens no link, and keeps its other files beside the real one. */
    AUTO_FREE char *target = sqlite_follow_link(path);
    return snprintf(out, (size_t)size, "%s", target ? target : path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* SQLite would make each path absolute, and the audit role's user cannot reach its folder from the root. */
static void keep_paths_relative(void)
{
    static sqlite3_vfs relative;

    if (relative.zName)
        return;
    relative = *sqlite3_vfs_find(NULL);
    relative.zName = "relative";
    relative.xFullPathname = keep_path;
    sqlite3_vfs_register(&relative, true);
}

static struct sqlite *open_file(const char *name, int flags, const char *setup, struct error *err)
{
    struct sqlite *db = xcalloc(1, sizeof(*db));

    keep_paths_relative();
    int code = sqlite3_open_v2(name, &db->connection, flags | SQLITE_OPEN_NOMUTEX, NULL);

    db->base.driver = &driver;
    if (code == SQLITE_OK) {
        /* The file may have been tampered with, and lockgate itself makes neither triggers nor views. */
        sqlite3_db_config(db->connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
        sqlite3_db_config(db->connection, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
        sqlite3_db_config(db->connection, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
        sqlite3_busy_timeout(db->connection,
                             flags & SQLITE_OPEN_READONLY ? READER_BUSY_TIMEOUT_MS : WRITER_BUSY_TIMEOUT_MS);
        code = sqlite3_exec(db->connection, setup, NULL, NULL, NULL);
    }
    if (code == SQLITE_OK)
        return db;
    fail(db, err);
    error_format_prefix(err, "%s", name);
    close_database(&db->base);
    return NULL;
}

/* Built under another name, with one sync in all, so that nobody ever meets half of a new log. */
static int create(const char *path, struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_system(err, "create %s", draft);

    AUTO_DATABASE struct database *db = (struct database *)open_file(
        draft, SQLITE_OPEN_READWRITE,
        "PRAGMA page_size = " WAL_PAGE_SIZE_TEXT "; PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF",
        err);
    if (!db || migrations_apply(db, err) < 0 ||
        database_execute(db, "PRAGMA journal_mode = WAL", NO_PARAMETERS, err) < 0)
        return error_prefix(err, "create %s", path);
    database_release(&db);
    /* SQLite syncs the folder before its first commit. */
    if (fsync(fd) < 0 || rename(draft, path) < 0)
        return error_system(err, "create %s", path);
    return 0;
}

struct database *sqlite_open_writer(const char *path, struct error *err)
{
    /* secure_delete: what retention removes is overwritten, not left in free pages. */
    static const char setup[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                                "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
                                "SELECT 1 FROM sqlite_master LIMIT 1";
    struct stat st;

    if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode) && access(path, R_OK | W_OK) < 0) {
        error_format_system(err, "follow the link %s (link the whole folder instead)", path);
        return NULL;
    }
    if (access(path, F_OK) < 0 && create(path, err) < 0)
        return NULL;

    struct sqlite *db = open_file(path, SQLITE_OPEN_READWRITE, setup, err);
    if (!db)
        return NULL;
    db->base.wal = wal_new(db->connection, err);
    if (!db->base.wal || migrations_apply(&db->base, err) < 0) {
        close_database(&db->base);
        return NULL;
    }
    return &db->base;
}

static char *immutable_uri(const char *path)
{
    struct buffer uri = {0};

    buffer_append_string(&uri, "file:");
    for (; *path; path++)
        buffer_printf(&uri, isalnum((unsigned char)*path) ? "%c" : "%%%02X", (unsigned char)*path);
    buffer_append_string(&uri, "?immutable=1");
    return buffer_take(&uri);
}

struct database *sqlite_open_reader(const char *path, struct error *err)
{
    static const char setup[] = "SELECT 1 FROM sqlite_master LIMIT 1";
    AUTO_FREE char *wal_path = xasprintf("%s-wal", path);
    bool at_rest = access(wal_path, F_OK) < 0 && errno == ENOENT;
    struct sqlite *db = open_file(path, SQLITE_OPEN_READONLY, setup, err);

    /* Even a reader makes SQLite's shared-memory file, which it cannot on a read-only or full disk. */
    if (!db && at_rest) {
        AUTO_FREE char *uri = immutable_uri(path);

        db = open_file(uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, setup, IGNORE_ERROR);
    }
    return (struct database *)db;
}
