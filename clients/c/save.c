#include "clients/c/save.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "common/io.h"

static int save(int folder_fd, const char *name, struct bytes content, struct error *err)
{
    AUTO_FREE char *path = xstrdup(name);
    AUTO_CLOSE int parent = fcntl(folder_fd, F_DUPFD_CLOEXEC, 0);
    char *part = path;

    for (char *slash; (slash = strchr(part, '/')); part = slash + 1) {
        *slash = '\0';
        if (!*part || strcmp(part, "..") == 0)
            return error_set(err, "the name %s leads out of the folder", name);
        mkdirat(parent, part, ACCESSPERMS);

        int next = openat(parent, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0)
            return error_system(err, "make a folder for %s", name);
        fd_close(&parent);
        parent = next;
    }
    return io_create_file(parent, part, content, DEFFILEMODE, err);
}

static int save_figure(int folder_fd, size_t number, struct bytes base64, struct error *err)
{
    AUTO_FREE char *name = xasprintf("figure-%zu.png", number);
    AUTO_FREE char *image = xmalloc(base64.length);
    size_t size;

    if (sodium_base642bin((unsigned char *)image, base64.length, base64.data, base64.length, "\n", &size,
                          NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_set(err, "%s is not valid base64", name);
    return save(folder_fd, name, (struct bytes){image, size}, err);
}

int save_files(int folder_fd, const struct reply *reply, struct error *err)
{
    size_t figures = 0;
    int result = 0;
    json_t *entry;
    size_t index;

    json_array_foreach (json_object_get(reply->header, "files"), index, entry)
        if (index < reply->frame_count &&
            save(folder_fd, json_get_string(entry, "name"), reply->frames[index], err) < 0)
            result = -1;
    json_array_foreach (json_object_get(reply->header, "results"), index, entry) {
        struct bytes png = json_get_bytes(json_object_get(entry, "data"), "image/png");

        if (png.length > 0 && save_figure(folder_fd, ++figures, png, err) < 0)
            result = -1;
    }
    return result;
}
