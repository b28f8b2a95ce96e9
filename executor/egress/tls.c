#include "executor/egress/tls.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

enum {
    RECORD_CHANGE_CIPHER_SPEC = 20,
    RECORD_HANDSHAKE = 22,
    CLIENT_HELLO = 1,
    VERSION_SIZE = 2,
    RANDOM_SIZE = 32,
    EXTENSION_SERVER_NAME = 0,
    EXTENSION_ENCRYPTED_HELLO = 0xfe0d,
    EXTENSION_ENCRYPTED_NAME = 0xffce,
    NAME_TYPE_HOST = 0,
};

/* What stands in place of the server's random number: the SHA-256 of "HelloRetryRequest". */
static const char retry_marker[] = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
                                   "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";

/* Reading past the end gives nothing and sets `overrun`, which what is cut from it inherits. */
struct tls_reader {
    struct bytes rest;
    bool overrun;
};

static struct tls_reader take(struct tls_reader *reader, size_t length)
{
    reader->overrun |= length > reader->rest.length;
    if (reader->overrun)
        return (struct tls_reader){bytes_of(""), true};

    struct tls_reader taken = {{reader->rest.data, length}, false};
    reader->rest.data += length;
    reader->rest.length -= length;
    return taken;
}

static size_t take_number(struct tls_reader *reader, size_t size)
{
    struct bytes digits = take(reader, size).rest;
    size_t number = 0;

    for (size_t i = 0; i < digits.length; i++)
        number = number << CHAR_BIT | (unsigned char)digits.data[i];
    return number;
}

/* Bytes that follow their own length. */
static struct tls_reader take_vector(struct tls_reader *reader, size_t length_size)
{
    return take(reader, take_number(reader, length_size));
}

static bool has_more(const struct tls_reader *reader)
{
    return !reader->overrun && reader->rest.length > 0;
}

static bool is_used_up(const struct tls_reader *reader)
{
    return !reader->overrun && reader->rest.length == 0;
}

/* Exactly one name: of two, the proxy and the server might each believe another. */
static bool names_host(struct tls_reader extension, const char *host)
{
    struct tls_reader list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct bytes name = take_vector(&list, 2).rest;

    if (name.length > 0 && name.data[name.length - 1] == '.')
        name.length--;
    return is_used_up(&extension) && is_used_up(&list) && type == NAME_TYPE_HOST &&
           name.length == strlen(host) && strncasecmp(name.data, host, name.length) == 0;
}

static enum egress_outcome judge_hello(struct tls_reader hello, const struct destination *destination)
{
    bool named = false;

    take(&hello, VERSION_SIZE + RANDOM_SIZE);
    take_vector(&hello, 1); /* session */
    take_vector(&hello, 2); /* ciphers */
    take_vector(&hello, 1); /* compression */
    struct tls_reader extensions = has_more(&hello) ? take_vector(&hello, 2) : hello;
    while (has_more(&extensions)) {
        size_t type = take_number(&extensions, 2);
        struct tls_reader extension = take_vector(&extensions, 2);

        if (type == EXTENSION_ENCRYPTED_HELLO || type == EXTENSION_ENCRYPTED_NAME ||
            (type == EXTENSION_SERVER_NAME && (named || !names_host(extension, destination->host))))
            return EGRESS_TLS_NAME;
        named |= type == EXTENSION_SERVER_NAME;
    }
    if (!is_used_up(&hello) || !is_used_up(&extensions))
        return EGRESS_NOT_TLS;
    return named || destination_is_address(destination) ? EGRESS_ALLOWED : EGRESS_TLS_NAME;
}

/* A hello may be split over any number of records, and a second one may follow a ChangeCipherSpec. */
size_t tls_check_hello(struct bytes input, const struct destination *destination,
                       enum egress_outcome *outcome)
{
    struct tls_reader records = {{input.data, MIN(input.length, TLS_MAX_HELLO_SIZE)}, false};
    AUTO_BUFFER struct buffer joined = {0};

    *outcome = EGRESS_NOT_TLS;
    while (has_more(&records)) {
        size_t type = take_number(&records, 1);

        if (type != RECORD_HANDSHAKE && (type != RECORD_CHANGE_CIPHER_SPEC || joined.length > 0))
            return input.length;
        take(&records, VERSION_SIZE);
        struct bytes fragment = take_vector(&records, 2).rest;
        if (type == RECORD_HANDSHAKE)
            buffer_append(&joined, fragment.data, fragment.length);

        struct tls_reader message = {buffer_bytes(&joined), false};
        size_t message_type = take_number(&message, 1);
        struct tls_reader hello = take_vector(&message, 3);
        if (message.overrun)
            continue;
        if (message_type == CLIENT_HELLO && is_used_up(&message))
            *outcome = judge_hello(hello, destination);
        return (size_t)(records.rest.data - input.data);
    }
    return input.length >= TLS_MAX_HELLO_SIZE ? input.length : 0;
}

bool tls_is_retry_request(struct bytes input)
{
    return input.length >= TLS_SERVER_HELLO_START && input.data[0] == RECORD_HANDSHAKE &&
           memcmp(input.data + TLS_SERVER_HELLO_START - RANDOM_SIZE, retry_marker, RANDOM_SIZE) == 0;
}
