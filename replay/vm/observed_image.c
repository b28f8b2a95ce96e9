#include "replay/vm/observed_image.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/paths.h"
#include "executor/backends/microvm/ram_disk.h"
#include "executor/shim/image_file.h"

#define INIT_PATH "/init"
#define MAX_RAM_DISK_SIZE (256 * MIB)

enum {
    CPIO_HEADER_SIZE = 110
};

/* The kernel unpacks one archive after another. The image's own starts with its init. */
static int make_ram_disk(struct buffer *out, int image, const unsigned char *key, struct error *err)
{
    _Static_assert(sizeof(INIT_PATH) == sizeof(OBSERVER_REAL_INIT), "it is renamed in place");
    AUTO_CLOSE int own = image_extract(image, IMAGE_RAM_DISK, err);
    AUTO_FREE char *path = own < 0 ? NULL : paths_data("guest/observer", err);
    AUTO_BUFFER struct buffer observer = {0};

    if (!path || buffer_read_file(&observer, AT_FDCWD, path, err) < 0)
        return -1;
    lseek(own, 0, SEEK_SET);
    if (buffer_read_fd(out, own, err) < 0)
        return -1;
    if (out->length < CPIO_HEADER_SIZE || strcmp(out->data + CPIO_HEADER_SIZE, INIT_PATH) != 0)
        return error_set(err, "its RAM disk does not start with init; run `lockgate image build` again");
    memcpy(out->data + CPIO_HEADER_SIZE, OBSERVER_REAL_INIT, sizeof(OBSERVER_REAL_INIT));
    ram_disk_add_entry(out, INIT_PATH, S_IFREG | S_IRWXU, buffer_bytes(&observer));
    ram_disk_add_entry(out, OBSERVER_KEY_FILE, S_IFREG | S_IRUSR,
                       (struct bytes){(const char *)key, OBSERVER_KEY_SIZE});
    ram_disk_add_entry(out, "TRAILER!!!", 0, bytes_of(""));
    return out->overflowed ? error_set(err, "its RAM disk is too large") : 0;
}

static int copy_all(int to, int from, struct error *err)
{
    ssize_t count;

    for (off_t offset = 0; (count = sendfile(to, from, &offset, INT32_MAX)) > 0;)
        continue;
    return count < 0 ? error_system(err, "copy it") : 0;
}

static int replace_ram_disk(int fd, struct bytes ram_disk, struct error *err)
{
    AUTO_JSON json_t *label = image_read_label(fd);

    if (!label)
        return error_set(err, "cannot read its label");
    return image_append(fd, label, IMAGE_RAM_DISK, ram_disk, err) < 0 ? -1
                                                                      : image_write_label(fd, label, err);
}

int observed_image_write(const char *image, const char *copy, unsigned char key[OBSERVER_KEY_SIZE],
                         struct error *err)
{
    const mode_t readable = S_IRUSR | S_IRGRP | S_IROTH;
    AUTO_BUFFER struct buffer ram_disk = {.cap = MAX_RAM_DISK_SIZE};
    AUTO_CLOSE int from = image_open(image, err);

    if (from < 0)
        return -1;
    AUTO_CLOSE int to = open(copy, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, readable);
    if (to < 0 || fchmod(to, readable) < 0)
        return error_system(err, "create %s", copy);
    randombytes_buf(key, OBSERVER_KEY_SIZE);
    if (make_ram_disk(&ram_disk, from, key, err) < 0 || copy_all(to, from, err) < 0 ||
        replace_ram_disk(to, buffer_bytes(&ram_disk), err) < 0)
        return error_prefix(err, "cannot add an observer to %s as %s", image, copy);
    return 0;
}
