#include "audit/role.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "audit/chain/retention.h"
#include "audit/chain/signer.h"
#include "audit/commit_queue.h"
#include "audit/deferred.h"
#include "audit/store/postgres.h"
#include "audit/store/sqlite.h"
#include "audit/store/wal.h"
#include "common/confinement/confine.h"
#include "common/log.h"
#include "config/role_folder.h"
#include "config/settings.h"
#include "protocol/users.h"

#define US_PER_DAY (24.0 * 60 * 60 * US_PER_SECOND)

enum {
    TICK_US = 250 * US_PER_MS,
    /* Between the steps of one pass, so that most of the time goes to jobs. */
    RETENTION_PAUSE_US = 5 * US_PER_MS,
    RETENTION_POSTPONED_US = 50 * US_PER_MS,
    SWEEP_RETRY_US = 10 * US_PER_SECOND,
    RETENTION_INTERVAL_US = 600 * US_PER_SECOND
};

#define FILE_SYSCALLS                                                                                 \
    "open", "openat", "stat", "lstat", "newfstatat", "statx", "access", "faccessat", "readlink",      \
        "readlinkat", "pread64", "pwrite64", "fsync", "fdatasync", "ftruncate", "unlink", "unlinkat", \
        "rename", "renameat", "renameat2", "geteuid", "flock", "getdents64", "getcwd"

static const char *const sqlite_syscalls[] = {FILE_SYSCALLS, "fallocate", "fstatfs",
                                              "fchown",      "fchmod",    NULL};

/* To connect again after the server went away, which takes name look-up and TLS. */
static const char *const postgres_syscalls[] = {
    FILE_SYSCALLS, "connect",  "bind",  "getsockopt", "setsockopt", "getsockname", "getpeername", "sendto",
    "sendmmsg",    "recvfrom", "uname", "getuid",     "getgid",     "getegid",     NULL,
};
/* The first is only for a server that is reached by a socket file. */
static const struct syscall_rule postgres_rules[] = {
    {"socket", 0, .value = AF_UNIX},
    {"socket", 0, .value = AF_INET},
    {"socket", 0, .value = AF_INET6},
    {"socket", 0, .value = AF_NETLINK},
    {"ioctl", 1, .value = FIONREAD},
    {"ioctl", 1, .value = SIOCGIFINDEX},
    {0},
};
static const char *const system_folders[] = {"/etc", "/usr", "/lib", "/lib64", "/run/systemd/resolve"};

struct audit {
    struct settings *settings;
    struct store store;
    struct audit_log log;
    struct signer signer;
    int64_t pass_cutoff_us; /* see retention_step */
    struct commit_queue *queue;
    struct timer *tick;
    struct timer *retention; /* also for the sweep */
    bool sweeping;           /* that timer is set for it */
    struct arena memory;
};

static int confine(struct store *store, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct LIST_OF(struct path_rule) paths = {0};
    AUTO_FREE char *database = sqlite_follow_link(STORE_DATABASE_FILE);
    const struct syscall_rule *rules = NULL;

    *ARENA_APPEND(&arena, &paths) = (struct path_rule){".", PATH_READ | PATH_WRITE};
    /* Either file may be a link of the operator's. The role can make none. */
    *ARENA_APPEND(&arena, &paths) = (struct path_rule){STORE_KEY_FILE, PATH_READ};
    if (database)
        *ARENA_APPEND(&arena, &paths) = (struct path_rule){dirname(database), PATH_READ | PATH_WRITE};
    if (store->postgres) {
        rules = postgres_may_use_socket_file(store->db) ? postgres_rules : postgres_rules + 1;
        for (size_t i = 0; i < COUNT_OF(system_folders); i++)
            *ARENA_APPEND(&arena, &paths) = (struct path_rule){system_folders[i], PATH_READ};
        FOR_EACH (file, *postgres_find_client_files(store->db))
            *ARENA_APPEND(&arena, &paths) = (struct path_rule){*file, PATH_READ};
    }
    return confine_self(
        &(struct confinement){.syscalls = store->postgres ? postgres_syscalls : sqlite_syscalls,
                              .syscall_rules = rules,
                              .threads = !store->postgres,
                              .paths = paths.items,
                              .path_count = paths.count},
        err);
}

/* Ticks only while something is left to do, so an idle service sleeps. */
static void on_tick(void *context)
{
    struct audit *audit = context;
    int64_t interval_us = (int64_t)(audit->settings->audit.head_interval * US_PER_SECOND);
    bool unsigned_left = signer_update(&audit->signer, &audit->log.chain.committed, interval_us);

    if (wal_tidy(audit->store.db->wal) || unsigned_left)
        timer_start(audit->tick, TICK_US);
}

static void after_work(void *context)
{
    struct audit *audit = context;

    wal_tidy(audit->store.db->wal);
    if (!timer_is_running(audit->tick))
        timer_start(audit->tick, TICK_US);
    if (audit->log.sweep.due && !audit->sweeping)
        timer_start(audit->retention, RETENTION_PAUSE_US);
    audit->sweeping = audit->log.sweep.due;
}

/* One step of the sweep, or else of retention. Returns the time until the next, or -1 for none. */
static int64_t remove_some(struct audit *audit, int64_t kept_us)
{
    struct audit_log *log = &audit->log;
    struct error err;
    int swept = log->sweep.due ? sweep_step(&log->sweep, &log->chain, &err) : 0;

    if (swept < 0)
        log_warning("freeing unused chunks: %s", err.message);
    if (swept != 0)
        return swept < 0 ? SWEEP_RETRY_US : RETENTION_PAUSE_US;
    if (kept_us <= 0)
        return -1;

    int removed = retention_step(&log->chain, &audit->pass_cutoff_us, clock_wall_us() - kept_us, &err);
    if (removed < 0)
        log_warning("retention: %s", err.message);
    log->sweep.due = removed > 0;
    return removed > 0 ? RETENTION_PAUSE_US : MAX(TICK_US, MIN(kept_us, RETENTION_INTERVAL_US));
}

static void on_retention(void *context)
{
    struct audit *audit = context;
    int64_t kept_us = (int64_t)(audit->settings->audit.retention_days * US_PER_DAY);
    const struct wal *wal = audit->store.db->wal;

    if (kept_us <= 0 && !audit->log.sweep.due)
        return;

    int64_t pause_us = wal_is_copying(wal)  ? RETENTION_PAUSE_US
                       : wal_is_behind(wal) ? RETENTION_POSTPONED_US
                                            : remove_some(audit, kept_us);
    after_work(audit);
    if (pause_us >= 0)
        timer_start(audit->retention, pause_us);
}

static void stop(void *context)
{
    struct audit *audit = context;

    if (audit->queue) {
        commit_queue_delete(audit->queue);
        signer_update(&audit->signer, &audit->log.chain.committed, 0);
    }
    timer_free(audit->tick);
    timer_free(audit->retention);
    fd_close(&audit->signer.heads_fd);
    sweep_release(&audit->log.sweep);
    store_close(&audit->store);
    settings_release(&audit->settings);
    arena_release(&audit->memory);
    free(audit);
}

/* `serve` has just removed the folders of those that died. One that is made later is in the listing too. */
static bool is_dead(DIR *instances, const char *instance)
{
    rewinddir(instances);
    errno = 0;
    for (const struct dirent *entry; (entry = readdir(instances));)
        if (strcmp(entry->d_name, instance) == 0)
            return false;
    return errno == 0;
}

/* Those that have unfinished jobs. They stay dead, so it is enough to look once. */
static int find_dead_instances(struct audit *audit, DIR *instances, struct error *err)
{
    struct database *db = audit->store.db;
    AUTO_ROWS struct rows rows = {0};
    /* As a writer, so as to wait for the last commit of an audit role that is just dying. */
    bool failed =
        db->driver->begin(db, err) < 0 ||
        database_query(db, "SELECT DISTINCT instance FROM unfinished", NO_PARAMETERS, &rows, err) < 0;

    db->driver->rollback(db);
    for (size_t i = 0; i < rows.count && !failed; i++)
        if (is_dead(instances, rows_at(&rows, i)->bytes.data))
            *ARENA_APPEND(&audit->memory, &audit->log.dead_instances) =
                arena_copy(&audit->memory, rows_at(&rows, i)->bytes).data;
    return failed ? -1 : 0;
}

/* Chunks that a process stored for a record that it did not live to write, or did not live to sweep. */
static int find_leftovers(struct audit *audit, DIR *instances, struct error *err)
{
    const struct chain *chain = &audit->log.chain;
    AUTO_ROWS struct rows rows = {0};
    int64_t released;

    if (database_integer(chain->db, "SELECT id FROM holders WHERE state = 'released' LIMIT 1", NO_PARAMETERS,
                         &released, err) < 0 ||
        database_query(chain->db, "SELECT id, instance FROM holders WHERE state = 'writing' AND writer = $1",
                       PARAMETERS(SQL_STRING(chain->writer)), &rows, err) < 0)
        return -1;
    audit->log.sweep.due = released != 0;
    for (size_t i = 0; i < rows.count; i++) {
        const char *instance = rows_at(&rows, i)[1].bytes.data;

        if (strcmp(instance, chain->instance) == 0 || is_dead(instances, instance))
            sweep_abandon(&audit->log.sweep, rows_at(&rows, i)[0].integer);
    }
    return 0;
}

static int find_orphaned_holders(struct audit_log *log, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    if (database_query(log->chain.db, "SELECT id FROM holders WHERE " HOLDER_IS_ORPHANED, NO_PARAMETERS,
                       &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        sweep_abandon(&log->sweep, rows_at(&rows, i)->integer);
    return 0;
}

/* The rest of the path, if that is beneath the folder; else NULL. */
static const char *path_beneath(const char *path, const char *folder)
{
    size_t length = folder ? strlen(folder) : 0;

    return path && folder && strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1
                                                                                       : NULL;
}

/*
 * Only what needs `serve`'s user comes before role_folder_enter, and nothing in the role's own folder is read
 * before `confine`: a role that was taken over may have left a database there, made to attack its reader.
 */
static int enter_folder(struct audit *audit, struct error *err)
{
    const struct audit_settings *section = &audit->settings->audit;
    AUTO_FREE char *path = xasprintf("%s/" STORE_FOLDER, audit->settings->state);
    AUTO_FREE char *real = realpath(path, NULL);
    const struct role_folder folder = {path, .user = users_role_uid(USER_AUDIT)};
    const char *own_heads = path_beneath(section->heads_file, path);

    own_heads = own_heads ? own_heads : path_beneath(section->heads_file, real);
    if ((!own_heads && signer_open_heads(&audit->signer, section->heads_file, err) < 0) ||
        (section->postgres && store_log_in(&audit->store, section->postgres, folder.user != 0, err) < 0) ||
        store_note_location(audit->settings->state, section->postgres, err) < 0 ||
        role_folder_enter(&folder, err) < 0 || signer_open_heads(&audit->signer, own_heads, err) < 0 ||
        confine(&audit->store, err) < 0)
        return -1;
    if (store_open_writer(&audit->store, section->writer, err) < 0)
        return section->postgres ? -1 : error_prefix(err, "%s", path);
    return 0;
}

static int open_log(struct audit *audit, struct error *err)
{
    const struct settings *settings = audit->settings;
    struct store *store = &audit->store;
    AUTO_FREE char *above = xasprintf("%s/..", settings->scratch);
    AUTO_DIR DIR *instances = opendir(above); /* it can be listed through this, whoever the user is by then */

    if (!instances)
        return error_system(err, "open %s", above);
    if (enter_folder(audit, err) < 0)
        return -1;

    struct tip last = signer_start(&audit->signer, store);
    audit->log = (struct audit_log){
        .chain = {.db = store->db,
                  .writer = store->writer,
                  .instance = arena_printf(&audit->memory, "%s", settings->instance),
                  .committed = last},
        .request_key = store->keys.request_key,
        .deferral_key = store->keys.deferral_key,
    };
    if (find_dead_instances(audit, instances, err) < 0 || find_leftovers(audit, instances, err) < 0 ||
        find_orphaned_holders(&audit->log, err) < 0)
        return -1;
    return settings->private ? 0 : deferred_report_others(&audit->log, err);
}

static void *start(struct role *role, json_t *settings, struct error *err)
{
    struct audit *audit = xcalloc(1, sizeof(*audit));

    signal(SIGXFSZ, SIG_IGN); /* a limit on file size then fails a write, like a full disk */
    audit->settings = settings_read(settings, err);
    audit->signer.heads_fd = -1;
    if (!audit->settings || open_log(audit, err) < 0) {
        stop(audit);
        return NULL;
    }
    audit->queue = commit_queue_new(role, &audit->log, after_work, audit);
    audit->tick = timer_new(role_loop(role), on_tick, audit);
    audit->retention = timer_new(role_loop(role), on_retention, audit);
    timer_start(audit->retention, 0);
    role_ready(role);
    return audit;
}

/* For what was opened before the process was confined. */
static int check_unchanged(const char *name, const char *old, const char *new, struct error *err)
{
    if (strcmp(old ? old : "", new ? new : "") != 0)
        return error_set(err, "a change to audit.%s needs a restart", name);
    return 0;
}

static int reload(void *context, json_t *object, struct error *err)
{
    struct audit *audit = context;
    const struct audit_settings *old = &audit->settings->audit;
    AUTO_SETTINGS struct settings *settings = settings_read(object, err);

    if (!settings || check_unchanged("postgres", old->postgres, settings->audit.postgres, err) < 0 ||
        check_unchanged("writer", old->writer, settings->audit.writer, err) < 0 ||
        check_unchanged("heads_file", old->heads_file, settings->audit.heads_file, err) < 0)
        return -1;
    settings_release(&audit->settings);
    audit->settings = settings_hold(settings);
    timer_start(audit->retention, 0);
    return 0;
}

static void attach(void *context, const char *peer, int fd)
{
    (void)peer; /* there is only the scheduler */
    commit_queue_attach(((struct audit *)context)->queue, fd);
}

const struct role_type audit_role = {
    .name = "audit",
    .start = start,
    .reload = reload,
    .attach = attach,
    .stop = stop,
};
