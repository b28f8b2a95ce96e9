/* lockgate image build */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "config/config.h"
#include "executor/backends/microvm/image_build.h"
#include "service/survey/image_survey.h"

struct image_options {
    struct pipeline_options pipeline;
    struct image_sources sources;
    const char *output;
    const char *profile;
    const char *root;
    bool workspace;
};

/* The profile that the image is for, as far as its root goes. */
static struct profile describe_root(const struct profile *profile, const struct image_options *options)
{
    const char *root = options->root ? options->root : profile->root;
    const char *python_in_root = profile->root ? profile->python : "python3";

    return (struct profile){.python = options->pipeline.python ? options->pipeline.python : python_in_root,
                            .workspace = profile->workspace || options->workspace || root,
                            .root = root,
                            .limits = profile->limits};
}

static int build(const struct image_options *options)
{
    struct pipeline_options pipeline = options->pipeline;
    struct image_sources sources = options->sources;
    AUTO_ARENA struct arena memory = {0};
    struct survey root = {0};
    struct error no_vmlinux = {0};
    struct error err;

    if (options->root)
        pipeline.python = NULL; /* it is in the root, and not on this host */
    AUTO_SETTINGS struct settings *settings = config_load(&pipeline, &err);
    const struct profile *profile = settings ? config_find_profile(settings, options->profile, &err) : NULL;
    if (!profile)
        return command_fail(EXIT_USAGE, "%s", err.message);

    struct profile described = describe_root(profile, options);
    sources.profile = &described;
    sources.root = described.root ? &root : NULL;
    if (!described.root)
        sources.python = arena_take(&memory, image_find_python(profile, &pipeline, &err));
    else if (image_survey(&described, &root, &memory, &err) == 0)
        sources.python = root.image_python;
    if (!sources.python)
        return command_fail(EXIT_USAGE, "%s", err.message);
    if (image_build(&sources, options->output, &no_vmlinux, &err) < 0)
        return command_fail(EXIT_FAILURE, "%s", err.message);
    fprintf(stderr, "Built an image with %s. Use it with: %s--backend microvm --image %s\n", sources.python,
            described.workspace ? "--workspace " : "", options->output);
    if (*no_vmlinux.message)
        fprintf(stderr, "The firecracker back end cannot use it: %s\n", no_vmlinux.message);
    else
        fputs("It serves --backend firecracker too.\n", stderr);
    return EXIT_SUCCESS;
}

int command_image(int argc, char **argv)
{
    struct image_options options = {0};
    const struct flag flags[] = {
        {"output", "PATH", "the image to write", .value = &options.output, .letter = 'o'},
        {"config", "FILE", "the config file", .value = &options.pipeline.config},
        {"profile", "NAME", "the profile whose interpreter goes in (default: default)",
         .value = &options.profile},
        {"python", "PATH", "the interpreter or virtual environment, instead",
         .value = &options.pipeline.python},
        {"workspace", NULL, "for a workspace: with a shell, and all of this host's /usr",
         .on = &options.workspace},
        {"root", "DIR", "for a workspace: with this unpacked image in place of the host's programs",
         .value = &options.root},
        {"kernel", "PATH", "the guest's kernel (default: the newest in /boot)",
         .value = &options.sources.kernel},
        {"modules", "DIR", "its modules (default: lib/modules/VERSION beside its boot/)",
         .value = &options.sources.modules},
    };
    const struct usage usage = {
        "image", "build",
        "Makes the read-only image for the microvm and firecracker back ends: a kernel,\n"
        "and a profile's interpreter with its packages and libraries.",
        flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    if (argc - first != 1 || strcmp(argv[first], "build") != 0 || !options.output)
        return command_fail(EXIT_USAGE, "say what to build, as in: lockgate image build --output python.img");
    if (!options.profile)
        options.profile = "default";
    return build(&options);
}
