#include "executor/egress/proxy.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/confinement/confine.h"
#include "common/confinement/privileges.h"
#include "executor/egress/connection.h"
#include "protocol/users.h"

#define NOBODY 65534

static const char *const syscalls[] = {"accept4", "connect", "getsockopt", "setsockopt", "recvfrom", NULL};

static void attach(void *context, const char *peer, int fd)
{
    struct proxy *proxy = context;
    struct error err;

    if (strcmp(peer, "journal") == 0) {
        if (journal_map(&proxy->journal, fd, &proxy->policy.network, &err) < 0)
            role_fail(proxy->role, &err);
        close(fd);
    } else if (strcmp(peer, "from_job") == 0) {
        proxy->from_job_fd = fd;
    } else if (proxy->journal.file && strcmp(peer, "to_job") == 0) {
        connections_accept_tunnelled(proxy, proxy->from_job_fd, fd);
    } else if (proxy->journal.file) {
        connections_accept(proxy, fd);
    }
}

static int leave_root(struct error *err)
{
    uid_t user = users_role_uid(USER_PROXY);

    /* In a user namespace that maps only root there is nobody else to become. */
    if (!user && users_can_map(NOBODY, 1) && privileges_become(NOBODY, err) == 0)
        return 0;
    return privileges_become(user, err);
}

int proxy_confine(struct error *err)
{
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_system(err, "close the proxy's memory to others");
    return confine_self(&(struct confinement){.syscalls = syscalls, .tcp_sockets = true}, err);
}

static int read_policy(struct proxy *proxy, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (buffer_read_fd(&text, STDIN_FILENO, err) < 0 ||
        !(proxy->source = json_parse(buffer_bytes(&text), err)) ||
        fields_read(proxy_policy_fields, proxy->source, &proxy->policy, &proxy->memory, err) < 0)
        return -1;
    const struct upstream_settings *upstream = proxy->policy.upstream_proxy;
    return upstream ? upstream_proxy_parse_url(upstream->url, &proxy->upstream, err) : 0;
}

/*
 * The executor is at the other end of the control socket, so nothing is read from there before this. What it
 * allocates lasts as long as the process.
 */
static void *start(struct role *role, json_t *ignored, struct error *err)
{
    struct resolver *resolver = resolver_new(role_loop(role), err);

    (void)ignored;
    if (!resolver || leave_root(err) < 0 || proxy_confine(err) < 0)
        return NULL;
    struct proxy *proxy = xmalloc(sizeof(*proxy));
    *proxy = (struct proxy){.role = role, .loop = role_loop(role), .resolver = resolver, .from_job_fd = -1};
    if (read_policy(proxy, err) < 0) {
        free(proxy);
        return NULL;
    }
    return proxy;
}

static int reload(void *context, json_t *settings, struct error *err)
{
    (void)context;
    (void)settings;
    return error_set(err, "a proxy keeps the settings that it began with");
}

/* The executor has gone. Unwinding the look-ups in flight would run the loop, and so go on relaying. */
static void stop(void *context)
{
    (void)context;
    _exit(EXIT_FAILURE);
}

const struct role_type proxy_role = {.name = "proxy",
                                     .starts_at_once = true,
                                     .start = start,
                                     .reload = reload,
                                     .attach = attach,
                                     .stop = stop};
