#include "executor/packages/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/text.h"

#define TREES "trees"
#define RECIPES "recipes"
/* Each is beside its final name: Landlock's first version lets nothing be moved to another folder. */
#define STAGING TREES "/.staging"
#define STAGED_LINK RECIPES "/.staging"
#define ABOUT "/about.json"

struct tree_about {
    const char *folder;
    int64_t bytes;
    json_t *packages;
};

static const struct field about_fields[] = {
    FIELD(tree_about, folder), FIELD(tree_about, bytes), FIELD(tree_about, packages), {0}};

static char *digest_of(struct bytes first, struct bytes second)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state state;
    struct buffer text = {0};

    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const unsigned char *)first.data, first.length);
    crypto_hash_sha256_update(&state, (const unsigned char *)second.data, second.length);
    crypto_hash_sha256_final(&state, digest);
    text_append_hex(&text, (struct bytes){(const char *)digest, sizeof(digest)});
    return buffer_take(&text);
}

char *cache_key(const json_t *recipe)
{
    AUTO_FREE char *text = json_dumps(recipe, JSON_COMPACT | JSON_SORT_KEYS);

    return digest_of(bytes_of(text), bytes_of(""));
}

static int open_about(const char *tree)
{
    AUTO_FREE char *path = xasprintf("%s" ABOUT, tree);

    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Returns what `about` borrows from; NULL if the file cannot be read. */
static json_t *read_about(int fd, struct tree_about *about)
{
    AUTO_BUFFER struct buffer text = {0};

    *about = (struct tree_about){0};
    if (fd < 0 || buffer_read_fd(&text, fd, IGNORE_ERROR) < 0)
        return NULL;
    AUTO_JSON json_t *source = json_parse(buffer_bytes(&text), IGNORE_ERROR);
    return fields_read(about_fields, source, about, NULL, IGNORE_ERROR) < 0 ? NULL : json_incref(source);
}

/* `link` leads to ../trees/DIGEST, and `about` names site-TIME in there. */
static bool read_id(const char *link, const struct tree_about *about, struct package_tree_id *id)
{
    static const char above[] = "../" TREES "/";
    char target[sizeof(above) + 2 * sizeof(id->digest)];
    const char *time = about->folder ? strchr(about->folder, '-') : NULL;

    id->time_us = time ? strtoull(time + 1, NULL, HEXADECIMAL) : 0;
    id->size_mib = MAX(howmany((uint64_t)about->bytes, MIB), 1);
    return id->time_us != 0 && readlink(link, target, sizeof(target)) == (ssize_t)sizeof(target) - 1 &&
           sodium_hex2bin(id->digest, sizeof(id->digest), target + strlen(above), 2 * sizeof(id->digest),
                          NULL, NULL, NULL) == 0;
}

struct package_tree *cache_find(const char *profile, const char *key)
{
    AUTO_FREE char *link = xasprintf("%s/" RECIPES "/%s", profile, key);
    AUTO_CLOSE int place = open(link, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = place < 0 ? -1 : open_about(link);
    struct tree_about about;
    AUTO_JSON json_t *source = read_about(fd, &about);
    struct package_tree_id id;

    if (!source || flock(fd, LOCK_SH | LOCK_NB) < 0 || !read_id(link, &about, &id))
        return NULL;
    /* It may have been evicted just before the lock was taken. */
    AUTO_FREE char *site = xasprintf("%s/%s", link, about.folder);
    if (access(site, F_OK) < 0)
        return NULL;
    futimens(place, NULL);

    struct package_tree *tree = xmalloc(sizeof(*tree));
    *tree = (struct package_tree){id, json_incref(about.packages), fd_take(&fd)};
    return tree;
}

char *cache_tree_path(const char *profile, const struct package_tree_id *id)
{
    char digest[2 * TREE_DIGEST_SIZE + 1];

    return xasprintf("%s/" TREES "/%s/site-%llx", profile,
                     sodium_bin2hex(digest, sizeof(digest), id->digest, TREE_DIGEST_SIZE),
                     (unsigned long long)id->time_us);
}

void package_tree_release(struct package_tree *tree)
{
    if (!tree)
        return;
    json_decref(tree->packages);
    fd_close(&tree->lock_fd);
    free(tree);
}

struct stored_tree {
    const char *path;
    struct timespec used;
    size_t size_bytes;
};
struct stored_trees LIST_OF(struct stored_tree);

static int by_last_use(const void *first, const void *second)
{
    const struct timespec *a = &((const struct stored_tree *)first)->used;
    const struct timespec *b = &((const struct stored_tree *)second)->used;

    if (a->tv_sec != b->tv_sec)
        return a->tv_sec < b->tv_sec ? -1 : 1;
    return (a->tv_nsec > b->tv_nsec) - (a->tv_nsec < b->tv_nsec);
}

static struct stored_trees list_trees(struct arena *memory)
{
    AUTO_DIR DIR *folder = opendir(TREES);
    struct stored_trees trees = {0};
    struct stat st;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || fstatat(dirfd(folder), entry->d_name, &st, 0) < 0)
            continue;
        char *path = arena_printf(memory, TREES "/%s", entry->d_name);
        AUTO_CLOSE int fd = open_about(path);
        struct tree_about about;
        AUTO_JSON json_t *source = read_about(fd, &about);

        *ARENA_APPEND(memory, &trees) =
            (struct stored_tree){path, st.st_mtim, source ? (size_t)about.bytes : 0};
    }
    if (trees.count > 0)
        qsort(trees.items, trees.count, sizeof(*trees.items), by_last_use);
    return trees;
}

static bool evict(const char *tree)
{
    AUTO_CLOSE int fd = open_about(tree);

    if ((fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0) || rename(tree, STAGING) < 0)
        return false;
    io_remove_tree(STAGING);
    return true;
}

static void forget_evicted(void)
{
    AUTO_DIR DIR *folder = opendir(RECIPES);

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (faccessat(dirfd(folder), entry->d_name, F_OK, 0) < 0 && errno == ENOENT)
            unlinkat(dirfd(folder), entry->d_name, 0);
}

static int make_room(size_t wanted_bytes, size_t limit_bytes, struct error *err)
{
    AUTO_ARENA struct arena memory = {0};

    if (wanted_bytes > limit_bytes) {
        error_format(err, EFBIG, "they take %zu MiB, and the profile's cache_mib is %zu",
                     (wanted_bytes + MIB - 1) / MIB, limit_bytes / MIB);
        return -1;
    }
    struct stored_trees trees = list_trees(&memory);
    FOR_EACH (tree, trees)
        wanted_bytes += tree->size_bytes;
    FOR_EACH (tree, trees)
        if (wanted_bytes > limit_bytes && evict(tree->path))
            wanted_bytes -= tree->size_bytes;
    forget_evicted();
    if (wanted_bytes > limit_bytes)
        return error_set(err, "the cache's %zu MiB are full of packages that are in use", limit_bytes / MIB);
    return 0;
}

static int add_tree(const char *tree, const struct package_bundle *bundle, size_t limit_bytes,
                    struct error *err)
{
    CLEANUP(bundle_listing_release) struct bundle_listing listing = {0};
    AUTO_FREE char *name = xasprintf("site-%llx", (unsigned long long)clock_wall_us());
    AUTO_FREE char *site = xasprintf(STAGING "/%s", name);
    AUTO_BUFFER struct buffer text = {0};

    if (bundle_read_listing(bundle, &listing, err) < 0)
        return -1;
    size_t size_bytes = bundle_disk_bytes(&listing);
    AUTO_JSON json_t *about = fields_write(
        about_fields, &(struct tree_about){name, (int64_t)size_bytes, listing.packages}, json_object());
    json_append(&text, about);
    if (make_room(size_bytes, limit_bytes, err) < 0 ||
        bundle_unpack(&listing, bundle->content, site, err) < 0 ||
        io_create_file(AT_FDCWD, STAGING ABOUT, buffer_bytes(&text), S_IRUSR | S_IWUSR, err) < 0)
        return -1;
    /* After a power cut, a tree that has its name must have its content. */
    AUTO_CLOSE int fd = open_about(STAGING);
    if (syncfs(fd) < 0 || rename(STAGING, tree) < 0)
        return error_system(err, "put %s in place", tree);
    return 0;
}

int cache_store(const char *key, const struct package_bundle *bundle, size_t limit_bytes, struct error *err)
{
    AUTO_FREE char *digest = digest_of(bundle->listing, bundle->content);
    AUTO_FREE char *tree = xasprintf(TREES "/%s", digest);
    AUTO_FREE char *target = xasprintf("../%s", tree);
    AUTO_FREE char *link = xasprintf(RECIPES "/%s", key);
    AUTO_CLOSE int lock = open("lock", O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_system(err, "lock the cache");
    if (io_make_folders(AT_FDCWD, TREES, CACHE_FOLDER_MODE, err) < 0 ||
        io_make_folders(AT_FDCWD, RECIPES, CACHE_FOLDER_MODE, err) < 0)
        return -1;
    /* What a writer left when it was killed. */
    io_remove_tree(STAGING);
    unlink(STAGED_LINK);
    if (access(tree, F_OK) < 0 && add_tree(tree, bundle, limit_bytes, err) < 0) {
        io_remove_tree(STAGING);
        return -1;
    }
    if (symlink(target, STAGED_LINK) < 0 || rename(STAGED_LINK, link) < 0)
        return error_system(err, "link %s", link);
    return 0;
}
