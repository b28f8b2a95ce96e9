#include "executor/packages/bundle.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/table.h"

#define MAX_LISTING_SIZE (16 * MIB)

enum {
    MAX_PATH_LENGTH = 1024,
    BLOCK_SIZE = 4096,
    FOLDER_MODE = 0755,
    PROGRAM_MODE = 0555,
    FILE_MODE = 0444
};

static bool is_safe_path(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);

    for (char *rest = copy, *name; (name = strsep(&rest, "/"));)
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            return false;
    return strlen(path) <= MAX_PATH_LENGTH;
}

/* A path with a NUL in it is refused. */
static bool read_file(json_t *item, struct bundle_listing *listing, size_t *content_left)
{
    const char *path;
    json_int_t size;
    int executable;

    if (json_unpack(item, "[sIb!]", &path, &size, &executable) < 0 ||
        strlen(path) != json_string_length(json_array_get(item, 0)) || !is_safe_path(path) || size < 0 ||
        (size_t)size > *content_left)
        return false;
    *content_left -= (size_t)size;
    *ARENA_APPEND(&listing->memory, &listing->files) = (struct bundle_file){path, (size_t)size, executable};
    return true;
}

static bool is_well_formed(struct bundle_listing *listing, size_t content_size)
{
    const char *text;

    JSON_FOR_EACH (item, listing->packages)
        if (json_unpack(item, "{ss ss ss!}", "name", &text, "version", &text, "sha256", &text) < 0)
            return false;
    JSON_FOR_EACH (item, json_object_get(listing->source, "files"))
        if (!read_file(item, listing, &content_size))
            return false;
    return json_is_array(listing->packages) && content_size == 0;
}

int bundle_read_listing(const struct package_bundle *bundle, struct bundle_listing *out, struct error *err)
{
    out->source = bundle->listing.length <= MAX_LISTING_SIZE ? json_parse(bundle->listing, err) : NULL;
    out->packages = json_object_get(out->source, "packages");
    if (!is_well_formed(out, bundle->content.length))
        return error_set(err, "the list of installed files is malformed, or has an unsafe path");
    return 0;
}

void bundle_listing_release(struct bundle_listing *listing)
{
    json_decref(listing->source);
    arena_release(&listing->memory);
}

size_t bundle_disk_bytes(const struct bundle_listing *listing)
{
    CLEANUP(table_clear) struct table folders = {0};
    size_t blocks = 0;

    FOR_EACH (file, listing->files) {
        blocks += MAX(howmany(file->size, BLOCK_SIZE), 1);
        for (const char *end = file->path; (end = strchr(end + 1, '/'));) {
            struct bytes folder = {file->path, (size_t)(end - file->path)};

            blocks += !table_get(&folders, folder);
            table_put(&folders, folder, file);
        }
    }
    return blocks * BLOCK_SIZE;
}

int bundle_unpack(const struct bundle_listing *listing, struct bytes content, const char *folder,
                  struct error *err)
{
    const char *next = content.data;

    umask(S_IWGRP | S_IWOTH);
    if (io_make_folders(AT_FDCWD, folder, FOLDER_MODE, err) < 0)
        return -1;
    FOR_EACH (file, listing->files) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, file->path);
        AUTO_FREE char *copy = xstrdup(path);

        if (io_make_folders(AT_FDCWD, dirname(copy), FOLDER_MODE, err) < 0 ||
            io_create_file(AT_FDCWD, path, (struct bytes){next, file->size},
                           file->executable ? PROGRAM_MODE : FILE_MODE, err) < 0)
            return -1;
        next += file->size;
    }
    return 0;
}
