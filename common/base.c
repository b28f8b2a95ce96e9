#include "common/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_SIZE (2 * MIB)

struct bytes bytes_of(const char *string)
{
    return (struct bytes){string, strlen(string)};
}

bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_take(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

void pointer_release(void *address)
{
    free(*(void **)address);
}

static void *allocated(void *memory)
{
    if (!memory) {
        fputs("lockgate: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xmalloc(size_t size)
{
    char *memory = allocated(malloc(size ? size : 1));

    /* To fill and to free 60 MiB in small pages stalls a role for several milliseconds each. */
    if (size >= 2 * HUGE_PAGE_SIZE) {
        size_t skipped = -(uintptr_t)memory % HUGE_PAGE_SIZE;

        madvise(memory + skipped, (size - skipped) / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, MADV_HUGEPAGE);
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return allocated(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *string)
{
    return allocated(strdup(string));
}

char *xmemdup(struct bytes bytes)
{
    char *copy = xmalloc(bytes.length + 1);

    if (bytes.length > 0)
        memcpy(copy, bytes.data, bytes.length);
    copy[bytes.length] = '\0';
    return copy;
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    char *string = NULL;

    va_start(arguments, format);
    int length = vasprintf(&string, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : string);
}
