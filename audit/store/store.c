#include "audit/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/store/migrations.h"
#include "audit/store/postgres.h"
#include "audit/store/sqlite.h"
#include "common/buffer.h"
#include "common/clock.h"
#include "common/io.h"
#include "config/role_folder.h"
#include "config/state_folder.h"
#include "protocol/users.h"

#define OLD_LOCATION_FILE "postgres"
#define SQLITE_WRITER "local"
#define DERIVATION_CONTEXT "lockgate"

enum {
    SIGNING_KEY_ID = 1,
    REQUEST_KEY_ID = 2,
    DEFERRAL_KEY_ID = 3,
    KEY_BYTES_IN_NAME = 8,
    MAX_CONNECTION_STRING = 64 * 1024,
    LOCK_WAIT_US = 15 * US_PER_SECOND,
    LOCK_POLL_US = 2 * US_PER_MS
};

int store_lock(const char *folder, struct error *err)
{
    int64_t deadline_us = clock_monotonic_us() + LOCK_WAIT_US;
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return error_system(err, "open %s", folder);
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_system(err, "lock %s", folder);
        if (clock_monotonic_us() > deadline_us)
            return error_set(err, "another lockgate keeps %s locked", folder);
        usleep(LOCK_POLL_US);
    }
    return fd_take(&fd);
}

int store_replace_file(const char *path, struct bytes content, bool sync, struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.new", path);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_system(err, "create %s", draft);
    if (io_write_all(fd, content, err) < 0)
        return error_prefix(err, "%s", draft);
    if ((sync && fsync(fd) < 0) || rename(draft, path) < 0)
        return error_system(err, "write %s", path);
    return 0;
}

static int load_keys(const char *path, struct audit_keys *keys, struct error *err)
{
    AUTO_BUFFER struct buffer master = {.cap = crypto_kdf_KEYBYTES};
    uint8_t seed[crypto_sign_SEEDBYTES];

    if (buffer_read_file(&master, AT_FDCWD, path, err) < 0)
        return -1;
    if (master.length != crypto_kdf_KEYBYTES)
        return error_set(err, "%s is damaged (restore it, or remove it to get a new key)", path);
    crypto_kdf_derive_from_key(seed, sizeof(seed), SIGNING_KEY_ID, DERIVATION_CONTEXT,
                               (uint8_t *)master.data);
    crypto_kdf_derive_from_key(keys->request_key, sizeof(keys->request_key), REQUEST_KEY_ID,
                               DERIVATION_CONTEXT, (uint8_t *)master.data);
    crypto_kdf_derive_from_key(keys->deferral_key, sizeof(keys->deferral_key), DEFERRAL_KEY_ID,
                               DERIVATION_CONTEXT, (uint8_t *)master.data);
    crypto_sign_seed_keypair(keys->public_key, keys->signing_key, seed);
    sodium_memzero(seed, sizeof(seed));
    sodium_memzero(master.data, master.length);
    return 0;
}

/* Only under store_lock. */
static int load_or_create_keys(const char *path, struct audit_keys *keys, struct error *err)
{
    char master[crypto_kdf_KEYBYTES];

    if (load_keys(path, keys, err) == 0)
        return 0;
    if (err->number != ENOENT)
        return -1;
    randombytes_buf(master, sizeof(master));

    int result = store_replace_file(path, (struct bytes){master, sizeof(master)}, true, err);
    sodium_memzero(master, sizeof(master));
    return result < 0 ? -1 : load_keys(path, keys, err);
}

static const char *in_folder(struct store *store, const char *name)
{
    return strcmp(store->folder, ".") == 0 ? name
                                           : arena_printf(&store->memory, "%s/%s", store->folder, name);
}

static const char *find_head_path(struct store *store)
{
    uint8_t digest[crypto_generichash_BYTES_MIN];
    char hex[sizeof(digest) * 2 + 1];

    if (!store->postgres)
        return in_folder(store, "head.json");
    crypto_generichash(digest, sizeof(digest), (const uint8_t *)store->postgres, strlen(store->postgres),
                       NULL, 0);
    sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest));
    return arena_printf(&store->memory, "%s/head-%s.json", store->folder, hex);
}

/* Unlike a host name, the key is different for each state folder, and lasts as long. */
static const char *name_after_key(struct store *store)
{
    size_t size = 2 * KEY_BYTES_IN_NAME + 1;

    return sodium_bin2hex(arena_allocate(&store->memory, size), size, store->keys.public_key,
                          KEY_BYTES_IN_NAME);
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

static int write_to_postgres(struct store *store, const char *writer, struct error *err)
{
    if (writer && strlen(writer) >= WRITER_NAME_SIZE)
        return error_set(err, "audit.writer is longer than %d bytes", WRITER_NAME_SIZE - 1);
    store->writer = writer ? arena_printf(&store->memory, "%s", writer) : name_after_key(store);
    return postgres_start(store->db, store->writer, err) < 0 ? -1 : share_request_key(store, err);
}

static int write_to_sqlite(struct store *store, struct error *err)
{
    store->writer = SQLITE_WRITER;
    store->db = sqlite_open_writer(in_folder(store, STORE_DATABASE_FILE), err);
    return store->db ? 0 : -1;
}

int store_note_location(const char *state, const char *postgres, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" STATE_AUDIT_LOCATION, state);
    AUTO_BUFFER struct buffer noted = {.cap = MAX_CONNECTION_STRING};
    struct bytes location = bytes_of(postgres ? postgres : "");

    if (buffer_read_file(&noted, AT_FDCWD, path, err) == 0 && bytes_equal(buffer_bytes(&noted), location))
        return 0;
    if (io_make_folders(AT_FDCWD, state, S_IRWXU, err) < 0)
        return -1;
    AUTO_CLOSE int turn = store_lock(state, err);
    return turn < 0 ? -1 : store_replace_file(path, location, postgres != NULL, err);
}

int store_log_in(struct store *store, const char *postgres, bool leaves_root, struct error *err)
{
    store->postgres = arena_printf(&store->memory, "%s", postgres);
    store->db = postgres_log_in(store->postgres, leaves_root, err);
    return store->db ? 0 : -1;
}

int store_open_writer(struct store *store, const char *writer, struct error *err)
{
    if (sodium_init() < 0)
        return error_set(err, "cannot start libsodium");
    store->folder = ".";
    store->head_path = find_head_path(store);

    AUTO_CLOSE int turn = store_lock(store->folder, err);
    if (turn < 0 || load_or_create_keys(in_folder(store, STORE_KEY_FILE), &store->keys, err) < 0)
        return -1;
    if (unlink(OLD_LOCATION_FILE) < 0 && errno != ENOENT)
        return error_system(err, "remove " OLD_LOCATION_FILE);
    return store->postgres ? write_to_postgres(store, writer, err) : write_to_sqlite(store, err);
}

static bool is_the_roles(const char *folder)
{
    struct stat st;

    return stat(folder, &st) == 0 && st.st_uid == USER_AUDIT;
}

/* A connection string can make libpq load a library, so one that the role may have written is not used. */
static int find_postgres(struct store *store, const char *state, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" STATE_AUDIT_LOCATION, state);
    AUTO_BUFFER struct buffer text = {.cap = MAX_CONNECTION_STRING};
    int result = buffer_read_file(&text, AT_FDCWD, path, err);

    if (result < 0 && err->number == ENOENT && !is_the_roles(store->folder))
        result = buffer_read_file(&text, AT_FDCWD, in_folder(store, OLD_LOCATION_FILE), err);
    if (text.length > 0)
        store->postgres = arena_take(&store->memory, buffer_take(&text));
    return result < 0 && err->number != ENOENT ? -1 : 0;
}

static int find_database(struct store *store, const char *state, struct error *err)
{
    const char *path = in_folder(store, STORE_DATABASE_FILE);

    if (store->postgres)
        return (store->db = postgres_log_in(store->postgres, false, err)) ? 0 : -1;
    if (access(path, F_OK) == 0)
        return 0;
    if (errno != ENOENT)
        return error_system(err, "open %s", path);
    return error_numbered(err, ENOENT, "there is no audit log in %s (run a job first, or give --state DIR)",
                          state);
}

static int explain_absence(const struct store *store, struct error *err)
{
    if (err->number == ENOENT && access(store->head_path, F_OK) == 0)
        error_format(err, EBADMSG, "the audit log was removed: only its signed head, %s, is left",
                     store->head_path);
    return -1;
}

int store_find(struct store *store, const char *state, const char *postgres, struct error *err)
{
    if (sodium_init() < 0)
        return error_set(err, "cannot start libsodium");
    store->folder = arena_printf(&store->memory, "%s/" STORE_FOLDER, state);
    store->postgres = postgres ? arena_printf(&store->memory, "%s", postgres) : NULL;
    if (!postgres && find_postgres(store, state, err) < 0)
        return -1;
    store->head_path = find_head_path(store);
    return find_database(store, state, err) < 0 ? explain_absence(store, err) : 0;
}

int store_open_reader(struct store *store, struct error *err)
{
    const char *folder = store->folder;
    bool enters = is_the_roles(folder) && users_for_roles();

    if (enters) {
        if (role_folder_enter(&(struct role_folder){folder, .user = USER_AUDIT}, err) < 0)
            return -1;
        store->folder = ".";
        store->head_path = find_head_path(store);
    }
    if (!store->postgres && !(store->db = sqlite_open_reader(in_folder(store, STORE_DATABASE_FILE), err)))
        return enters ? error_prefix(err, "%s", folder) : -1;
    if ((store->postgres && postgres_start(store->db, NULL, err) < 0) ||
        migrations_check_format(store->db, err) < 0)
        return explain_absence(store, err);
    return 0;
}

int store_list_writers(struct database *db, struct rows *writers, struct error *err)
{
    static const char *const queries[DIALECT_COUNT] = {
        [DIALECT_SQLITE] = "SELECT '" SQLITE_WRITER "'",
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
    arena_release(&store->memory);
    sodium_memzero(store, sizeof(*store));
}
