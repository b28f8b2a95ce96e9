#include "replay/engine_image.h"

#include <string.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/process.h"
#include "executor/backends/program.h"
#include "replay/namespace/test_namespace.h"

enum {
    MAX_ANSWER_SIZE = 16 * 1024,
    INSPECT_TIMEOUT_US = 60 * US_PER_SECOND,
    SAVE_TIMEOUT_US = 30 * 60 * US_PER_SECOND
};

static int find_programs(struct engine_image *image, const struct profile *profile, struct arena *memory,
                         struct error *err)
{
    const char *client = profile->runtime && *profile->runtime ? profile->runtime : "docker";

    if (!identity_can_map_image_ids())
        return error_set(err, "it takes the host's root, to start an engine inside the test namespace "
                              "(your own engine would start jobs outside it, where there is no canary)");
    image->daemon = arena_take(memory, process_find_command_in("dockerd", NAMESPACE_SEARCH_PATH));
    if (!image->daemon)
        return error_set(
            err,
            "the test namespace needs an engine of its own, and there is no dockerd in " NAMESPACE_SEARCH_PATH
            " (on Debian and Ubuntu: apt install docker.io)");
    image->client = arena_take(memory, program_find(client, "docker.io", err));
    return image->client ? 0 : -1;
}

int engine_image_save(struct engine_image *image, const struct profile *profile, const char *folder,
                      struct arena *memory, struct error *err)
{
    const char *name = profile->image ? profile->image : "";
    const char *archive = arena_printf(memory, "%s/image.tar", folder);
    AUTO_BUFFER struct buffer answer = {.cap = MAX_ANSWER_SIZE};
    AUTO_BUFFER struct buffer log = {.cap = MAX_ANSWER_SIZE};
    struct stat st;

    if (!*name)
        return error_set(err, "name an image that has Python 3.9 or later, with --image or `image:`");
    if (find_programs(image, profile, memory, err) < 0)
        return -1;
    /* By its id, since a name without a tag would save every tag. The client may print warnings too. */
    if (program_ask(WORDS(image->client, "image", "inspect", "--format", "id={{.Id}}", "--", name),
                    INSPECT_TIMEOUT_US, &answer, err) < 0)
        return error_prefix(err, "cannot use the image %s (the engine must be running, and have it already)",
                            name);
    const char *line = strstr(buffer_bytes(&answer).data, "id=");
    if (!line)
        return error_set(err, "%s did not give the id of %s", image->client, name);
    line += strlen("id=");
    const char *id = arena_printf(memory, "%.*s", (int)strcspn(line, "\n"), line);
    if (program_ask(WORDS(image->client, "save", "--output", archive, "--", id), SAVE_TIMEOUT_US, &log, err) <
        0)
        return error_prefix(err, "cannot save the image %s", name);
    if (chmod(archive, S_IRUSR | S_IRGRP | S_IROTH) < 0 || stat(archive, &st) < 0)
        return error_system(err, "%s", archive);
    image->archive = archive;
    image->size_mib = st.st_size / (int64_t)MIB;
    return 0;
}
