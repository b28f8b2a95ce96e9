#include "audit/store/wal.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/clock.h"

#define MAX_RESERVE (32 * MIB)
#define BULK_CHECKPOINT (3 * MIB / 4)

enum {
    DISK_PER_RESERVE = 8,       /* a small disk gives at most this part of itself */
    RESERVE_PER_CHECKPOINT = 8, /* the part of the reserve that the log uses between checkpoints */
    RESERVE_PER_MARGIN = 16,    /* the part that large bodies leave to small ones */
    DATA_PER_OVERHEAD = 6,      /* each commit also writes some pages of the indexes again */
    CHECKPOINTS_BEHIND = 2,     /* with this many checkpoints' worth in the log, work that can wait does */
    /* How long to leave a checkpoint that a reader held up, that failed, or that was hurried. */
    PAUSE_US = 100 * US_PER_MS
};

struct wal {
    sqlite3 *connection;
    int fd; /* SQLite takes no locks on this file, so closing a second descriptor drops none */
    size_t reserve;
    bool reserved;
    int pages;     /* in the log at the last commit; 0 once they are all copied */
    int failure;   /* SQLite's code for the last checkpoint */
    bool hurried;  /* `pages` misses what other writers added, so a lack of room asks for a checkpoint too */
    bool has_bulk; /* since the last checkpoint */
    int64_t copied_version; /* data_version at the last checkpoint; another writer's commit changes it */
    int64_t paused_until_us;

    pthread_t thread;
    bool thread_started;
    atomic_bool thread_done;
};

static int on_commit(void *context, sqlite3 *connection, const char *name, int pages)
{
    (void)connection;
    (void)name;
    ((struct wal *)context)->pages = pages;
    return SQLITE_OK;
}

static bool allocate_reserve(const struct wal *wal)
{
    /* A file system that cannot allocate ahead leaves only the check of free space. */
    return fallocate(wal->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)wal->reserve) == 0 || errno == EOPNOTSUPP;
}

struct wal *wal_new(sqlite3 *connection, struct error *err)
{
    const char *path = sqlite3_filename_wal(sqlite3_db_filename(connection, "main"));
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    struct statvfs disk;
    struct stat log_file;

    if (fd < 0 || fstatvfs(fd, &disk) < 0 || fstat(fd, &log_file) < 0) {
        error_format_system(err, "open %s", path);
        return NULL;
    }

    struct wal *wal = xcalloc(1, sizeof(*wal));
    size_t disk_size = disk.f_blocks * disk.f_frsize; /* 0 when it has no limit */
    wal->connection = connection;
    wal->fd = fd_take(&fd);
    wal->pages = (int)(log_file.st_size / WAL_PAGE_SIZE); /* at most this is left from before */
    wal->reserve = disk_size ? MIN(MAX_RESERVE, disk_size / DISK_PER_RESERVE) : MAX_RESERVE;
    wal->reserved = allocate_reserve(wal);

    AUTO_FREE char *shrink_back = xasprintf("PRAGMA journal_size_limit = %zu", wal->reserve);
    sqlite3_exec(connection, shrink_back, NULL, NULL, NULL);
    sqlite3_wal_hook(connection, on_commit, wal); /* which also turns SQLite's own checkpoints off */
    return wal;
}

static void join_thread(struct wal *wal)
{
    if (wal->thread_started)
        pthread_join(wal->thread, NULL);
    wal->thread_started = false;
}

void wal_delete(struct wal *wal)
{
    if (!wal)
        return;
    join_thread(wal);
    sqlite3_wal_hook(wal->connection, NULL, NULL);
    fd_close(&wal->fd);
    free(wal);
}

/* -1 on failure. */
static int64_t read_pragma(const struct wal *wal, const char *pragma)
{
    sqlite3_stmt *statement = NULL;
    int64_t value = -1;

    if (sqlite3_prepare_v2(wal->connection, pragma, -1, &statement, NULL) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_ROW)
        value = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    return value;
}

static bool is_all_copied(const struct wal *wal)
{
    return wal->pages == 0 && wal->copied_version > 0 &&
           wal->copied_version == read_pragma(wal, "PRAGMA data_version");
}

struct room {
    bool full;
    int64_t in_log; /* what can be written before the log must start over */
};

static int measure_room(const struct wal *wal, struct room *room, struct error *err)
{
    int64_t reserve = (int64_t)wal->reserve;
    struct stat database_file;
    struct stat log_file;
    struct statvfs disk;
    int64_t size = read_pragma(wal, "PRAGMA page_count") * WAL_PAGE_SIZE;
    /* What retention removes becomes room inside the file, not on the disk. */
    int64_t free_inside = read_pragma(wal, "PRAGMA freelist_count") * WAL_PAGE_SIZE;

    if (size < 0 || free_inside < 0)
        return error_set(err, "SQLite: cannot count the audit log's pages");
    /* In this order, a checkpoint under way can only make the room look smaller. */
    if (stat(sqlite3_db_filename(wal->connection, "main"), &database_file) < 0 ||
        fstat(wal->fd, &log_file) < 0 || fstatvfs(wal->fd, &disk) < 0)
        return error_system(err, "measure the audit log's disk");

    int64_t not_yet_copied = MAX(0, size - database_file.st_size);
    int64_t on_disk = (int64_t)(disk.f_bavail * disk.f_frsize) - not_yet_copied;
    /* A log that outgrew the reserve shrinks back only at the first commit after it was copied. */
    int64_t coming_back = log_file.st_size > reserve && is_all_copied(wal) ? log_file.st_size - reserve : 0;
    int64_t for_database = on_disk + free_inside + coming_back;
    int64_t for_log = on_disk + MAX(reserve, log_file.st_size) - (int64_t)wal->pages * WAL_PAGE_SIZE;

    room->in_log = for_log + not_yet_copied;
    room->full = disk.f_blocks > 0 && (on_disk < 0 || for_database < reserve || for_log < reserve / 2);
    return 0;
}

int wal_check_room(struct wal *wal, struct error *err)
{
    struct room room;

    if (!wal)
        return 0;
    if (measure_room(wal, &room, err) < 0)
        return -1;
    /* Only another checkpoint clears a failure, and no commit will make one due while that stands. */
    if (room.full || (wal->failure != SQLITE_OK && wal->failure != SQLITE_BUSY))
        wal_hurry(wal);
    if (!room.full && !wal->reserved)
        wal->reserved = allocate_reserve(wal);
    if (room.full || !wal->reserved)
        return error_set(err, "the audit log's disk is full");
    /* A quota, for one, shows only here. */
    if (wal->failure != SQLITE_OK && wal->failure != SQLITE_BUSY)
        return error_set(err, "SQLite: %s", sqlite3_errstr(wal->failure));
    return 0;
}

int wal_check_fit(struct wal *wal, size_t size, struct error *err)
{
    struct room room;

    if (!wal)
        return 0;
    if (measure_room(wal, &room, err) < 0)
        return -1;

    size_t needed = size + size / DATA_PER_OVERHEAD + wal->reserve / RESERVE_PER_MARGIN;
    if (room.full && room.in_log < (int64_t)needed && size > wal->reserve / RESERVE_PER_MARGIN)
        return error_set(err, "the audit log's disk is full");
    return 0;
}

/* Best effort: whatever stops this thread also stops the writer's own checkpoint, which reports it. */
static void *copy_in_background(void *context)
{
    struct wal *wal = context;
    const char *path = sqlite3_db_filename(wal->connection, "main"); /* constant while it is open */
    sqlite3 *connection = NULL;
    sqlite3_file *file = NULL;

    if (sqlite3_open_v2(path, &connection, SQLITE_OPEN_READWRITE, NULL) == SQLITE_OK)
        sqlite3_exec(connection, "PRAGMA synchronous = FULL; PRAGMA wal_checkpoint(PASSIVE)", NULL, NULL,
                     NULL);
    /*
     * SQLite syncs the database only once the whole log is copied, which would leave that to the writer.
     * Through SQLite's own descriptor, since closing another would drop its locks.
     */
    if (connection &&
        sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file) == SQLITE_OK && file &&
        file->pMethods)
        file->pMethods->xSync(file, SQLITE_SYNC_NORMAL);
    sqlite3_close(connection);
    wal->thread_done = true;
    return NULL;
}

static void copy_the_rest(struct wal *wal)
{
    int pages = 0;
    int copied = 0;

    wal->copied_version = read_pragma(wal, "PRAGMA data_version");
    wal->failure =
        sqlite3_wal_checkpoint_v2(wal->connection, NULL, SQLITE_CHECKPOINT_PASSIVE, &pages, &copied);
    bool all_copied = wal->failure == SQLITE_OK && copied == pages;

    wal->pages = all_copied ? 0 : MAX(wal->pages, pages);
    if (!all_copied || wal->hurried)
        wal->paused_until_us = clock_monotonic_us() + PAUSE_US;
    wal->hurried = wal->has_bulk = false;
}

static bool holds(const struct wal *wal, size_t checkpoints)
{
    return (size_t)wal->pages * WAL_PAGE_SIZE >= checkpoints * (wal->reserve / RESERVE_PER_CHECKPOINT);
}

static bool checkpoint_is_due(const struct wal *wal)
{
    return wal->hurried || holds(wal, 1) ||
           (wal->has_bulk && (size_t)wal->pages * WAL_PAGE_SIZE >= BULK_CHECKPOINT);
}

bool wal_is_behind(const struct wal *wal)
{
    return wal && holds(wal, CHECKPOINTS_BEHIND);
}

bool wal_is_copying(const struct wal *wal)
{
    return wal && wal->thread_started;
}

void wal_note_bulk(struct wal *wal)
{
    if (wal)
        wal->has_bulk = true;
}

void wal_hurry(struct wal *wal)
{
    wal->hurried = true;
}

bool wal_tidy(struct wal *wal)
{
    if (!wal)
        return false;
    if (wal->thread_started && wal->thread_done) {
        join_thread(wal);
        copy_the_rest(wal);
    } else if (!wal->thread_started && checkpoint_is_due(wal) &&
               clock_monotonic_us() >= wal->paused_until_us) {
        wal->thread_done = false;
        wal->thread_started = pthread_create(&wal->thread, NULL, copy_in_background, wal) == 0;
        if (!wal->thread_started)
            copy_the_rest(wal);
    }
    return wal->thread_started || checkpoint_is_due(wal);
}

void wal_empty(struct wal *wal)
{
    if (!wal)
        return;
    join_thread(wal);
    if (sqlite3_wal_checkpoint_v2(wal->connection, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) != SQLITE_OK)
        return;
    wal->pages = 0;
    wal->failure = SQLITE_OK;
    wal->reserved = allocate_reserve(wal);
}
