#include "audit/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/store/folder.h"
#include "audit/store/postgres.h"
#include "audit/store/schema.h"
#include "audit/store/sqlite.h"
#include "common/io.h"
#include "common/text.h"

enum {
    KEY_BYTES_IN_NAME = 8,
    MAX_CONNECTION_STRING = 64 * 1024
};

static int locate(struct store *store, const char *state, struct error *err)
{
    store->folder = folder_path(state);
    return sodium_init() < 0 ? error_set(err, "cannot start libsodium") : 0;
}

/* Unlike a host name, the key is different for each state folder, and lasts as long. */
static char *name_after_key(const struct keys *keys)
{
    struct buffer name = {0};

    text_append_hex(&name, (struct bytes){(const char *)keys->public_key, KEY_BYTES_IN_NAME});
    return buffer_take(&name);
}

/* All writers must hash a request alike, so the first one's key serves them all. */
static int share_request_key(struct store *store, struct error *err)
{
    struct bytes own = {(const char *)store->keys.request_key, sizeof(store->keys.request_key)};
    AUTO_ROWS struct rows rows = {0};

    if (database_query(store->db,
                       "INSERT INTO request_key (secret) VALUES ($1) ON CONFLICT (single)"
                       " DO UPDATE SET secret = request_key.secret RETURNING secret",
                       PARAMETERS(SQL_BLOB(own)), &rows, err) < 0)
        return -1;
    if (rows.count != 1 || rows_at(&rows, 0)->bytes.length != own.length)
        return error_set(err, "the table request_key is damaged");
    memcpy(store->keys.request_key, rows_at(&rows, 0)->bytes.data, own.length);
    return 0;
}

static int write_to_postgres(struct store *store, const char *postgres, const char *writer, struct error *err)
{
    if (writer && strlen(writer) >= WRITER_NAME_SIZE)
        return error_set(err, "audit.writer is longer than %d bytes", WRITER_NAME_SIZE - 1);
    store->postgres = xstrdup(postgres);
    store->writer = writer ? xstrdup(writer) : name_after_key(&store->keys);
    store->db = postgres_open(postgres, store->writer, err);
    if (!store->db || share_request_key(store, err) < 0)
        return -1;

    AUTO_FREE char *path = xasprintf("%s/" FOLDER_POSTGRES_FILE, store->folder);
    return folder_replace_file(path, bytes_of(postgres), true, err);
}

static int write_to_sqlite(struct store *store, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_DATABASE_FILE, store->folder);

    store->writer = xstrdup(STORE_SQLITE_WRITER);
    store->db = sqlite_open_writer(path, err);
    if (!store->db)
        return -1;
    AUTO_FREE char *pointer = xasprintf("%s/" FOLDER_POSTGRES_FILE, store->folder);
    if (unlink(pointer) < 0 && errno != ENOENT)
        return error_system(err, "remove %s", pointer);
    return 0;
}

int store_open_writer(struct store *store, const char *state, const char *postgres, const char *writer,
                      struct error *err)
{
    if (locate(store, state, err) < 0)
        return -1;
    store->head_path = folder_head_path(store->folder, postgres);
    AUTO_CLOSE int turn =
        io_make_folders(AT_FDCWD, store->folder, 0700, err) < 0 ? -1 : folder_lock(store->folder, err);
    if (turn < 0 || keys_load_or_create(store->folder, &store->keys, err) < 0)
        return -1;
    return postgres ? write_to_postgres(store, postgres, writer, err) : write_to_sqlite(store, err);
}

static int find_postgres(struct store *store, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_POSTGRES_FILE, store->folder);
    AUTO_BUFFER struct buffer text = {.cap = MAX_CONNECTION_STRING};

    if (buffer_read_file(&text, AT_FDCWD, path, err) < 0)
        return err->number == ENOENT ? 0 : -1;
    store->postgres = buffer_take(&text);
    return 0;
}

static int open_for_reading(struct store *store, const char *state, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_DATABASE_FILE, store->folder);

    if (!store->postgres && access(path, F_OK) < 0) {
        if (errno != ENOENT)
            return error_system(err, "open %s", path);
        error_format(err, ENOENT, "there is no audit log in %s (run a job first, or give --state DIR)",
                     state);
        return -1;
    }
    store->db = store->postgres ? postgres_open(store->postgres, NULL, err) : sqlite_open_reader(path, err);
    return store->db ? schema_check(store->db, &audit_schema, err) : -1;
}

int store_open_reader(struct store *store, const char *state, const char *postgres, struct error *err)
{
    if (locate(store, state, err) < 0)
        return -1;
    if (postgres)
        store->postgres = xstrdup(postgres);
    else if (find_postgres(store, err) < 0)
        return -1;
    store->head_path = folder_head_path(store->folder, store->postgres);
    if (open_for_reading(store, state, err) == 0)
        return 0;
    if (err->number == ENOENT && access(store->head_path, F_OK) == 0)
        error_format(err, EBADMSG, "the audit log was removed: only its signed head, %s, is left",
                     store->head_path);
    return -1;
}

int store_list_writers(struct database *db, struct rows *writers, struct error *err)
{
    static const char *const queries[DIALECT_COUNT] = {
        [DIALECT_SQLITE] = "SELECT '" STORE_SQLITE_WRITER "'",
        /* DISTINCT would read the whole index; this jumps from each name to the next. */
        [DIALECT_POSTGRES] = "WITH RECURSIVE w (name) AS (SELECT min(writer) FROM records UNION ALL"
                             " SELECT (SELECT min(writer) FROM records WHERE writer > name) FROM w"
                             " WHERE name IS NOT NULL) SELECT name FROM w WHERE name IS NOT NULL",
    };

    return database_query(db, queries[db->driver->dialect], NO_PARAMETERS, writers, err);
}

void store_close(struct store *store)
{
    database_release(&store->db);
    free(store->folder);
    free(store->postgres);
    free(store->head_path);
    free(store->writer);
    sodium_memzero(store, sizeof(*store));
}
