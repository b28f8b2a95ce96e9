/* Who may call a tenant over HTTP. */
#pragma once

#include "broker/http/server/head.h"
#include "config/http_token.h"
#include "config/settings.h"

/*
 * Returns 0 if the request may come in, and else the HTTP status of its refusal. `token` gets the digest of
 * the one that it showed, or "".
 */
unsigned access_check(const struct tenant_settings *tenant, const struct http_head *head,
                      char token[HTTP_TOKEN_DIGEST_SIZE], struct error *err);
/* Whether a request that came in with that digest still would. `tenant` is NULL for one that was removed. */
bool access_admits(const struct tenant_settings *tenant, const char *token);
