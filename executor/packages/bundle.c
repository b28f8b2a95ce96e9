#include "executor/packages/bundle.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/io.h"

#define MAX_LISTING_SIZE (16 * MIB)

enum {
    MAX_PATH_LENGTH = 1024,
    BLOCK_SIZE = 4096,
    FOLDER_MODE = 0755,
    PROGRAM_MODE = 0555,
    FILE_MODE = 0444
};

struct file {
    const char *path;
    json_int_t size;
    int executable;
};

/* A path with a NUL in it is refused. */
static bool read_file(json_t *item, struct file *file)
{
    return json_unpack(item, "[sIb!]", &file->path, &file->size, &file->executable) == 0 &&
           strlen(file->path) == json_string_length(json_array_get(item, 0));
}

static bool is_safe_path(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);

    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            return false;
    return strlen(path) <= MAX_PATH_LENGTH;
}

static bool is_well_formed(const json_t *listing, size_t content_size)
{
    const json_t *packages = json_object_get(listing, "packages");
    const char *text;
    struct file file;
    size_t index;
    json_t *item;

    json_array_foreach (packages, index, item)
        if (json_unpack(item, "{ss ss ss!}", "name", &text, "version", &text, "sha256", &text) < 0)
            return false;
    json_array_foreach (json_object_get(listing, "files"), index, item) {
        if (!read_file(item, &file) || !is_safe_path(file.path) || file.size < 0 ||
            (size_t)file.size > content_size)
            return false;
        content_size -= (size_t)file.size;
    }
    return json_is_array(packages) && content_size == 0;
}

json_t *bundle_read_listing(const struct package_bundle *bundle, struct error *err)
{
    AUTO_JSON json_t *listing =
        bundle->listing.length <= MAX_LISTING_SIZE ? json_parse(bundle->listing, err) : NULL;

    if (listing && is_well_formed(listing, bundle->content.length))
        return json_incref(listing);
    error_format(err, 0, "the list of installed files is malformed, or has an unsafe path");
    return NULL;
}

size_t bundle_disk_bytes(const json_t *listing)
{
    AUTO_JSON json_t *folders = json_object();
    size_t blocks = 0;
    struct file file;
    size_t index;
    json_t *item;

    json_array_foreach (json_object_get(listing, "files"), index, item) {
        if (!read_file(item, &file))
            continue;
        blocks += MAX(howmany((size_t)file.size, BLOCK_SIZE), 1);
        for (const char *end = file.path; (end = strchr(end + 1, '/'));)
            json_object_setn_new(folders, file.path, (size_t)(end - file.path), json_null());
    }
    return (blocks + json_object_size(folders)) * BLOCK_SIZE;
}

int bundle_unpack(const json_t *listing, struct bytes content, const char *folder, struct error *err)
{
    const char *next = content.data;
    struct file file;
    size_t index;
    json_t *item;

    umask(S_IWGRP | S_IWOTH);
    if (io_make_folders(AT_FDCWD, folder, FOLDER_MODE, err) < 0)
        return -1;
    json_array_foreach (json_object_get(listing, "files"), index, item) {
        if (!read_file(item, &file))
            return error_set(err, "the list of installed files is malformed");
        AUTO_FREE char *path = xasprintf("%s/%s", folder, file.path);
        AUTO_FREE char *copy = xstrdup(path);

        if (io_make_folders(AT_FDCWD, dirname(copy), FOLDER_MODE, err) < 0 ||
            io_create_file(AT_FDCWD, path, (struct bytes){next, (size_t)file.size},
                           file.executable ? PROGRAM_MODE : FILE_MODE, err) < 0)
            return -1;
        next += file.size;
    }
    return 0;
}
