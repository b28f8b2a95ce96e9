#include "executor/backends/microvm/vmlinux.h"

#include <archive.h>
#include <dlfcn.h>
#include <elf.h>
#include <endian.h>
#include <string.h>
#include <sys/param.h>

#define GZIP_MAGIC "\x1f\x8b"

/* Places in the header, from the kernel's Documentation/arch/x86/boot.rst. */
enum {
    SETUP_SECTORS_AT = 0x1f1,
    PAYLOAD_OFFSET_AT = 0x248,
    PAYLOAD_LENGTH_AT = 0x24c,
    HEADER_SIZE = 0x250,
    SECTOR_SIZE = 512,
    CHUNK_SIZE = 64 * 1024,
};

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X)                                                                              \
    X(read_new) X(read_support_filter_bzip2) X(read_support_filter_gzip) X(read_support_filter_lz4)          \
    X(read_support_filter_lzma) X(read_support_filter_xz) X(read_support_filter_zstd)                        \
    X(read_support_format_raw) X(read_open_memory) X(read_next_header) X(read_data) X(read_free)             \
    X(error_string)
/* clang-format on */

struct libarchive {
#define MEMBER(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(MEMBER)
};

/* Loaded here alone: with what it links, it would slow the start of every process. */
static int load(struct libarchive *library, struct error *err)
{
    void *handle = dlopen("libarchive.so.13", RTLD_NOW | RTLD_LOCAL);
    bool has_all = handle;

#define FIND(name) \
    has_all = has_all && (library->name = (__typeof__(library->name))dlsym(handle, "archive_" #name));
    LIBARCHIVE_FUNCTIONS(FIND)
    return has_all ? 0 : error_set(err, "cannot load libarchive (the package libarchive13): %s", dlerror());
}

static size_t read_number(const char *at)
{
    uint32_t number;

    memcpy(&number, at, sizeof(number));
    return le32toh(number);
}

/* The compressed kernel. Its last four bytes are the size that it unpacks to. */
static int find_payload(struct bytes kernel, struct bytes *payload, struct error *err)
{
    if (kernel.length < HEADER_SIZE)
        return error_set(err, "its header is cut short");
    size_t sectors = 1 + (size_t)(unsigned char)kernel.data[SETUP_SECTORS_AT];
    size_t start = sectors * SECTOR_SIZE + read_number(kernel.data + PAYLOAD_OFFSET_AT);
    size_t length = read_number(kernel.data + PAYLOAD_LENGTH_AT);

    if (length <= sizeof(uint32_t) || start > kernel.length || length > kernel.length - start)
        return error_set(err, "its header names no payload within the file");
    *payload = (struct bytes){kernel.data + start, length};
    return 0;
}

static int read_stream(const struct libarchive *library, struct archive *stream, size_t size,
                       struct buffer *out, struct error *err)
{
    struct archive_entry *entry;
    char chunk[CHUNK_SIZE];
    la_ssize_t count = library->read_next_header(stream, &entry) == ARCHIVE_OK ? 1 : -1;

    while (count > 0 && size > 0) {
        count = library->read_data(stream, chunk, MIN(size, sizeof(chunk)));
        if (count > 0 && !buffer_append(out, chunk, (size_t)count))
            return error_set(err, "it unpacks to more than %zu MiB", out->cap / MIB);
        size -= (size_t)MAX(count, 0);
    }
    if (count > 0)
        return 0;
    const char *reason = library->error_string(stream);
    return error_set(err, "its payload is damaged, or not in gzip, bzip2, LZMA, xz, LZ4 or zstd (%s)",
                     reason ? reason : "it ends too soon");
}

int vmlinux_unpack(struct bytes kernel, struct buffer *out, struct error *err)
{
    struct libarchive library = {0};
    struct bytes payload = {0};

    if (find_payload(kernel, &payload, err) < 0 || load(&library, err) < 0)
        return -1;
    struct archive *stream = library.read_new();
    if (!stream)
        return error_set(err, "out of memory");
    library.read_support_filter_bzip2(stream);
    library.read_support_filter_gzip(stream);
    library.read_support_filter_lz4(stream);
    library.read_support_filter_lzma(stream);
    library.read_support_filter_xz(stream);
    library.read_support_filter_zstd(stream);
    library.read_support_format_raw(stream);

    size_t size = read_number(payload.data + payload.length - sizeof(uint32_t));
    /* Only in gzip is that number part of the stream. */
    if (memcmp(payload.data, GZIP_MAGIC, strlen(GZIP_MAGIC)) != 0)
        payload.length -= sizeof(uint32_t);
    int result = library.read_open_memory(stream, payload.data, payload.length) == ARCHIVE_OK
                     ? read_stream(&library, stream, size, out, err)
                     : error_set(err, "its payload is damaged");
    library.read_free(stream);
    if (result == 0 && (out->length < SELFMAG || memcmp(out->data, ELFMAG, SELFMAG) != 0))
        return error_set(err, "its payload is not an ELF file");
    return result;
}
