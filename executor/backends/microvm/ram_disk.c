#include "executor/backends/microvm/ram_disk.h"

#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/paths.h"
#include "executor/backends/environment.h"
#include "executor/launcher/runtimes/runtime.h"

#define KERNEL_PREFIX "vmlinuz-"

enum {
    CPIO_ALIGNMENT = 4,
    MAX_KERNEL_FILE_SIZE = 256 * 1024 * 1024,
};

enum need {
    NEEDED,
    OPTIONAL, /* some kernels do without */
    FOR_VSOCK,
};

/* A kernel may have each as a module or built in. */
static const struct {
    const char *name;
    enum need need;
} drivers[] = {
    {"virtio_ring", OPTIONAL},
    {"virtio", OPTIONAL},
    {"virtio_mmio", NEEDED},
    {"virtio_blk", NEEDED},
    {"virtio_console", NEEDED},
    {"crc32c_generic", OPTIONAL},
    {"libcrc32c", OPTIONAL},
    {"xxhash", OPTIONAL},
    {"netfs", OPTIONAL},
    {"erofs", NEEDED},
    {"vsock", FOR_VSOCK},
    {"vmw_vsock_virtio_transport_common", FOR_VSOCK},
    {"vmw_vsock_virtio_transport", FOR_VSOCK},
};

/* A cloud kernel leaves out the drivers for real hardware, and boots sooner. */
char *ram_disk_find_kernel(const struct image_sources *sources, struct error *err)
{
    static const char *const patterns[] = {"/boot/" KERNEL_PREFIX "*cloud*", "/boot/" KERNEL_PREFIX "*"};

    if (sources->kernel)
        return xstrdup(sources->kernel);
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        CLEANUP(globfree) glob_t found = {0};
        const char *newest = NULL;

        glob(patterns[i], 0, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            if (!newest || strverscmp(found.gl_pathv[j], newest) > 0)
                newest = found.gl_pathv[j];
        if (newest)
            return xstrdup(newest);
    }
    error_format(err, 0,
                 "there is no kernel in /boot (on Debian: apt install linux-image-cloud-amd64, or unpack "
                 "that package with `dpkg -x` and name its vmlinuz with --kernel)");
    return NULL;
}

/* ROOT/boot/vmlinuz-VERSION has its modules in ROOT/lib/modules/VERSION, or beneath ROOT/usr. */
static char *find_modules(const char *kernel)
{
    AUTO_FREE char *real = realpath(kernel, NULL);
    const char *name = real ? strrchr(real, '/') + 1 : "";

    if (strncmp(name, KERNEL_PREFIX, strlen(KERNEL_PREFIX)) != 0)
        return NULL;
    for (const char *const *folder = WORDS("lib", "usr/lib"); *folder; folder++) {
        AUTO_FREE char *path = xasprintf("%.*s../%s/modules/%s", (int)(name - real), real, *folder,
                                         name + strlen(KERNEL_PREFIX));

        if (access(path, F_OK) == 0)
            return xstrdup(path);
    }
    return NULL;
}

static void pad(struct buffer *out)
{
    while (out->length % CPIO_ALIGNMENT != 0)
        buffer_append(out, "", 1);
}

/* As "newc": inode, mode, owner, group, links, time, size, four device numbers, name size, checksum. */
void ram_disk_add_entry(struct buffer *out, const char *path, mode_t mode, struct bytes content)
{
    buffer_printf(out, "070701%08zx%08x%08x%08x%08x%08x%08zx%032x%08zx%08x", out->length, mode, 0, 0, 1, 0,
                  content.length, 0, strlen(path) + 1, 0);
    buffer_append(out, path, strlen(path) + 1);
    pad(out);
    buffer_append(out, content.data, content.length);
    pad(out);
}

static int add_file(struct buffer *out, const char *path, const char *source, struct error *err)
{
    AUTO_BUFFER struct buffer content = {.cap = MAX_KERNEL_FILE_SIZE};

    if (buffer_read_file(&content, AT_FDCWD, source, err) < 0)
        return -1;
    ram_disk_add_entry(out, path, S_IFREG | S_IRWXU, buffer_bytes(&content));
    return 0;
}

/* Consumes `strings`. */
static void add_list(struct buffer *out, const char *path, json_t *strings)
{
    AUTO_BUFFER struct buffer content = {0};

    JSON_FOR_EACH (string, strings)
        buffer_append(&content, json_string_value(string), json_string_length(string) + 1);
    ram_disk_add_entry(out, path, S_IFREG | S_IRUSR, buffer_bytes(&content));
    json_decref(strings);
}

/* Module names to paths. */
static json_t *index_modules(const char *folder)
{
    json_t *index = json_object();
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        const char *suffix = strstr(entry->fts_name, ".ko");

        if (entry->fts_info == FTS_F && suffix)
            json_object_setn_new_nocheck(index, entry->fts_name, (size_t)(suffix - entry->fts_name),
                                         json_string_nocheck(entry->fts_path));
    }
    if (walk)
        fts_close(walk);
    return index;
}

static int add_drivers(struct ram_disk *disk, const char *folder, struct error *err)
{
    struct buffer *out = &disk->content;
    AUTO_JSON json_t *index = index_modules(folder);
    AUTO_JSON json_t *paths = json_array();
    AUTO_FREE char *listing = xasprintf("%s/modules.builtin", folder);
    AUTO_BUFFER struct buffer built_in = {.cap = MAX_KERNEL_FILE_SIZE};

    if (buffer_read_file(&built_in, AT_FDCWD, listing, err) < 0)
        return error_prefix(err, "%s is not a kernel's module folder", folder);
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        const char *source = json_get_string(index, drivers[i].name);
        AUTO_FREE char *line_end = xasprintf("/%s.ko\n", drivers[i].name);

        if (!*source && (drivers[i].need == OPTIONAL || strstr(buffer_bytes(&built_in).data, line_end)))
            continue;
        if (drivers[i].need == FOR_VSOCK && (!*source || disk->lacks_vsock)) {
            disk->lacks_vsock = true; /* each needs those before it */
            continue;
        }
        if (!*source)
            return error_set(err, "the kernel has no %s driver in %s", drivers[i].name, folder);
        if (add_file(out, strrchr(source, '/'), source, err) < 0)
            return -1;
        json_array_append_new(paths, json_string_nocheck(strrchr(source, '/')));
    }
    add_list(out, GUEST_MODULE_LIST, json_incref(paths));
    return 0;
}

int ram_disk_make(struct ram_disk *disk, const char *kernel, const char *modules, const char *python,
                  const struct scratch_spec *scratch, struct error *err)
{
    struct buffer *out = &disk->content;
    AUTO_FREE char *folder = modules ? xstrdup(modules) : find_modules(kernel);
    AUTO_FREE char *init = paths_data("guest/init", err);
    AUTO_FREE char *boot_code = paths_read_data("runner/boot.py", err);

    if (!folder)
        return error_set(err, "cannot find the modules of %s; name their folder with --modules", kernel);
    if (!init || !boot_code || add_file(out, "/init", init, err) < 0 || add_drivers(disk, folder, err) < 0)
        return -1;
    for (const char *const *path = WORDS("/dev", "/root", "/cgroup"); *path; path++)
        ram_disk_add_entry(out, *path, S_IFDIR | S_IRWXU, bytes_of(""));
    add_list(out, GUEST_COMMAND_LIST, subprocess_words(WORDS(python, "-c", boot_code)));
    add_list(out, GUEST_ENVIRONMENT_LIST, environment_new(python, NULL, scratch->is_workspace));
    ram_disk_add_entry(out, GUEST_CARRIED_LIST, S_IFREG | S_IRUSR,
                       (struct bytes){scratch->carried, sizeof(scratch->carried)});
    ram_disk_add_entry(out, "TRAILER!!!", 0, bytes_of(""));
    return 0;
}

void ram_disk_release(struct ram_disk *disk)
{
    buffer_release(&disk->content);
}
