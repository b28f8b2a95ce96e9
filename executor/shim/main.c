/* See contract.h for its arguments and descriptors. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "executor/shim/shim.h"

enum argument {
    ARGUMENT_KIND = 1,
    ARGUMENT_MODE,
    ARGUMENT_PROGRAM,
    ARGUMENT_REST
};

static const struct {
    const char *name;
    int (*run)(const struct shim *shim, struct error *err);
} kinds[] = {
    {"firecracker", firecracker_run},
    {"gvisor", gvisor_run},
    {"microvm", qemu_run},
};

static int run_kind(size_t kind, const struct shim *shim, struct error *err)
{
    return shim->mode == START_SAVE && shim_check_room(0, err) < 0 ? -1 : kinds[kind].run(shim, err);
}

static int run(int argc, char **argv, struct error *err)
{
    for (size_t i = 0; argc >= ARGUMENT_REST && i < COUNT_OF(kinds); i++)
        for (enum start_mode mode = 0; mode < START_MODE_COUNT; mode++)
            if (strcmp(argv[ARGUMENT_KIND], kinds[i].name) == 0 &&
                strcmp(argv[ARGUMENT_MODE], START_MODE_NAMES[mode]) == 0)
                return run_kind(i, &(struct shim){mode, argv[ARGUMENT_PROGRAM], argv + ARGUMENT_REST}, err);
    return error_set(err, "this program is for lockgate's own use");
}

int main(int argc, char **argv)
{
    struct error err;

    close(SHIM_FD_PROGRAM);
    if (run(argc, argv, &err) == 0)
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "%s\n", err.message);
    _exit(EXIT_FAILURE); /* LeakSanitizer could not run in its confinement */
}
