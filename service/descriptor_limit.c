#include "service/descriptor_limit.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "executor/guest/jail/spec.h"
#include "executor/host/descriptors.h"

enum {
    BROKER_DESCRIPTORS = 32,
    SOCKET_DESCRIPTORS = 6,
    CONNECTION_DESCRIPTORS = 3,
    FEWEST_CONNECTIONS = 16, /* beyond one for each socket */
    ADVISED_LIMIT = 65536,
};

void descriptor_limit_raise(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int64_t count_sockets(const struct settings *settings)
{
    int64_t count = 0;

    FOR_EACH (tenant, settings->tenants)
        for (size_t i = 0; i < SOCKET_KIND_COUNT; i++)
            count += (int64_t)tenant->endpoints[i].count;
    return count;
}

int descriptor_limit_check(const struct settings *settings, enum pipeline_kind kind, struct error *err)
{
    int64_t limit = descriptor_limit();
    int64_t sockets = kind == PIPELINE_SERVICE ? count_sockets(settings) : 1;
    int64_t for_sockets = BROKER_DESCRIPTORS + sockets * SOCKET_DESCRIPTORS +
                          (sockets + FEWEST_CONNECTIONS) * CONNECTION_DESCRIPTORS;
    int64_t needed = MAX(for_sockets, settings->slots > 0 ? JOB_CHANNEL_FD + 1 : 0);
    int64_t advised = MAX(needed, ADVISED_LIMIT);

    if (limit >= needed)
        return 0;
    return error_set(err,
                     "the limit on open files (RLIMIT_NOFILE) is %" PRId64
                     ", and these settings need at least %" PRId64 ": raise it with `ulimit -n %" PRId64
                     "`, LimitNOFILE= in a systemd unit, or --ulimit nofile= for a container",
                     limit, needed, advised);
}
