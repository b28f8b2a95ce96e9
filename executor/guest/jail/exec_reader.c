#include "executor/guest/jail/exec_reader.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include "executor/guest/jail/bare_start.h"

/* The path of a program whose name cannot be read. */
#define UNKNOWN_PATH "?"

enum {
    /* No page is smaller, so an aligned read of this size succeeds or fails as a whole. */
    BLOCK_SIZE = 4096,
    NUMBER_DIGITS = 10,
    PROCESS_PATH_SIZE = 32,
    /* Of a path's last names. One that is missing higher up is listed all the same. */
    MAX_MISSING_NAMES = 8,
};

/* The block of a process's memory that was read last. */
struct window {
    uint32_t pid;
    bool is_filled;
    uint64_t address;
    char bytes[BLOCK_SIZE];
};

/* Always followed by a NUL, if there is room. */
struct text {
    char *data;
    size_t size;
    size_t length;
};

static bool append_byte(struct text *text, char byte)
{
    if (text->length == text->size)
        return false;
    text->data[text->length++] = byte;
    if (text->length < text->size)
        text->data[text->length] = '\0';
    return true;
}

static void append_string(struct text *text, const char *string)
{
    while (*string && append_byte(text, *string))
        string++;
}

static void append_number(struct text *text, uint32_t number)
{
    char digits[NUMBER_DIGITS];
    size_t count = 0;

    do
        digits[count++] = (char)('0' + number % DECIMAL);
    while ((number /= DECIMAL) > 0);
    while (count > 0)
        append_byte(text, digits[--count]);
}

static long read_memory(uint32_t pid, uint64_t address, void *out, size_t size)
{
    const struct iovec local = {out, size};
    const struct iovec remote = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr): not ours */

    return bare_call(SYS_process_vm_readv, pid, (long)&local, 1, (long)&remote, 1);
}

static bool read_byte(struct window *window, uint64_t address, char *out)
{
    uint64_t start = address - address % BLOCK_SIZE;

    if (!window->is_filled || window->address != start)
        window->is_filled = read_memory(window->pid, start, window->bytes, BLOCK_SIZE) == BLOCK_SIZE;
    window->address = start;
    *out = window->bytes[address - start];
    return window->is_filled;
}

/* Without its NUL. False if that was not reached. */
static bool read_string(struct window *window, uint64_t address, struct text *out)
{
    for (char byte; read_byte(window, address, &byte); address++) {
        if (byte == '\0')
            return out->length < out->size;
        if (!append_byte(out, byte))
            break;
    }
    return false;
}

static bool read_pointer(struct window *window, uint64_t address, uint64_t *out)
{
    for (size_t i = 0; i < sizeof(*out); i++)
        if (!read_byte(window, address + i, (char *)out + i))
            return false;
    return true;
}

/* Puts a NUL before each. False if they do not all fit, or cannot be read. */
static bool read_arguments(struct window *strings, uint64_t address, struct text *out)
{
    static struct window pointers;
    uint64_t argument = 0;

    pointers.pid = strings->pid;
    pointers.is_filled = false;
    for (; address != 0; address += sizeof(argument)) {
        if (!read_pointer(&pointers, address, &argument))
            return false;
        if (argument == 0)
            break;
        if (!append_byte(out, '\0') || !read_string(strings, argument, out))
            return false;
    }
    return true;
}

static void name_process_file(struct text *out, uint32_t pid, const char *name)
{
    append_number(out, pid);
    append_string(out, name);
}

/* The path of the folder where a relative path starts; or of the program itself, for fexecve. */
static bool read_base(int processes_fd, uint32_t pid, int base_fd, struct text *out)
{
    char storage[PROCESS_PATH_SIZE];
    struct text link = {storage, sizeof(storage), 0};

    name_process_file(&link, pid, base_fd == AT_FDCWD ? "/cwd" : "/fd/");
    if (base_fd != AT_FDCWD)
        append_number(&link, (uint32_t)base_fd);
    long length = bare_call(SYS_readlinkat, processes_fd, (long)link.data, (long)out->data, PATH_MAX);
    out->length = length < 0 ? 0 : (size_t)length;
    out->data[out->length] = '\0';
    return length > 0;
}

/* Links are followed as in the process's own root, and never out of it. */
static long open_in_root(long root_fd, const char *path, uint64_t flags)
{
    const struct open_how how = {.flags = O_PATH | flags, .resolve = RESOLVE_IN_ROOT};

    return bare_call(SYS_openat2, root_fd, (long)path, (long)&how, sizeof(how));
}

/* What is in /proc depends on who looks, so a name that is missing there proves nothing. */
static bool is_ordinary_folder(long root_fd, const char *path)
{
    static struct statfs file_system;
    long fd = open_in_root(root_fd, path, O_DIRECTORY);

    if (fd < 0)
        return false;
    bool is_ordinary =
        bare_call(SYS_fstatfs, fd, (long)&file_system) == 0 && file_system.f_type != PROC_SUPER_MAGIC;
    bare_call(SYS_close, fd);
    return is_ordinary;
}

/* Drops names from the end of `path`, but none of its first `kept` bytes, until it finds one that exists. */
static bool is_missing_in_root(long root_fd, struct text *path, size_t kept)
{
    for (size_t dropped = 0; dropped <= MAX_MISSING_NAMES; dropped++) {
        const char *rest = path->length > 0 ? path->data : "/";
        long fd = open_in_root(root_fd, rest, O_NOFOLLOW);

        if (fd >= 0) {
            bare_call(SYS_close, fd);
            return dropped > 0 && is_ordinary_folder(root_fd, rest);
        }
        if (fd != -ENOENT || path->length <= kept)
            break;
        while (path->length > kept && path->data[--path->length] != '/')
            continue;
        path->data[path->length] = '\0';
    }
    return false;
}

/* False in any doubt. It spoils `path`. */
static bool is_missing(int processes_fd, uint32_t pid, struct text *path, size_t kept)
{
    char storage[PROCESS_PATH_SIZE];
    struct text link = {storage, sizeof(storage), 0};

    name_process_file(&link, pid, "/root");
    long root_fd = bare_call(SYS_openat, processes_fd, (long)link.data, O_PATH | O_DIRECTORY);
    if (root_fd < 0)
        return false;
    bool missing = is_missing_in_root(root_fd, path, kept);
    bare_call(SYS_close, root_fd);
    return missing;
}

/* `path` is as the process gave it; one that starts at a descriptor is made whole. False if it is missing. */
static bool find_program(int processes_fd, uint32_t pid, int base_fd, struct text *path)
{
    static char storage[PATH_MAX + 1 + MAX_PROGRAM_BYTES];
    struct text whole = {storage, sizeof(storage), 0};
    bool is_relative = path->data[0] != '/';

    if (is_relative && !read_base(processes_fd, pid, base_fd, &whole))
        return true;
    size_t base_length = whole.length;
    if (is_relative && path->length > 0)
        append_byte(&whole, '/');
    append_string(&whole, path->data);
    if (is_relative && base_fd != AT_FDCWD) {
        path->length = 0;
        append_string(path, whole.data);
    }
    return !is_missing(processes_fd, pid, &whole, base_length);
}

size_t exec_reader_describe(int processes_fd, struct call_report *report)
{
    static struct window strings;
    const struct seccomp_data *call = &report->call.data;
    bool is_at = call->nr == SYS_execveat; /* which has a descriptor before the same arguments */
    struct text out = {report->program, sizeof(report->program), 0};

    if (call->nr != SYS_execve && !is_at)
        return 0;
    strings.pid = report->call.pid;
    strings.is_filled = false;
    out.data[0] = '\0';
    if (!read_string(&strings, call->args[is_at], &out)) {
        append_string(&out, UNKNOWN_PATH);
        return out.length;
    }
    if (!find_program(processes_fd, strings.pid, is_at ? (int)call->args[0] : AT_FDCWD, &out))
        return 0;
    if (read_arguments(&strings, call->args[is_at + 1], &out) && append_byte(&out, '\0'))
        return out.length;
    /* A list that was cut is known by having no NUL at its end. */
    while (out.length > 0 && out.data[out.length - 1] == '\0')
        out.length--;
    return out.length;
}

/* posix_spawn lends the child its parent's memory until the execve, and nothing else shares the supervisor's.
 */
bool exec_reader_is_from_job(uint32_t pid)
{
    return bare_call(SYS_kcmp, pid, JOB_PID, KCMP_VM) > 0;
}

bool exec_reader_is_permitted(void)
{
    char byte;

    /* The kernel checks the right before the address. */
    return read_memory(JOB_PID, 0, &byte, 1) == -EFAULT;
}

int exec_reader_open_processes(void)
{
    long context = bare_call(SYS_fsopen, (long)"proc", FSOPEN_CLOEXEC);

    if (context < 0)
        return -1;
    bool is_made = bare_call(SYS_fsconfig, context, FSCONFIG_SET_STRING, (long)"subset", (long)"pid") == 0 &&
                   bare_call(SYS_fsconfig, context, FSCONFIG_CMD_CREATE) == 0;
    long fd = is_made ? bare_call(SYS_fsmount, context, FSMOUNT_CLOEXEC,
                                  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)
                      : -1;
    bare_call(SYS_close, context);
    return (int)fd;
}
