#include "config/destination.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "config/address.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define WILDCARD "*."

enum {
    MAX_LABEL_LENGTH = 63,
    MAX_PORT_DIGITS = 5
};

/* The last label begins with a letter: resolvers read 2130706433, 127.1 and 0x7f.1 as addresses. */
static bool is_name(const char *name)
{
    for (const char *label = name;;) {
        size_t length = strspn(label, LETTERS DIGITS "-_");

        if (length == 0 || length > MAX_LABEL_LENGTH)
            return false;
        if (label[length] != '.')
            return label[length] == '\0' && strchr(LETTERS, label[0]);
        label += length + 1;
    }
}

static bool read_host(char *text, char host[HOST_SIZE])
{
    size_t length = strlen(text);
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    struct address address;

    if (bracketed || (length > 0 && text[length - 1] == '.'))
        text[--length] = '\0';
    if (bracketed != (strchr(text, ':') != NULL))
        return false;
    if (address_parse(text + bracketed, &address)) {
        address_format(&address, host);
        return true;
    }
    if (length >= HOST_SIZE)
        return false;
    for (size_t i = 0; i <= length; i++)
        host[i] = (char)tolower((unsigned char)text[i]);
    return is_name(host);
}

static uint16_t read_port(const char *text)
{
    if (strlen(text) > MAX_PORT_DIGITS || text[strspn(text, DIGITS)])
        return 0;
    unsigned long port = strtoul(text, NULL, DECIMAL);
    return port > UINT16_MAX ? 0 : (uint16_t)port;
}

bool destination_parse(struct bytes text, uint16_t usual_port, struct destination *out)
{
    AUTO_FREE char *copy = xmemdup(text);
    char *colon = strrchr(copy, ':');
    struct destination parsed = {.port = usual_port};

    if (strlen(copy) != text.length)
        return false;
    if (colon && !strchr(colon, ']')) {
        *colon = '\0';
        parsed.port = read_port(colon + 1);
    }
    if (parsed.port == 0 || !read_host(copy, parsed.host))
        return false;
    *out = parsed;
    return true;
}

bool destination_equal(const struct destination *a, const struct destination *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

bool destination_is_address(const struct destination *destination)
{
    struct address ignored;

    return address_parse(destination->host, &ignored);
}

char *destination_format(const struct destination *destination)
{
    return xasprintf(strchr(destination->host, ':') ? "[%s]:%u" : "%s:%u", destination->host,
                     destination->port);
}

int destination_pattern_parse(const char *text, struct destination_pattern *out, struct error *err)
{
    out->subdomains = strncmp(text, WILDCARD, strlen(WILDCARD)) == 0;
    if (!destination_parse(bytes_of(text + (out->subdomains ? strlen(WILDCARD) : 0)), 0, &out->destination) ||
        (out->subdomains && destination_is_address(&out->destination)))
        return error_set(
            err, "\"%s\" is not a host and port, such as api.example.org:443 or *.example.org:443", text);
    return 0;
}

bool destination_matches(const struct destination *destination, const struct destination_pattern *pattern)
{
    const struct destination *listed = &pattern->destination;
    size_t length = strlen(destination->host);
    size_t suffix_length = strlen(listed->host);

    if (!pattern->subdomains)
        return destination_equal(destination, listed);
    return destination->port == listed->port && length > suffix_length &&
           destination->host[length - suffix_length - 1] == '.' &&
           strcmp(destination->host + length - suffix_length, listed->host) == 0;
}
