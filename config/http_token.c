#include "config/http_token.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "common/text.h"
#include "config/curve_key.h"

#define TOKEN_PREFIX "lg_"
#define SPACE " \t\r\n"

enum {
    RANDOM_BYTES = 32,
    MAX_FILE_SIZE = 4 * KIB
};

void http_token_digest(struct bytes token, char digest[HTTP_TOKEN_DIGEST_SIZE])
{
    unsigned char hash[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(hash, (const unsigned char *)token.data, token.length);
    sodium_bin2hex(stpcpy(digest, HTTP_TOKEN_DIGEST_PREFIX), HTTP_TOKEN_HEX_LENGTH + 1, hash, sizeof(hash));
}

int http_token_check_digest(const char *text, struct error *err)
{
    size_t prefix_length = strlen(HTTP_TOKEN_DIGEST_PREFIX);
    char of_nothing[HTTP_TOKEN_DIGEST_SIZE];

    if (strlen(text) != prefix_length + HTTP_TOKEN_HEX_LENGTH ||
        strncmp(text, HTTP_TOKEN_DIGEST_PREFIX, prefix_length) != 0 ||
        strspn(text + prefix_length, "0123456789abcdef") != HTTP_TOKEN_HEX_LENGTH)
        return error_set(err,
                         "list a token's digest, never the token: `lockgate keygen --token FILE` prints "
                         "one, as " HTTP_TOKEN_DIGEST_PREFIX " and %d lower-case hex digits",
                         HTTP_TOKEN_HEX_LENGTH);
    /* Usually an unset shell variable. */
    http_token_digest(bytes_of(""), of_nothing);
    return strcmp(text, of_nothing) == 0 ? error_set(err, "this is the digest of an empty token") : 0;
}

int http_token_file_create(const char *path, char digest[HTTP_TOKEN_DIGEST_SIZE], struct error *err)
{
    AUTO_BUFFER struct buffer token = {0};
    char random[RANDOM_BYTES];

    if (sodium_init() < 0)
        return error_set(err, "cannot start libsodium");
    randombytes_buf(random, sizeof(random));
    buffer_append_string(&token, TOKEN_PREFIX);
    text_append_hex(&token, (struct bytes){random, sizeof(random)});
    http_token_digest(buffer_bytes(&token), digest);
    buffer_append_string(&token, "\n");
    return key_file_write(path, buffer_bytes(&token), err);
}

int http_token_file_read(const char *path, char digest[HTTP_TOKEN_DIGEST_SIZE], struct error *err)
{
    AUTO_BUFFER struct buffer text = {.cap = MAX_FILE_SIZE};

    if (buffer_read_file(&text, AT_FDCWD, path, err) < 0)
        return -1;

    const char *start = text_skip_mark(buffer_bytes(&text)).data;
    start += strspn(start, SPACE);

    struct bytes token = {start, strcspn(start, SPACE)};
    const char *end = start + token.length;
    if (token.length == 0 || end + strspn(end, SPACE) != text.data + text.length)
        return error_set(err, "%s does not hold a token: one word, in ASCII", path);
    http_token_digest(token, digest);
    return 0;
}
