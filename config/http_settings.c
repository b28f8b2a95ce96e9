#include "config/http_settings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/endpoint.h"
#include "common/text.h"

#define MAKE_A_TOKEN \
    "run `lockgate keygen --token FILE`, and list what it prints under the tenant's http_tokens"

enum {
    MAX_PEM_SIZE = 256 * KIB
};

static int check_protection(const struct tenant_settings *tenant, const char *address, bool on_loopback,
                            struct error *err)
{
    bool has_tokens = tenant->http_tokens.count > 0;

    if (!has_tokens && !on_loopback)
        return error_set(err, "%s is not loopback, so it needs a token: " MAKE_A_TOKEN, address);
    if (!has_tokens && tenant->behind_tls_proxy)
        return error_set(err, "a proxy would let anyone in without a token: " MAKE_A_TOKEN);
    if (!has_tokens && tenant->client_keys.count > 0)
        return error_set(
            err, "without a token, HTTP would be a way round the tenant's client_keys: " MAKE_A_TOKEN);
    if (!on_loopback && !tenant->tls && !tenant->behind_tls_proxy)
        return error_set(err,
                         "%s is not loopback, so it needs TLS: give the tenant `tls: {certificate: FILE, "
                         "key: FILE}`, or `behind_tls_proxy: true` if a proxy provides it",
                         address);
    if (tenant->tls && (!tenant->tls->certificate || !tenant->tls->key))
        return error_set(err, "the tenant's `tls` needs both a `certificate` and a `key`");
    return 0;
}

char *http_settings_check(const struct tenant_settings *tenant, const char *address, struct error *err)
{
    AUTO_FREE char *endpoint = xasprintf(TCP_SCHEME "%s", address);

    if (endpoint_check(endpoint, true, err) < 0) {
        error_format(err, 0, "\"%s\" is not an IP address and port, such as 127.0.0.1:8080", address);
        return NULL;
    }
    if (check_protection(tenant, address, endpoint_check(endpoint, false, IGNORE_ERROR) == 0, err) < 0)
        return NULL;
    return endpoint_normalise(endpoint, "/", err);
}

static int read_pem(const char *path, const char *label, struct arena *memory, const char **out,
                    struct error *err)
{
    AUTO_BUFFER struct buffer text = {.cap = MAX_PEM_SIZE};
    AUTO_FREE char *marker = xasprintf("%s-----", label);

    if (buffer_read_file(&text, AT_FDCWD, path, err) < 0)
        return -1;
    *out = text_copy_repaired(memory, buffer_bytes(&text).data);
    if (!strstr(*out, marker))
        return error_set(err, "%s has no %s in PEM form, as ASCII text", path, label);
    if (strstr(*out, "ENCRYPTED PRIVATE KEY") || strstr(*out, ",ENCRYPTED"))
        return error_set(err, "%s has a password: take it off with `openssl pkey`", path);
    return 0;
}

int http_settings_load_tls(struct settings *settings, struct error *err)
{
    FOR_EACH (tenant, settings->tenants) {
        struct tls_identity identity = {.name = tenant->name};

        if (!tenant->tls || tenant->http.count == 0)
            continue;
        if (read_pem(tenant->tls->certificate, "CERTIFICATE", &settings->memory, &identity.certificate, err) <
                0 ||
            read_pem(tenant->tls->key, "PRIVATE KEY", &settings->memory, &identity.key, err) < 0)
            return error_prefix(err, "tenant %s: tls", tenant->name);
        *ARENA_APPEND(&settings->memory, &settings->tls_identities) = identity;
    }
    return 0;
}
