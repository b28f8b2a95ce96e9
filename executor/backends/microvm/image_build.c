/*
 * The image's file system: the root that other back ends mount. Unless it is for a workspace, the libraries
 * that Python does not load are left out.
 */
#include "executor/backends/microvm/image_build.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/paths.h"
#include "executor/backends/machine_root.h"
#include "executor/backends/microvm/ram_disk.h"
#include "executor/backends/microvm/vmlinux.h"
#include "executor/backends/program.h"
#include "executor/backends/workspace_root.h"
#include "executor/launcher/runtimes/runtime.h"
#include "executor/shim/image_file.h"

enum {
    MAX_KERNEL_SIZE = 256 * 1024 * 1024,
    MAX_OUTPUT_SIZE = 16 * 1024 * 1024,
    KERNEL_MAGIC_OFFSET = 0x202,
    MAX_REASON_SIZE = 200, /* the label has 1 KiB */
};

static const char *const too_broad[] = {"/usr/lib",       "/usr/lib64",        "/lib", "/lib64",
                                        "/usr/local/lib", "/etc/alternatives", NULL};

static int narrow_trees(struct host_python *python, struct error *err)
{
    AUTO_FREE char *script = paths_data("guest/needs.py", err);
    AUTO_BUFFER struct buffer answer = {.cap = MAX_OUTPUT_SIZE};

    if (!script || program_ask(WORDS(python->path, "-I", script), -1, &answer, err) < 0)
        return -1;
    /* Its last line: a package's start-up hook may have printed others. */
    const char *line = strrchr(buffer_bytes(&answer).data, '\n');
    json_t *trees = json_parse(line ? bytes_of(line) : buffer_bytes(&answer), err);
    if (!trees)
        return error_prefix(err, "%s did not list its files", python->path);

    size_t kept = 0;
    JSON_FOR_EACH (tree, python->trees)
        if (names_find(too_broad, bytes_of(json_string_value(tree))) < 0)
            json_array_insert(trees, kept++, tree);
    json_decref(python->trees);
    python->trees = trees;
    return 0;
}

/* The guest mounts its own devices on these, so the image needs only empty files. */
static int uncover_devices(const struct subprocess_plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->root.count; i++) {
        AUTO_FREE char *path = xasprintf(STAGE_ROOT "%s", plan->root.entries[i].path);

        if (plan->root.entries[i].kind == ROOT_BIND_DEVICE && umount2(path, MNT_DETACH) < 0)
            return error_system(err, "unmount %s", path);
    }
    return 0;
}

static bool is_private(const struct stat *st)
{
    mode_t needed = S_ISDIR(st->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;

    return !S_ISLNK(st->st_mode) && (st->st_mode & needed) != needed;
}

/* No job could read these, mkfs.erofs may be unable to, and every user of the host can read the image. */
static int cover_private_files(struct error *err)
{
    FTS *walk = fts_open((char *[]){STAGE_ROOT, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int result = 0;

    if (!walk)
        return error_system(err, "list the image's files");
    for (FTSENT *entry; result == 0 && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || !is_private(entry->fts_statp))
            continue;
        const char *empty =
            S_ISDIR(entry->fts_statp->st_mode) ? STAGE_ROOT SANDBOX_EMPTY_DIR : STAGE_ROOT SANDBOX_EMPTY_FILE;

        fts_set(walk, entry, FTS_SKIP);
        if (mount(empty, entry->fts_path, NULL, MS_BIND, NULL) < 0)
            result = error_system(err, "leave out %s", entry->fts_path + strlen(STAGE_ROOT));
    }
    fts_close(walk);
    return result;
}

static int finish_stage(const struct subprocess_plan *plan, struct error *err)
{
    if (uncover_devices(plan, err) < 0)
        return -1;
    return plan->root.scratch.is_workspace ? cover_private_files(err) : 0;
}

/* mkfs.erofs runs on a stage, where the root is made of mounts, so nothing is copied twice. */
static int write_file_system(struct subprocess_plan *plan, int fd, struct error *err)
{
    AUTO_FREE char *program = program_find("mkfs.erofs", "erofs-utils", err);
    AUTO_BUFFER struct buffer log = {.cap = MAX_OUTPUT_SIZE};

    if (!program)
        return -1;
    plan->root.scratch.size_bytes = 0;
    plan->command =
        subprocess_words(WORDS(program, "--quiet", "--all-root", "-x-1", "/proc/self/fd/3", STAGE_ROOT));
    plan->confinement = SUBPROCESS_STAGED;
    plan->keeps_user = true;
    plan->finish_stage = finish_stage;
    plan->fds = (struct fd_list){{fcntl(fd, F_DUPFD_CLOEXEC, 0)}, 1};
    return program_run(plan, -1, &log, err);
}

static int read_kernel(const char *path, struct buffer *kernel, struct error *err)
{
    static const char magic[] = "HdrS";

    if (buffer_read_file(kernel, AT_FDCWD, path, err) < 0)
        return -1;
    if (kernel->length < KERNEL_MAGIC_OFFSET + strlen(magic) ||
        memcmp(kernel->data + KERNEL_MAGIC_OFFSET, magic, strlen(magic)) != 0)
        return error_set(err, "%s is not an x86 Linux kernel (a vmlinuz file)", path);
    return 0;
}

static int unpack_for_firecracker(const struct buffer *kernel, const struct ram_disk *ram_disk,
                                  struct buffer *vmlinux, struct error *err)
{
    if (ram_disk->lacks_vsock)
        return error_set(err, "its kernel has no virtio vsock driver");
    if (vmlinux_unpack(buffer_bytes(kernel), vmlinux, err) < 0)
        return error_prefix(err, "its kernel cannot be unpacked");
    return 0;
}

/* Appends the pieces to the file system in `fd`, and writes the label. */
static int seal(int fd, const struct buffer *kernel, const struct ram_disk *ram_disk,
                struct error *no_vmlinux, struct error *err)
{
    AUTO_JSON json_t *label = json_pack("{si}", "lockgate_image", IMAGE_FORMAT);
    AUTO_BUFFER struct buffer vmlinux = {.cap = MAX_KERNEL_SIZE};

    if (image_append(fd, label, IMAGE_KERNEL, buffer_bytes(kernel), err) < 0 ||
        image_append(fd, label, IMAGE_RAM_DISK, buffer_bytes(&ram_disk->content), err) < 0)
        return -1;
    if (unpack_for_firecracker(kernel, ram_disk, &vmlinux, no_vmlinux) < 0)
        json_object_set_new(
            label, IMAGE_NO_VMLINUX,
            json_text((struct bytes){no_vmlinux->message, strnlen(no_vmlinux->message, MAX_REASON_SIZE)}));
    else if (image_append(fd, label, IMAGE_VMLINUX, buffer_bytes(&vmlinux), err) < 0)
        return -1;
    if (image_write_label(fd, label, err) < 0)
        return -1;
    return fsync(fd) < 0 ? error_system(err, "finish the image") : 0;
}

static int survey_host(const struct image_sources *sources, struct survey *survey, struct arena *memory,
                       struct error *err)
{
    CLEANUP(host_python_release) struct host_python python = {0};
    bool is_workspace = sources->profile->workspace;

    if (program_find_python(sources->python, &python, err) < 0 ||
        (!is_workspace && narrow_trees(&python, err) < 0))
        return -1;
    host_python_describe(&python, survey, memory);
    if (is_workspace)
        workspace_root_of_host(&survey->workspace, memory);
    return 0;
}

static int fill(const struct image_sources *sources, int fd, struct error *no_vmlinux, struct error *err)
{
    CLEANUP(subprocess_plan_release) struct subprocess_plan plan = {0};
    AUTO_FREE char *kernel_path = ram_disk_find_kernel(sources, err);
    AUTO_BUFFER struct buffer kernel = {.cap = MAX_KERNEL_SIZE};
    CLEANUP(ram_disk_release) struct ram_disk ram_disk = {0};
    AUTO_ARENA struct arena memory = {0};
    struct survey survey = {.python = sources->python};
    struct profile profile = *sources->profile;

    if (sources->root)
        survey.workspace = sources->root->workspace;
    if (!kernel_path || read_kernel(kernel_path, &kernel, err) < 0 ||
        (!sources->root && survey_host(sources, &survey, &memory, err) < 0))
        return -1;
    profile.backend = BACKEND_MICROVM;
    machine_root_add(&survey.machine, &profile, &memory);
    if (root_plan_make(&plan.root, &profile, &survey, false, err) < 0 ||
        ram_disk_make(&ram_disk, kernel_path, sources->modules, survey.python, &plan.root.scratch, err) < 0 ||
        write_file_system(&plan, fd, err) < 0)
        return -1;
    return seal(fd, &kernel, &ram_disk, no_vmlinux, err);
}

/* A profile with an image keeps its interpreter's name as written, since it need not exist where jobs run. */
char *image_find_python(const struct profile *profile, const struct pipeline_options *options,
                        struct error *err)
{
    bool from_file = options->config && !options->python;
    AUTO_FREE char *folder = realpath(from_file ? options->config : ".", NULL);

    if (folder && from_file)
        *strrchr(folder, '/') = '\0';
    return config_find_python(profile->python, folder ? folder : "", err);
}

int image_build(const struct image_sources *sources, const char *path, struct error *no_vmlinux,
                struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.XXXXXX", path);
    struct stat st;

    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return error_set(err, "%s is not a regular file", path);
    AUTO_CLOSE int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_system(err, "cannot write %s", path);
    int result = fill(sources, fd, no_vmlinux, err);
    if (result == 0 && (fchmod(fd, S_IRUSR | S_IRGRP | S_IROTH) < 0 || rename(draft, path) < 0))
        result = error_system(err, "cannot write %s", path);
    if (result < 0)
        unlink(draft);
    return result;
}
