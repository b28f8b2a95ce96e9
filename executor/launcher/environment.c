#include "executor/launcher/environment.h"

#include <libgen.h>
#include <stdlib.h>

#include "executor/guest/jail/spec.h"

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

/* Not json_sprintf: a path need not be UTF-8. */
static void add(json_t *environment, const char *name, const char *value)
{
    AUTO_FREE char *variable = xasprintf("%s=%s", name, value);

    json_array_append_new(environment, json_string_nocheck(variable));
}

json_t *environment_new(const char *python, bool has_proxy, bool is_workspace)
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
    for (size_t i = 0; has_proxy && i < COUNT_OF(proxies); i++)
        json_array_append_new(environment,
                              json_sprintf("%s=http://127.0.0.1:%d", proxies[i], SANDBOX_PROXY_PORT));
    for (size_t i = 0; has_proxy && i < COUNT_OF(bundles); i++)
        add(environment, bundles[i], SANDBOX_CERTIFICATES);
    for (size_t i = 0; is_workspace && i < COUNT_OF(in_workspace); i++)
        json_array_append_new(environment, json_string(in_workspace[i]));
    return environment;
}
