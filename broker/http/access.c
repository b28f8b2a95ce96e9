#include "broker/http/access.h"

#include <microhttpd.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "common/endpoint.h"

enum {
    MAX_BASIC_SIZE = 1024
};

/* What follows the scheme; NULL for another scheme. */
static const char *credentials_of(const char *header, const char *scheme)
{
    size_t length = strlen(scheme);

    if (!header || strncasecmp(header, scheme, length) != 0 || header[length] != ' ')
        return NULL;
    return header + length + strspn(header + length, " ");
}

/* The user's name is ignored. */
static void digest_password(const char *encoded, char token[HTTP_TOKEN_DIGEST_SIZE])
{
    unsigned char pair[MAX_BASIC_SIZE];
    size_t size = 0;

    if (sodium_base642bin(pair, sizeof(pair), encoded, strlen(encoded), " \t", &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return;

    const char *colon = memchr(pair, ':', size);
    if (colon)
        http_token_digest((struct bytes){colon + 1, (size_t)((const char *)pair + size - colon - 1)}, token);
}

/* How long a comparison of digests takes tells nothing of a token. */
bool access_admits(const struct tenant_settings *tenant, const char *token)
{
    return tenant && (tenant->http_tokens.count > 0 ? texts_contain(tenant->http_tokens, token) : !*token);
}

/* A web page can give its own name a loopback address, and its requests then pass for the site's own. */
static bool names_loopback(const char *host)
{
    const char *colon = strrchr(host, ':');
    bool has_port = colon && !colon[1 + strspn(colon + 1, "0123456789")];
    int length = has_port ? (int)(colon - host) : (int)strlen(host);
    AUTO_FREE char *endpoint = xasprintf(TCP_SCHEME "%.*s:80", length, host);

    return strcasecmp(endpoint, TCP_SCHEME "localhost:80") == 0 ||
           endpoint_check(endpoint, false, IGNORE_ERROR) == 0;
}

/* A browser sends no Origin for a link or an image, but says where that was. */
static bool is_from_web_page(const struct http_head *head)
{
    const char *site = http_head_get(head, "Sec-Fetch-Site");

    return http_head_get(head, "Origin") || (site && strcmp(site, "none") != 0);
}

unsigned access_check(const struct tenant_settings *tenant, const struct http_head *head,
                      char token[HTTP_TOKEN_DIGEST_SIZE], struct error *err)
{
    bool needs_token = tenant->http_tokens.count > 0;
    const char *authorization = needs_token ? http_head_get(head, "Authorization") : NULL;
    const char *bearer = credentials_of(authorization, "Bearer");
    const char *basic = credentials_of(authorization, "Basic");
    const char *host = http_head_get(head, "Host");

    *token = '\0';
    if (bearer)
        http_token_digest((struct bytes){bearer, strcspn(bearer, " \t")}, token);
    else if (basic)
        digest_password(basic, token);
    if (!access_admits(tenant, token)) {
        error_format(err, 0, "%s: send it as \"Authorization: Bearer TOKEN\", or as a Basic password",
                     *token ? "this is not one of the tenant's tokens" : "this tenant needs a token");
        return MHD_HTTP_UNAUTHORIZED;
    }
    if (!needs_token && host && !names_loopback(host)) {
        error_format(err, 0,
                     "without a token, the Host must be localhost or a loopback address; give the tenant "
                     "http_tokens to serve under another name");
        return MHD_HTTP_FORBIDDEN;
    }
    /* A browser remembers a Basic password, and adds it to the requests of any page. */
    if (!bearer && is_from_web_page(head)) {
        error_format(err, 0, "a request with an Origin, or from a web page, needs a Bearer token");
        return MHD_HTTP_FORBIDDEN;
    }
    return 0;
}
