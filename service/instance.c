#include "service/instance.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/io.h"
#include "config/state_folder.h"

#define LOCK_FILE "serve.lock"

enum {
    INSTANCE_ID_SIZE = 8
};

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int is_subfolder(const struct dirent *entry)
{
    return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && strcmp(entry->d_name, ".") != 0 &&
           strcmp(entry->d_name, "..") != 0;
}

static bool has_subfolders(const char *path)
{
    AUTO_DIR DIR *listing = opendir(path);

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (is_subfolder(entry))
            return true;
    return false;
}

static int make_private(const char *state, struct error *err)
{
    struct stat st;

    if (io_make_folders(AT_FDCWD, state, S_IRWXU, err) < 0)
        return -1;
    AUTO_CLOSE int fd = open_folder(state);
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_system(err, "open the state folder %s", state);
    if (st.st_uid != geteuid())
        return error_set(
            err, "the state folder %s belongs to another user (run as that user, or use --state)", state);
    if ((st.st_mode & (S_IRWXG | S_IRWXO)) == 0)
        return 0;
    /* Closing /tmp or /var/lib to everyone else, because of a slip in --state, would break the host. */
    if ((st.st_mode & S_ISVTX) || (has_subfolders(state) && faccessat(fd, STATE_INSTANCES, F_OK, 0) < 0))
        return error_set(
            err, "other users can open %s, and it has other uses (give --state a folder of its own)", state);
    return fchmod(fd, S_IRWXU) < 0 ? error_system(err, "make %s private", state) : 0;
}

/* An open file description lock, since others can test for one without taking it. */
static int lock_service(struct instance *instance, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" LOCK_FILE, instance->state);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    struct flock lock = {.l_type = F_WRLCK};

    if (fd < 0)
        return error_system(err, "open %s", path);
    if (fcntl(fd, F_OFD_SETLK, &lock) < 0) {
        if (errno == EAGAIN || errno == EACCES)
            return error_set(err,
                             "a service is already running in %s (see `lockgate status`, or use --state)",
                             instance->state);
        return error_system(err, "lock %s", path);
    }
    instance->service_lock = fd_take(&fd);
    instance->description = arena_printf(&instance->memory, "%s/" DESCRIPTION_FILE, instance->state);
    instance_withdraw(instance);
    return 0;
}

/* Returns the descriptor of a lock that keeps other pipelines from doing the same; -1 on failure. */
static int remove_dead_instances(const char *instances)
{
    AUTO_CLOSE int turn = open_folder(instances);

    if (turn < 0 || flock(turn, LOCK_EX) < 0)
        return -1;

    AUTO_DIR DIR *listing = opendir(instances);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        AUTO_FREE char *path = xasprintf("%s/%s", instances, entry->d_name);
        AUTO_CLOSE int fd = is_subfolder(entry) ? open_folder(path) : -1;

        if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0)
            io_remove_tree(path);
    }
    return fd_take(&turn);
}

void instance_sweep(const struct instance *instance)
{
    AUTO_FREE char *instances = xasprintf("%s/" STATE_INSTANCES, instance->state);
    int turn = remove_dead_instances(instances);

    fd_close(&turn);
}

static int make_scratch(struct instance *instance, struct error *err)
{
    AUTO_FREE char *instances = xasprintf("%s/" STATE_INSTANCES, instance->state);
    unsigned char random[INSTANCE_ID_SIZE];
    char *id = arena_allocate(&instance->memory, 2 * sizeof(random) + 1);

    if (io_make_folders(AT_FDCWD, instances, S_IRWXU, err) < 0)
        return -1;
    /* Held until the new folder has its own lock, so that nobody takes it for a dead one. */
    AUTO_CLOSE int turn = remove_dead_instances(instances);
    if (turn < 0)
        return error_system(err, "lock %s", instances);

    randombytes_buf(random, sizeof(random));
    instance->id = sodium_bin2hex(id, 2 * sizeof(random) + 1, random, sizeof(random));
    const char *scratch = arena_printf(&instance->memory, "%s/%s", instances, id);
    if (mkdir(scratch, S_IRWXU) < 0)
        return error_system(err, "make the folder %s", scratch);
    instance->scratch = scratch;
    instance->scratch_lock = open_folder(scratch);
    if (instance->scratch_lock < 0 || flock(instance->scratch_lock, LOCK_EX) < 0)
        return error_system(err, "lock %s", scratch);
    return 0;
}

int instance_open(struct instance *instance, const char *state, bool private, struct error *err)
{
    *instance = (struct instance){.scratch_lock = -1, .service_lock = -1};
    instance->state = arena_printf(&instance->memory, "%s", state);
    if (make_private(state, err) < 0 || (!private && lock_service(instance, err) < 0))
        return -1;
    return make_scratch(instance, err);
}

void instance_close(struct instance *instance)
{
    if (!instance->state)
        return;
    instance_withdraw(instance);
    if (instance->service_lock >= 0)
        unlink(arena_printf(&instance->memory, "%s/" STATUS_SOCKET, instance->state));
    io_remove_tree(instance->spare);
    io_remove_tree(instance->scratch);
    fd_close(&instance->scratch_lock);
    fd_close(&instance->service_lock);
    arena_release(&instance->memory);
}

char *instance_private_endpoint(struct instance *instance, struct error *err)
{
    AUTO_FREE char *endpoint = xasprintf(IPC_SCHEME "%s/jobs.sock", instance->scratch);
    char spare[] = "/tmp/lockgate-XXXXXX";

    if (endpoint_check(endpoint, false, err) == 0)
        return xstrdup(endpoint);
    if (!instance->spare && !mkdtemp(spare)) {
        error_format_system(err, "the state folder's path is too long for a socket; make a folder in /tmp");
        return NULL;
    }
    if (!instance->spare)
        instance->spare = arena_printf(&instance->memory, "%s", spare);
    return xasprintf(IPC_SCHEME "%s/jobs.sock", instance->spare);
}

void instance_withdraw(const struct instance *instance)
{
    if (instance->description)
        unlink(instance->description);
}

bool service_is_running(const char *state)
{
    AUTO_FREE char *path = xasprintf("%s/" LOCK_FILE, state);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
