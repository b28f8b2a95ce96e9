/* The one growable byte container. It never grows past its cap. */
#pragma once

#include "common/error.h"

#define AUTO_BUFFER CLEANUP(buffer_release)

/* Start one as {.cap = N}; {0} has no cap and is for trusted sizes only. */
struct buffer {
    char *data; /* NULL while empty, else followed by a NUL */
    size_t length;
    size_t allocated;
    size_t cap;
    bool overflowed; /* something did not fit; stays set, so a run of appends needs one check */
};

/* Each keeps as much as fits, and returns false if that was not all. */
bool buffer_append(struct buffer *buffer, const void *data, size_t length);
bool buffer_append_string(struct buffer *buffer, const char *string);
bool buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Appends until end of file. Fails with err->number EFBIG at the cap. */
int buffer_read_fd(struct buffer *buffer, int fd, struct error *err);
int buffer_read_file(struct buffer *buffer, int dir_fd, const char *path, struct error *err);
/* For a file that may well be missing. Returns the buffer's data; NULL if that is empty or reading failed. */
char *buffer_try_file(struct buffer *buffer, int dir_fd, const char *path);

/* The content, never NULL and followed by a NUL. Valid until the buffer changes. */
struct bytes buffer_bytes(const struct buffer *buffer);
/* Hands the content to the caller, who frees it, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
/* Empties the buffer and keeps its memory. */
void buffer_clear(struct buffer *buffer);
void buffer_release(struct buffer *buffer);
