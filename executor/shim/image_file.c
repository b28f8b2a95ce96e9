#include "executor/shim/image_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"

enum {
    LABEL_SIZE = 1024,
    DISK_BLOCK_SIZE = 4096,
};

static const char *const piece_names[IMAGE_PIECE_COUNT] = {"kernel", "initrd", "vmlinux"};

json_t *image_read_label(int fd)
{
    char text[LABEL_SIZE + 1] = "";

    return pread(fd, text, LABEL_SIZE, 0) == LABEL_SIZE ? json_parse(bytes_of(text), IGNORE_ERROR) : NULL;
}

int64_t image_format(int fd)
{
    AUTO_JSON json_t *label = image_read_label(fd);

    return json_get_integer(label, "lockgate_image");
}

int image_check(int fd, const char *name, struct error *err)
{
    AUTO_JSON json_t *label = image_read_label(fd);
    int64_t format = image_format(fd);
    struct stat st;

    if (format == 0)
        return error_set(err, "%s is not an image from `lockgate image build`", name);
    if (format < OLDEST_IMAGE_FORMAT || format > IMAGE_FORMAT)
        return error_set(err, "%s is from another version of lockgate; run `lockgate image build` again",
                         name);
    if (fstat(fd, &st) < 0 || json_get_integer(label, "size") != st.st_size)
        return error_set(err, "%s is not whole; copy it again, or run `lockgate image build`", name);
    return 0;
}

int image_open(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
        return error_system(err, "cannot open the image %s (`lockgate image build` makes one)", path);
    return image_check(fd, path, err) < 0 ? -1 : fd_take(&fd);
}

int image_check_vmlinux(int fd, struct error *err)
{
    AUTO_JSON json_t *label = image_read_label(fd);
    const char *reason = json_get_string(label, IMAGE_NO_VMLINUX);

    if (json_object_get(label, piece_names[IMAGE_VMLINUX]))
        return 0;
    return error_set(err, "%s; run `lockgate image build` again",
                     *reason ? reason : "it is from an earlier release");
}

static int copy_start(int fd, enum image_piece piece, int64_t most_bytes, int target, struct error *err)
{
    AUTO_JSON json_t *label = image_read_label(fd);
    off_t offset = json_get_integer(json_object_get(label, piece_names[piece]), "offset");
    int64_t size = MIN(json_get_integer(json_object_get(label, piece_names[piece]), "size"), most_bytes);

    if (size <= 0 || sendfile(target, fd, &offset, (size_t)size) != size)
        return error_set(err, "cannot read the image's %s; run `lockgate image build` again",
                         piece_names[piece]);
    return 0;
}

int image_copy(int fd, enum image_piece piece, int target, struct error *err)
{
    return copy_start(fd, piece, INT64_MAX, target, err);
}

int image_extract_start(int fd, enum image_piece piece, int64_t most_bytes, struct error *err)
{
    AUTO_CLOSE int copy = memfd_create(piece_names[piece], MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (copy < 0)
        return error_system(err, "make a memory file");
    if (copy_start(fd, piece, most_bytes, copy, err) < 0)
        return -1;
    if (fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return error_system(err, "seal the image's %s", piece_names[piece]);
    return fd_take(&copy);
}

int image_extract(int fd, enum image_piece piece, struct error *err)
{
    return image_extract_start(fd, piece, INT64_MAX, err);
}

int image_append(int fd, json_t *label, enum image_piece piece, struct bytes content, struct error *err)
{
    json_int_t offset = lseek(fd, 0, SEEK_END);

    json_object_set_new(label, piece_names[piece],
                        json_pack("{sI sI}", "offset", offset, "size", (json_int_t)content.length));
    return io_write_all(fd, content, err);
}

int image_write_label(int fd, json_t *label, struct error *err)
{
    AUTO_BUFFER struct buffer text = {.cap = LABEL_SIZE - 1};
    off_t length = lseek(fd, 0, SEEK_END);
    off_t end = roundup(length, DISK_BLOCK_SIZE);

    json_object_set_new(label, "size", json_integer(end));
    json_append(&text, label);
    buffer_append_string(&text, "\n");
    if (text.overflowed)
        return error_set(err, "the image's label is too long");
    /* With the NUL, which ends it if a longer one was there. */
    if (ftruncate(fd, end) < 0 || pwrite(fd, text.data, text.length + 1, 0) != (ssize_t)text.length + 1)
        return error_system(err, "finish the image");
    return 0;
}
