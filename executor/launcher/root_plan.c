#include "executor/launcher/root_plan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"
#include "common/paths.h"
#include "common/table.h"
#include "executor/launcher/certificates.h"

enum {
    MAX_LINK_HOPS = 40
};

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

static bool is_taken(const struct root_plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct root_entry *entry = &plan->entries[i];

        if (entry->kind == ROOT_FOLDER ? strcmp(path, entry->path) == 0 : is_within(path, entry->path))
            return true;
    }
    return false;
}

struct buffer *root_plan_add(struct root_plan *plan, enum root_entry_kind kind, const char *path,
                             const char *content)
{
    if (is_taken(plan, path))
        return NULL;
    plan->entries = xreallocarray(plan->entries, plan->count + 1, sizeof(*plan->entries));
    struct root_entry *entry = &plan->entries[plan->count++];
    *entry = (struct root_entry){.kind = kind, .path = xstrdup(path)};
    buffer_append_string(&entry->content, content);
    return &entry->content;
}

static void drop_last_name(struct buffer *walked)
{
    while (walked->length > 0 && walked->data[--walked->length] != '/')
        continue;
    if (walked->data)
        walked->data[walked->length] = '\0';
}

/* What the host has beneath a link to the working folder, such as an interpreter, goes where that leads. */
static void add_from_host(struct root_plan *plan, enum root_entry_kind kind, const char *path,
                          const char *target)
{
    const char *working_folder = plan->scratch.is_workspace ? SANDBOX_USER_DIR : SANDBOX_WORKSPACE_DIR;

    for (const char *const *name = WORDS(SANDBOX_DATA_DIR, SANDBOX_USER_DIR, SANDBOX_WORKSPACE_DIR); *name;
         name++) {
        if (!is_within(path, *name) || strcmp(*name, working_folder) == 0)
            continue;
        AUTO_FREE char *moved = xasprintf("%s%s", working_folder, path + strlen(*name));
        root_plan_add(plan, kind == ROOT_LINK ? kind : ROOT_BIND_IMAGE, moved,
                      kind == ROOT_LINK ? target : path);
        return;
    }
    root_plan_add(plan, kind, path, target);
}

/* Walks the path as the kernel would, copying each link on the way, so that it resolves the same inside. */
static void expose(struct root_plan *plan, const char *path, enum root_entry_kind kind, int hops)
{
    AUTO_BUFFER struct buffer walked = {0};
    AUTO_FREE char *copy = xstrdup(path);
    char target[PATH_MAX];

    if (hops > MAX_LINK_HOPS || access(path, F_OK) < 0)
        return;
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0)
            drop_last_name(&walked);
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        buffer_printf(&walked, "/%s", name);
        ssize_t length = readlink(walked.data, target, sizeof(target) - 1);
        if (length < 0)
            continue;
        target[length] = '\0';
        add_from_host(plan, ROOT_LINK, walked.data, target);
        drop_last_name(&walked);
        AUTO_FREE char *followed = xasprintf("%s/%s%s%s", target[0] == '/' ? "" : buffer_bytes(&walked).data,
                                             target, rest ? "/" : "", rest ? rest : "");
        expose(plan, followed, kind, hops + 1);
        return;
    }
    if (walked.length > 0)
        add_from_host(plan, kind, walked.data, "");
}

static void expose_whole_host(struct root_plan *plan)
{
    static const char *const kept_apart[] = {".",   "..",  "dev", "home", "mnt",       "opt", "proc",
                                             "run", "sys", "tmp", "var",  "workspace", NULL};
    AUTO_DIR DIR *root = opendir("/");

    for (const struct dirent *entry; root && (entry = readdir(root));) {
        AUTO_FREE char *path = xasprintf("/%s", entry->d_name);

        if (names_find(kept_apart, bytes_of(entry->d_name)) < 0)
            expose(plan, path, ROOT_BIND_WRITABLE, 0);
    }
    plan->writable = true;
}

/* Copied, not bound: the job's uid could not read a checkout made under a strict umask. */
static int copy_folder(struct root_plan *plan, const char *source, const char *target, struct error *err)
{
    AUTO_DIR DIR *folder = opendir(source);
    int result = 0;

    if (!folder)
        return error_system(err, "open %s", source);
    for (const struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        AUTO_FREE char *from = xasprintf("%s/%s", source, entry->d_name);
        AUTO_FREE char *to = xasprintf("%s/%s", target, entry->d_name);
        struct stat st;

        if (entry->d_name[0] == '.' || stat(from, &st) < 0)
            continue;
        if (S_ISDIR(st.st_mode)) {
            result = copy_folder(plan, from, to, err);
            continue;
        }
        struct buffer *content = root_plan_add(plan, ROOT_FILE, to, "");
        result = content ? buffer_read_file(content, AT_FDCWD, from, err) : error_set(err, "%s is taken", to);
    }
    return result;
}

static int list_carried_paths(struct root_plan *plan, struct error *err)
{
    static const char *const covered[] = {"/tmp/", SANDBOX_WORKSPACE_DIR "/", SANDBOX_USER_DIR "/"};
    CLEANUP(table_clear) struct table seen = {0};
    size_t used = 0;

    for (size_t i = 0; i < plan->count * COUNT_OF(covered); i++) {
        const char *path = plan->entries[i / COUNT_OF(covered)].path;
        const char *folder = covered[i % COUNT_OF(covered)];

        if (strncmp(path, folder, strlen(folder)) != 0)
            continue;
        size_t length = (size_t)(strchrnul(path + strlen(folder), '/') - path);
        if (table_get(&seen, (struct bytes){path, length}))
            continue;
        table_put(&seen, (struct bytes){path, length}, plan);
        if (used + length + 2 > sizeof(plan->scratch.carried))
            return error_set(err, "the interpreter has too many paths under %s", folder);
        memcpy(plan->scratch.carried + used, path, length);
        used += length + 1;
    }
    return 0;
}

void root_plan_expose(struct root_plan *plan, const char *path)
{
    expose(plan, path, ROOT_BIND, 0);
}

int root_plan_add_runner(struct root_plan *plan, struct error *err)
{
    AUTO_FREE char *runner = paths_data("runner", err);

    if (!runner || copy_folder(plan, runner, SANDBOX_RUNNER_DIR, err) < 0)
        return error_prefix(err, "read the runner");
    return 0;
}

static void add_items(struct root_plan *plan, struct root_items items)
{
    static const enum root_entry_kind kinds[] = {[ITEM_FOLDER] = ROOT_FOLDER,
                                                 [ITEM_LINK] = ROOT_LINK,
                                                 [ITEM_FILE] = ROOT_FILE,
                                                 [ITEM_IMAGE] = ROOT_BIND_IMAGE,
                                                 [ITEM_DEVICE] = ROOT_BIND_DEVICE};

    FOR_EACH (item, items) {
        if (item->kind == ITEM_HOST)
            root_plan_expose(plan, item->path);
        else
            root_plan_add(plan, kinds[item->kind], item->path, item->content);
    }
}

int root_plan_make(struct root_plan *plan, const struct profile *profile, const struct survey *survey,
                   bool whole_host, struct error *err)
{
    struct job_limits limits = job_limits_of(&profile->limits);

    *plan = (struct root_plan){
        .scratch = {limits.disk_bytes, limits.memory_bytes, .is_workspace = profile->workspace}};
    if (whole_host)
        expose_whole_host(plan);
    if (profile->workspace)
        add_items(plan, survey->workspace);
    add_items(plan, survey->machine);
    if (root_plan_add_runner(plan, err) < 0)
        return -1;
    for (size_t i = 0; !profile->root && i < survey->trees.count; i++)
        root_plan_expose(plan, survey->trees.items[i]);
    return list_carried_paths(plan, err);
}

int root_plan_extend(struct root_plan *plan, const struct network_settings *network, const char *packages,
                     struct error *err)
{
    if (packages && !root_plan_add(plan, ROOT_BIND, SANDBOX_PACKAGES_DIR, packages))
        return error_set(err, SANDBOX_PACKAGES_DIR " is taken");

    plan->has_network = network != NULL;
    /* The next entry would move this one. */
    struct buffer *bundle =
        root_plan_add(plan, ROOT_FILE, SANDBOX_CERTIFICATES, network ? "" : NO_CERTIFICATES);
    return bundle && network ? certificates_load(network->ca_file, bundle, err) : 0;
}

void root_plan_nest(struct root_plan *plan, struct root_plan *outer)
{
    plan->entries = xreallocarray(plan->entries, plan->count + outer->count, sizeof(*plan->entries));
    for (size_t i = 0; i < plan->count; i++)
        plan->entries[i].is_nested = true;
    for (size_t i = 0; i < outer->count; i++)
        plan->entries[plan->count++] = outer->entries[i];
    outer->count = 0;
}

void root_plan_release(struct root_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->entries[i].path);
        buffer_release(&plan->entries[i].content);
    }
    free(plan->entries);
    *plan = (struct root_plan){0};
}
