/* Where a tenant may serve HTTP, and its TLS files. */
#pragma once

#include "config/settings.h"

/* Fails unless the tenant is safe to serve at IP:PORT. Returns that as a tcp endpoint, for the caller to
 * free. */
char *http_settings_check(const struct tenant_settings *tenant, const char *address, struct error *err);
/* Fills `tls_identities`, for the tenants that serve HTTP. */
int http_settings_load_tls(struct settings *settings, struct error *err);
