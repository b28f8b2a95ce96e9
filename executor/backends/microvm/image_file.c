#include "executor/backends/microvm/image_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"

enum {
    /* Raise it when the guest's init, runner/boot.py or guest/microvm/contract.h change what they expect. */
    IMAGE_FORMAT = 1,
    LABEL_SIZE = 1024,
    BLOCK_SIZE = 4096,
};

static const char *const piece_names[IMAGE_PIECE_COUNT] = {"kernel", "initrd"};

int image_seal(int fd, const struct bytes pieces[IMAGE_PIECE_COUNT], struct error *err)
{
    AUTO_JSON json_t *label = json_pack("{si}", "lockgate_image", IMAGE_FORMAT);
    AUTO_BUFFER struct buffer text = {0};
    off_t end = lseek(fd, 0, SEEK_END);

    for (size_t i = 0; i < IMAGE_PIECE_COUNT; i++) {
        json_object_set_new(
            label, piece_names[i],
            json_pack("{sI sI}", "offset", (json_int_t)end, "size", (json_int_t)pieces[i].length));
        if (io_write_all(fd, pieces[i], err) < 0)
            return -1;
        end += (off_t)pieces[i].length;
    }
    end = roundup(end, BLOCK_SIZE);
    json_object_set_new(label, "size", json_integer(end));
    json_append(&text, label);
    buffer_append_string(&text, "\n");
    if (ftruncate(fd, end) < 0 || pwrite(fd, text.data, text.length, 0) != (ssize_t)text.length ||
        fsync(fd) < 0)
        return error_system(err, "finish the image");
    return 0;
}

/* NULL if there is none. */
static json_t *read_label(int fd)
{
    char text[LABEL_SIZE + 1] = "";

    return pread(fd, text, LABEL_SIZE, 0) == LABEL_SIZE ? json_parse(bytes_of(text), IGNORE_ERROR) : NULL;
}

int image_open(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || fcntl(fd, F_SETFL, 0) < 0)
        return error_system(err, "cannot open the image %s (`lockgate image build` makes one)", path);
    AUTO_JSON json_t *label = read_label(fd);
    if (json_get_integer(label, "lockgate_image") == 0)
        return error_set(err, "%s is not an image from `lockgate image build`", path);
    if (json_get_integer(label, "lockgate_image") != IMAGE_FORMAT)
        return error_set(err, "%s is from another version of lockgate; run `lockgate image build` again",
                         path);
    if (json_get_integer(label, "size") != st.st_size)
        return error_set(err, "%s is not whole; copy it again, or run `lockgate image build`", path);
    return fd_take(&fd);
}

int image_extract(int fd, enum image_piece piece, struct error *err)
{
    AUTO_JSON json_t *label = read_label(fd);
    AUTO_CLOSE int copy = memfd_create(piece_names[piece], MFD_CLOEXEC | MFD_ALLOW_SEALING);
    off_t offset = json_get_integer(json_object_get(label, piece_names[piece]), "offset");
    int64_t size = json_get_integer(json_object_get(label, piece_names[piece]), "size");

    /* Every machine of a pool gets it, so none may change it. */
    if (copy < 0 || size <= 0 || sendfile(copy, fd, &offset, (size_t)size) != size ||
        fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return error_set(err, "cannot read the image's %s; run `lockgate image build` again",
                         piece_names[piece]);
    return fd_take(&copy);
}
