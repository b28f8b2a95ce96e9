/* gVisor's runsc, on the bundle that the launcher has put on the stage. */
#include <unistd.h>

#include "executor/shim/shim.h"

int gvisor_run(const struct shim *shim, struct error *err)
{
    if (shim->mode != START_BOOT)
        return error_set(err, "this runsc has no snapshots");
    closefrom(SHIM_FD_CONTROL);
    return shim_execute(shim, (const char *const *[]){(const char *const *)shim->arguments, NULL}, err);
}
