#include "executor/backends/environment.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "executor/guest/jail/spec.h"
#include "executor/guest/microvm/contract.h"

static const char *const fixed[] = {
    "USER=sandbox",
    "LANG=C.UTF-8",
    "PYTHONDONTWRITEBYTECODE=1",
    "MPLBACKEND=module://lockgate_runner.plots",
    /* A zygote must have one thread to be forked, and these libraries would start one per core. */
    "OPENBLAS_NUM_THREADS=1",
    "OMP_NUM_THREADS=1",
    "MKL_NUM_THREADS=1",
    "NUMEXPR_NUM_THREADS=1",
    "JE_ARROW_MALLOC_CONF=background_thread:false",
    /* Each arena reserves 64 MiB, which counts where memory is limited by address space. */
    "MALLOC_ARENA_MAX=1",
};

static const char *const in_workspace[] = {
    "LOCKGATE_WORKSPACE=1",
    "LOGNAME=sandbox",
    "SHELL=/bin/bash",
    "TERM=dumb",
    /* File watchers have no inotify. */
    "CHOKIDAR_USEPOLLING=1",
    "WATCHFILES_FORCE_POLLING=1",
    "WATCHPACK_POLLING=true",
};

/* They describe the processor, which some OpenBLAS builds misjudge. */
static const char *const inherited[] = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"};

static const char *const proxies[] = {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"};
static const char *const bundles[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"};
static const char *const tools_bundles[] = {"PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
                                            "CARGO_HTTP_CAINFO"};
static const char *const loopback[] = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox"};

/* Not json_sprintf: a path need not be UTF-8. */
static void add(json_t *environment, const char *name, const char *value)
{
    AUTO_FREE char *variable = xasprintf("%s=%s", name, value);

    json_array_append_new(environment, json_string_nocheck(variable));
}

json_t *environment_new(const char *python, const struct profile *online, bool is_workspace)
{
    AUTO_FREE char *copy = xstrdup(python);
    AUTO_FREE char *path = xasprintf("%s%s", dirname(copy), is_workspace ? ":" WORKSPACE_PATH : "");
    json_t *environment = json_array();

    add(environment, "PATH", path);
    add(environment, "HOME", is_workspace ? SANDBOX_USER_DIR : SANDBOX_HOME_DIR);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        json_array_append_new(environment, json_string(fixed[i]));
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        if (getenv(inherited[i]))
            add(environment, inherited[i], getenv(inherited[i]));
    for (size_t i = 0; is_workspace && i < COUNT_OF(in_workspace); i++)
        json_array_append_new(environment, json_string(in_workspace[i]));
    if (online)
        environment_add_network(environment, online);
    return environment;
}

/* The operator then means a server on the host, which only the proxy reaches. */
static bool is_allowed_host(const struct network_settings *network, const char *host)
{
    AUTO_FREE char *start = strchr(host, ':') ? xasprintf("[%s]:", host) : xasprintf("%s:", host);

    FOR_EACH (destination, network->allow)
        if (strncasecmp(*destination, start, strlen(start)) == 0)
            return true;
    return false;
}

void environment_add_network(json_t *environment, const struct profile *profile)
{
    const char *certificates = backend_has_image(profile->backend) ? SENT_CERTIFICATES : SANDBOX_CERTIFICATES;
    AUTO_BUFFER struct buffer direct = {0};

    if (!profile->network)
        return;
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        json_array_append_new(environment,
                              json_sprintf("%s=http://127.0.0.1:%d", proxies[i], SANDBOX_PROXY_PORT));
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        add(environment, bundles[i], certificates);
    if (!profile->workspace)
        return;
    for (size_t i = 0; i < COUNT_OF(loopback); i++)
        if (!is_allowed_host(profile->network, loopback[i]))
            buffer_printf(&direct, "%s%s", direct.length > 0 ? "," : "", loopback[i]);
    add(environment, "NO_PROXY", buffer_bytes(&direct).data);
    add(environment, "no_proxy", buffer_bytes(&direct).data);
    add(environment, "NODE_USE_ENV_PROXY", "1");
    for (size_t i = 0; i < COUNT_OF(tools_bundles); i++)
        add(environment, tools_bundles[i], certificates);
}
