/* lockgate image build */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "config/config.h"
#include "executor/backends/microvm/image_build.h"

static int build(const struct pipeline_options *options, const char *profile_name,
                 struct image_sources *sources, const char *output)
{
    struct error err;
    AUTO_SETTINGS struct settings *settings = config_load(options, &err);
    const struct profile *profile = settings ? config_find_profile(settings, profile_name, &err) : NULL;
    AUTO_FREE char *python = profile ? image_find_python(profile, options, &err) : NULL;

    if (!python)
        return command_fail(EXIT_USAGE, "%s", err.message);

    sources->python = python;
    sources->limits = &profile->limits;
    if (image_build(sources, output, &err) < 0)
        return command_fail(EXIT_FAILURE, "%s", err.message);
    fprintf(stderr, "Built an image with %s. Use it with: --backend microvm --image %s\n", python, output);
    return EXIT_SUCCESS;
}

int command_image(int argc, char **argv)
{
    struct pipeline_options options = {0};
    struct image_sources sources = {0};
    const char *output = NULL;
    const char *profile = NULL;
    const struct flag flags[] = {
        {"output", "PATH", "the image to write", .value = &output, .letter = 'o'},
        {"config", "FILE", "the config file", .value = &options.config},
        {"profile", "NAME", "the profile whose interpreter goes in (default: default)", .value = &profile},
        {"python", "PATH", "the interpreter or virtual environment, instead", .value = &options.python},
        {"kernel", "PATH", "the guest's kernel (default: the newest in /boot)", .value = &sources.kernel},
        {"modules", "DIR", "its modules (default: lib/modules/VERSION beside its boot/)",
         .value = &sources.modules},
    };
    const struct usage usage = {
        "image", "build",
        "Makes the read-only image for the microvm back end: a kernel, and a profile's\n"
        "interpreter with its packages and libraries.",
        flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    if (argc - first != 1 || strcmp(argv[first], "build") != 0 || !output)
        return command_fail(EXIT_USAGE, "say what to build, as in: lockgate image build --output python.img");
    return build(&options, profile ? profile : "default", &sources, output);
}
