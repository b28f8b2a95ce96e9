#include "audit/store/libpq.h"

#include <dlfcn.h>

#define REQUIREMENT "an audit log in PostgreSQL needs libpq 14 or later (the package libpq5)"

int libpq_load(struct libpq *pq, struct error *err)
{
    void *library = dlopen("libpq.so.5", RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return error_set(err, REQUIREMENT ": %s", dlerror());
#define LIBPQ_RESOLVE(name)                                      \
    pq->name = (__typeof__(pq->name))dlsym(library, "PQ" #name); \
    if (!pq->name)                                               \
        return error_set(err, REQUIREMENT ": %s", dlerror());
    LIBPQ_FUNCTIONS(LIBPQ_RESOLVE)
#undef LIBPQ_RESOLVE
    return 0;
}
