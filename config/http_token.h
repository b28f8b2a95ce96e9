/* HTTP tokens. The service has only their digests: "sha256:", then what sha256sum prints for the token. */
#pragma once

#include "protocol/field.h"

#define HTTP_TOKEN_DIGEST_PREFIX "sha256:"

enum {
    HTTP_TOKEN_HEX_LENGTH = 64,
    HTTP_TOKEN_DIGEST_SIZE = sizeof(HTTP_TOKEN_DIGEST_PREFIX) + HTTP_TOKEN_HEX_LENGTH
};

void http_token_digest(struct bytes token, char digest[HTTP_TOKEN_DIGEST_SIZE]);
/* Its message never shows `text`, which may be a token. */
int http_token_check_digest(const char *text, struct error *err);
/* Makes a token, and a file for it as key_file_write does. */
int http_token_file_create(const char *path, char digest[HTTP_TOKEN_DIGEST_SIZE], struct error *err);
int http_token_file_read(const char *path, char digest[HTTP_TOKEN_DIGEST_SIZE], struct error *err);
