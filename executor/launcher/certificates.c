#include "executor/launcher/certificates.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define MAX_BUNDLE_SIZE (16 * MIB)

static const char *const host_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora */
    "/etc/ssl/ca-bundle.pem",             /* SUSE */
    "/etc/ssl/cert.pem",                  /* Alpine */
};

static const char *find_host_bundle(void)
{
    const char *chosen = getenv("SSL_CERT_FILE");

    if (chosen && *chosen)
        return chosen;
    for (size_t i = 0; i < COUNT_OF(host_bundles); i++)
        if (access(host_bundles[i], R_OK) == 0)
            return host_bundles[i];
    return NULL;
}

static int append_certificates(struct buffer *out, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {.cap = MAX_BUNDLE_SIZE};
    size_t length_before = out->length;

    if (buffer_read_file(&text, AT_FDCWD, path, err) < 0)
        return error_prefix(err, "read certificates");
    const char *rest = buffer_bytes(&text).data;
    for (const char *start; (start = strstr(rest, BEGIN)) && (rest = strstr(start, END));)
        buffer_printf(out, "%.*s" END "\n", (int)(rest - start), start);
    return out->length > length_before ? 0 : error_set(err, "%s holds no certificate in PEM form", path);
}

int certificates_load(const char *ca_file, struct buffer *out, struct error *err)
{
    const char *host_bundle = find_host_bundle();

    if (host_bundle && append_certificates(out, host_bundle, err) < 0)
        return -1;
    return ca_file && *ca_file ? append_certificates(out, ca_file, err) : 0;
}
