#include "service/survey/image_survey.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"
#include "common/text.h"
#include "executor/backends/workspace_root.h"
#include "executor/guest/jail/spec.h"

#define MANUAL_HINT "docs/workspace-roots.md shows how to make one"
#define VERSIONED_PYTHON "python3."

enum {
    /* Each is a mount in every sandbox, and a descriptor while the root is built. */
    MAX_IMAGE_MOUNTS = 512,
    MAX_IMAGE_ITEMS = 4096,
    MAX_LINK_HOPS = 40,
    OLDEST_PYTHON_MINOR = 9,
};

/* lockgate puts files of its own in these, so they are shown by their parts, and never through a link. */
static const char *const shared_folders[] = {"",     "/etc", "/etc/ssl", "/etc/ssl/certs",
                                             "/mnt", "/opt", "/var",     NULL};

// clang-format off
static const char *const hidden_patterns[] = {
    /* lockgate's own take their place. */
    "/dev", "/proc", "/sys", "/run", "/tmp", "/home", SANDBOX_WORKSPACE_DIR, SANDBOX_RUNNER_DIR, "/var/tmp",
    SANDBOX_DATA_DIR, "/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", "/etc/ssl/certs/*.*",
    /* Where building an image leaves secrets. */
    "/root", "/etc/shadow*", "/etc/gshadow*", "/etc/ssh", "/etc/ssl/private", "/etc/machine-id",
    "/.*", "/lost+found",
};
// clang-format on

struct image {
    const char *folder; /* on the host, with no link in it */
    struct root_items *items;
    size_t mount_count;
    struct arena *memory;
};

static bool is_hidden(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(hidden_patterns); i++)
        if (fnmatch(hidden_patterns[i], path, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* Devices, sockets and pipes are left out. */
static void add_entry(struct image *image, const char *path)
{
    const char *source = arena_printf(image->memory, "%s%s", image->folder, path);
    char target[PATH_MAX] = "";
    struct stat st;

    if (is_hidden(path) || names_find(shared_folders, bytes_of(path)) >= 0 ||
        text_valid_length(bytes_of(path)) != strlen(path) || lstat(source, &st) < 0)
        return;
    if (S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)) {
        *ARENA_APPEND(image->memory, image->items) = (struct root_item){ITEM_IMAGE, path, source};
        image->mount_count++;
    } else if (readlink(source, target, sizeof(target) - 1) > 0) {
        *ARENA_APPEND(image->memory, image->items) =
            (struct root_item){ITEM_LINK, path, text_copy_repaired(image->memory, target)};
    }
}

static int add_folder(struct image *image, const char *path, struct error *err)
{
    AUTO_FREE char *source = xasprintf("%s%s", image->folder, path);
    AUTO_FREE char *resolved = realpath(source, NULL);

    if (!resolved || strcmp(resolved, source) != 0)
        return 0;
    AUTO_DIR DIR *folder = opendir(source);
    if (!folder)
        return error_system(err, "open %s", source);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            add_entry(image, arena_printf(image->memory, "%s/%s", path, entry->d_name));
        if (image->mount_count > MAX_IMAGE_MOUNTS || image->items->count > MAX_IMAGE_ITEMS)
            return error_set(err,
                             "it has more than %d files and folders directly in /, /etc, /mnt, /opt and /var",
                             MAX_IMAGE_MOUNTS);
    }
    return 0;
}

static void drop_last_name(struct buffer *walked)
{
    while (walked->length > 0 && walked->data[--walked->length] != '/')
        continue;
    if (walked->data)
        walked->data[walked->length] = '\0';
}

/* The path inside the image that `path` leads to in a sandbox, for the caller to free; or NULL. */
static char *resolve(const struct image *image, const char *path)
{
    AUTO_BUFFER struct buffer walked = {0};
    AUTO_FREE char *names = xstrdup(path);
    int hops = 0;

    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        char target[PATH_MAX] = "";

        if (strcmp(name, "..") == 0)
            drop_last_name(&walked);
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        buffer_printf(&walked, "/%s", name);
        AUTO_FREE char *source = xasprintf("%s%s", image->folder, walked.data);
        bool is_link = readlink(source, target, sizeof(target) - 1) > 0;
        if ((is_link ? ++hops > MAX_LINK_HOPS : errno != EINVAL) || is_hidden(walked.data))
            return NULL;
        if (!is_link)
            continue;
        if (names_find(shared_folders, buffer_bytes(&walked)) >= 0)
            return NULL;
        drop_last_name(&walked);
        if (target[0] == '/')
            buffer_clear(&walked);
        rest = xasprintf("%s/%s", target, rest ? rest : "");
        free(names);
        names = rest;
    }
    return buffer_take(&walked);
}

static bool is_program(const struct image *image, const char *path)
{
    AUTO_FREE char *resolved = resolve(image, path);
    AUTO_FREE char *source = resolved ? xasprintf("%s%s", image->folder, resolved) : NULL;
    struct stat st;

    return source && lstat(source, &st) == 0 && S_ISREG(st.st_mode) && st.st_mode & S_IXUSR;
}

/* `name` is a command, or the path of a program or of a virtual environment. NULL if there is none. */
static const char *find_program(const struct image *image, const char *name)
{
    const char *const *places =
        name[0] == '/' ? WORDS("", "/bin/python3") : WORDS("/usr/local/bin/", "/usr/bin/", "/bin/");

    for (; *places; places++) {
        const char *path = name[0] == '/' ? arena_printf(image->memory, "%s%s", name, *places)
                                          : arena_printf(image->memory, "%s%s", *places, name);

        if (is_program(image, path))
            return path;
    }
    return NULL;
}

/* By its file's name, since it may not be run here. */
static bool is_too_old(const struct image *image, const char *python)
{
    AUTO_FREE char *resolved = resolve(image, python);
    const char *version = resolved ? strstr(strrchr(resolved, '/'), VERSIONED_PYTHON) : NULL;

    return version && strtol(version + strlen(VERSIONED_PYTHON), NULL, DECIMAL) < OLDEST_PYTHON_MINOR;
}

static int find_programs(const struct image *image, const char *python, struct survey *survey,
                         struct error *err)
{
    if (!find_program(image, "bash"))
        return error_set(err, "it has no bash in /usr/local/bin, /usr/bin or /bin (" MANUAL_HINT ")");
    survey->image_python = find_program(image, python);
    if (!survey->image_python)
        return error_set(
            err,
            "it has no %s, outside /root and /home (install Python 3.9 or later in the image, or "
            "give its path there as `python`)",
            python);
    if (is_too_old(image, survey->image_python))
        return error_set(err, "its %s is older than Python 3.9 (give a newer one's path there as `python`)",
                         survey->image_python);
    return 0;
}

static int examine(const struct profile *profile, struct survey *survey, struct arena *memory,
                   struct error *err)
{
    struct image image = {arena_take(memory, realpath(profile->root, NULL)), &survey->workspace,
                          .memory = memory};
    struct stat st;

    if (!image.folder || stat(image.folder, &st) < 0)
        return error_system(err, "cannot find it");
    if (!S_ISDIR(st.st_mode))
        return error_set(err, "it is not a folder (unpack the image; " MANUAL_HINT ")");
    if (strcmp(image.folder, "/") == 0)
        return error_set(err, "that is the host's own (leave `root` out, and jobs get the host's programs)");
    workspace_root_begin(image.items, memory);
    for (const char *const *folder = shared_folders; *folder; folder++)
        if (add_folder(&image, *folder, err) < 0)
            return -1;
    return find_programs(&image, profile->python, survey, err);
}

int image_survey(const struct profile *profile, struct survey *survey, struct arena *memory,
                 struct error *err)
{
    /* Firejail would itself be started with the image's libraries, before any confinement. */
    if (profile->backend == BACKEND_FIREJAIL || profile->backend == BACKEND_DOCKER ||
        backend_is_vm(profile->backend))
        return error_set(err, "this back end takes no `root` (use native, bubblewrap, runc or gvisor)");
    if (profile->packages)
        return error_set(err,
                         "`packages` are built for the host's interpreter, so they cannot go with a `root` "
                         "(put them in the image, or allow an index under `network`)");
    return examine(profile, survey, memory, err) < 0 ? error_prefix(err, "root %s", profile->root) : 0;
}
