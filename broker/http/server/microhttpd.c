#include "broker/http/server/microhttpd.h"

#include <dlfcn.h>

int microhttpd_load(struct microhttpd *library, struct error *err)
{
    void *handle = dlopen("libmicrohttpd.so.12", RTLD_NOW | RTLD_LOCAL);
    bool has_all = handle;

#define FIND(name) \
    has_all = has_all && (library->name = (__typeof__(library->name))dlsym(handle, "MHD_" #name));
    MICROHTTPD_FUNCTIONS(FIND)
    if (!has_all)
        return error_set(err, "cannot load libmicrohttpd (the package libmicrohttpd12): %s", dlerror());
    return 0;
}
