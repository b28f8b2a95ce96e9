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

/* They describe the processor, which some OpenBLAS builds misjudge. */
static const char *const inherited[] = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"};

char **environment_new(const char *python)
{
    enum {
        COMPUTED = 2
    };
    char **environment = xcalloc(COMPUTED + COUNT_OF(fixed) + COUNT_OF(inherited) + 1, sizeof(char *));
    AUTO_FREE char *copy = xstrdup(python);
    size_t count = 0;

    environment[count++] = xasprintf("PATH=%s", dirname(copy));
    environment[count++] = xstrdup("HOME=" SANDBOX_HOME_DIR);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        environment[count++] = xstrdup(fixed[i]);
    for (size_t i = 0; i < COUNT_OF(inherited); i++) {
        const char *value = getenv(inherited[i]);

        if (value)
            environment[count++] = xasprintf("%s=%s", inherited[i], value);
    }
    return environment;
}

char **environment_add_proxy(char **environment)
{
    static const char *const proxies[] = {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"};
    static const char *const bundles[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"};
    size_t count = 0;

    while (environment[count])
        count++;
    environment =
        xreallocarray(environment, count + COUNT_OF(proxies) + COUNT_OF(bundles) + 1, sizeof(char *));
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        environment[count++] = xasprintf("%s=http://127.0.0.1:%d", proxies[i], SANDBOX_PROXY_PORT);
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        environment[count++] = xasprintf("%s=" SANDBOX_CERTIFICATES, bundles[i]);
    environment[count] = NULL;
    return environment;
}

void environment_delete(char **environment)
{
    for (size_t i = 0; environment && environment[i]; i++)
        free(environment[i]);
    free(environment);
}
