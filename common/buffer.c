#include "common/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_ALLOCATION = 64,
    READ_SIZE = 64 * 1024
};

static void make_room(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->length + extra + 1;

    if (needed <= buffer->allocated)
        return;
    size_t size = buffer->allocated ? buffer->allocated * 2 : FIRST_ALLOCATION;
    buffer->allocated = size > needed ? size : needed;
    buffer->data = xreallocarray(buffer->data, buffer->allocated, 1);
}

bool buffer_append(struct buffer *buffer, const void *data, size_t length)
{
    bool fits = buffer->cap == 0 || length <= buffer->cap - buffer->length;

    if (!fits) {
        buffer->overflowed = true;
        length = buffer->cap - buffer->length;
    }
    if (length == 0)
        return fits;
    make_room(buffer, length);
    memcpy(buffer->data + buffer->length, data, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
    return fits;
}

bool buffer_append_string(struct buffer *buffer, const char *string)
{
    return buffer_append(buffer, string, strlen(string));
}

bool buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    char *text = NULL;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->overflowed = true;
        return false;
    }
    bool fits = buffer_append(buffer, text, (size_t)length);
    free(text);
    return fits;
}

int buffer_read_fd(struct buffer *buffer, int fd, struct error *err)
{
    char chunk[READ_SIZE];

    for (;;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));

        if (count < 0)
            return error_system(err, "read");
        if (count == 0)
            return 0;
        if (!buffer_append(buffer, chunk, (size_t)count)) {
            error_format(err, EFBIG, "larger than the limit of %zu bytes", buffer->cap);
            return -1;
        }
    }
}

int buffer_read_file(struct buffer *buffer, int dir_fd, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return error_system(err, "%s", path);
    if (buffer_read_fd(buffer, fd, err) < 0)
        return error_prefix(err, "%s", path);
    return 0;
}

char *buffer_try_file(struct buffer *buffer, int dir_fd, const char *path)
{
    return buffer_read_file(buffer, dir_fd, path, IGNORE_ERROR) == 0 ? buffer->data : NULL;
}

struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data ? buffer->data : "", buffer->length};
}

char *buffer_take(struct buffer *buffer)
{
    char *data = buffer->data ? buffer->data : xstrdup("");

    *buffer = (struct buffer){.cap = buffer->cap};
    return data;
}

void buffer_clear(struct buffer *buffer)
{
    buffer->length = 0;
    buffer->overflowed = false;
    if (buffer->data)
        buffer->data[0] = '\0';
}

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){.cap = buffer->cap};
}
