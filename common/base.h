/* Small definitions that every file uses: sizes, byte spans, scope-bound cleanup and allocation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define DECIMAL 10 /* bases, for strtol */
#define HEXADECIMAL 16

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(pointer_release)
#define AUTO_CLOSE CLEANUP(fd_close)

/* Borrowed bytes. They may hold NULs and need not end in one. */
struct bytes {
    const char *data;
    size_t length;
};

struct bytes bytes_of(const char *string);
bool bytes_equal(struct bytes a, struct bytes b);

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void fd_close(int *fd);
/* Moves a descriptor out of an AUTO_CLOSE variable. */
int fd_take(int *fd);
/* Frees the pointer at `address`. */
void pointer_release(void *address);

/*
 * These abort when memory runs out. Untrusted sizes are capped before they get here, and a role that dies
 * is restarted without losing a record, so no caller carries an untestable path for it.
 */
__attribute__((returns_nonnull)) void *xmalloc(size_t size);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *string);
/* A copy of the bytes with a NUL after them. */
__attribute__((returns_nonnull)) char *xmemdup(struct bytes bytes);
__attribute__((returns_nonnull)) char *xasprintf(const char *format, ...) PRINTF_LIKE(1);
