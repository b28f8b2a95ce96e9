#include "service/survey/backend_survey.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/process.h"
#include "executor/backends/program.h"
#include "executor/backends/workspace_root.h"
#include "executor/launcher/certificates.h"
#include "executor/launcher/runtimes/runtime.h"
#include "service/survey/image_survey.h"
#include "service/survey/vm_survey.h"

enum {
    MAX_ANSWER_SIZE = 16 * 1024,
    ANSWER_TIMEOUT_US = 10 * US_PER_SECOND,
};

static int check_container_image(const struct profile *profile, const char *program, struct error *err)
{
    const char *image = profile->image ? profile->image : "";
    AUTO_BUFFER struct buffer answer = {.cap = MAX_ANSWER_SIZE};
    const char *const *question =
        WORDS(program, "image", "inspect", "--format", "volumes={{len .Config.Volumes}};", "--", image);

    if (!*image)
        return error_set(err, "name an image that has Python 3.9 or later, with --image or `image:`");
    if (program_ask(question, ANSWER_TIMEOUT_US, &answer, err) < 0)
        return error_prefix(err, "cannot use the image %s (the engine must be running, and have it already)",
                            image);
    if (!strstr(buffer_bytes(&answer).data, "volumes=0;"))
        return error_set(err, "the image %s declares a VOLUME, which would give jobs the host's disk", image);
    return 0;
}

/* A runtime starts the image's interpreter itself. The zygote does so for the native back end. */
static int find_image_python(const struct profile *profile, struct survey *survey, struct arena *memory,
                             struct error *err)
{
    CLEANUP(host_python_release) struct host_python python = {0};

    if (image_survey(profile, survey, memory, err) < 0)
        return -1;
    survey->python = survey->image_python;
    if (profile->backend != BACKEND_NATIVE)
        return 0;
    if (program_find_python(USUAL_PYTHON, &python, err) < 0)
        return error_prefix(err, "a workspace with a `root` needs " USUAL_PYTHON " on the host too");
    host_python_describe(&python, survey, memory);
    return 0;
}

static bool is_link_in_usr(const struct root_item *item)
{
    struct stat st;

    return item->kind == ITEM_HOST && strncmp(item->path, "/usr/", strlen("/usr/")) == 0 &&
           lstat(item->path, &st) == 0 && S_ISLNK(st.st_mode);
}

/* A root is given what a link leads to, so one such as /usr/local/mysql would show a folder outside /usr. */
static void drop_links_out_of_usr(struct root_items *items, struct arena *memory)
{
    struct root_items kept = {0};

    FOR_EACH (item, *items)
        if (!is_link_in_usr(item))
            *ARENA_APPEND(memory, &kept) = *item;
    FOR_EACH (item, *items) {
        AUTO_FREE char *target = is_link_in_usr(item) ? realpath(item->path, NULL) : NULL;

        if (target && workspace_root_shows(kept, target))
            *ARENA_APPEND(memory, &kept) = *item;
    }
    *items = kept;
}

/* With an image, the interpreter is the one inside it. */
static int find_python(const struct profile *profile, struct survey *survey, struct arena *memory,
                       struct error *err)
{
    CLEANUP(host_python_release) struct host_python python = {0};

    survey->python = profile->python;
    if (profile->root)
        return find_image_python(profile, survey, memory, err);
    if (profile->backend == BACKEND_DOCKER)
        return check_container_image(profile, survey->runtime, err);
    if (backend_is_vm(profile->backend))
        return vm_survey(profile, survey, err);
    if (program_find_python(profile->python, &python, err) < 0)
        return -1;
    host_python_describe(&python, survey, memory);
    if (!profile->workspace)
        return 0;
    workspace_root_of_host(&survey->workspace, memory);
    drop_links_out_of_usr(&survey->workspace, memory);
    if (!process_can_execute("/bin/bash"))
        return error_set(err, "a workspace needs /bin/bash (install bash, or name an image with `root`)");
    return 0;
}

/* Installing or removing a package changes the folder that holds it. */
static void add_package_folders(struct texts *paths, const char *root, const char *tree, struct arena *memory)
{
    AUTO_FREE char *pattern = xasprintf("%s%s/python3*{,/site-packages,/dist-packages}", root, tree);
    CLEANUP(globfree) glob_t found = {0};

    if (glob(pattern, GLOB_BRACE | GLOB_ONLYDIR, NULL, &found) == 0)
        for (char **path = found.gl_pathv; *path; path++)
            *ARENA_APPEND(memory, paths) = arena_printf(memory, "%s", *path);
}

static struct texts list_snapshot_sources(const struct profile *profile, const struct survey *survey,
                                          struct arena *memory)
{
    const char *root = profile->root ? profile->root : "";
    struct texts paths = {0};

    *ARENA_APPEND(memory, &paths) = survey->runtime;
    *ARENA_APPEND(memory, &paths) =
        profile->image ? profile->image : arena_printf(memory, "%s%s", root, survey->python);
    FOR_EACH (tree, survey->trees)
        add_package_folders(&paths, "", *tree, memory);
    if (profile->root)
        add_package_folders(&paths, root, "/usr{,/local}/lib", memory);
    return paths;
}

/* A release is named by its date: "release-20240729.0", or Debian's "0.0~20240729.0". */
static int find_runsc_release(struct survey *survey, struct error *err)
{
    static const char digits[] = "0123456789";
    AUTO_BUFFER struct buffer answer = {.cap = MAX_ANSWER_SIZE};
    struct stat st;

    if (stat(survey->runtime, &st) < 0)
        return error_system(err, "examine %s", survey->runtime);
    survey->runtime_changed_at = st.st_ctime;
    if (program_ask(WORDS(survey->runtime, "--version"), ANSWER_TIMEOUT_US, &answer, err) < 0)
        return -1;
    for (const char *at = buffer_bytes(&answer).data; (at = strpbrk(at, digits)); at += strspn(at, digits))
        if (strspn(at, digits) == strlen("YYYYMMDD") && at[strlen("YYYYMMDD")] == '.')
            survey->runtime_release = strtoll(at, NULL, DECIMAL);
    return 0;
}

int backend_survey(const struct profile *profile, struct survey *survey, struct arena *memory,
                   struct error *err)
{
    const struct runtime *runtime = runtime_of(profile);
    const char *name = backend_names[profile->backend];

    if (profile->workspace)
        workspace_root_add_processors(&survey->workspace, profile->limits.cpus, memory);
    if (!runtime)
        return find_python(profile, survey, memory, err);
    if (profile->disable.count > 0)
        return error_set(err, "only the native back end offers `disable`, and this profile uses %s", name);
    survey->runtime = arena_take(
        memory, program_find(profile->runtime && *profile->runtime ? profile->runtime : runtime->program,
                             runtime->package, err));
    if (!survey->runtime || find_python(profile, survey, memory, err) < 0 ||
        (profile->backend == BACKEND_GVISOR && find_runsc_release(survey, err) < 0))
        return error_prefix(err, "the %s back end", name);
    if (runtime->has_snapshots)
        survey->snapshot_sources = list_snapshot_sources(profile, survey, memory);
    return 0;
}

int backend_check_network(const struct profile *profile, struct error *err)
{
    AUTO_BUFFER struct buffer certificates = {0};

    if (!profile->network)
        return 0;
    if (profile->network->allow.count == 0)
        return error_set(err, "\"network\" allows nothing (list HOST:PORT under \"allow\", or remove it)");
    if (texts_contain(profile->disable, "network"))
        return error_set(err, "an allow-list cannot hold while the network namespace is disabled");
    return certificates_load(profile->network->ca_file, &certificates, err);
}
