#include "executor/egress/http.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define LINE_END "\r\n"
#define HEAD_END "\r\n\r\n"
#define SCHEME "http://"
#define DIGITS "0123456789"
#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS "!#$%&'*+-.^_`|~"
#define BLANKS " \t"

enum {
    MAX_SIZE_DIGITS = 15
};

/* They are about the connection to the proxy. Without Upgrade, no other protocol can replace this one. */
static const char *const dropped_fields[] = {
    "connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "upgrade",
};

/* The length of `input` up to and including `ending`, or 0. */
static size_t length_through(struct bytes input, const char *ending)
{
    const char *found = memmem(input.data, MIN(input.length, HTTP_MAX_HEAD_SIZE), ending, strlen(ending));

    return found ? (size_t)(found - input.data) + strlen(ending) : 0;
}

/* No control characters but tabs and CR LF pairs. The text may end between the two of a pair. */
static bool is_clean(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];

        if ((i > 0 && text.data[i - 1] == '\r') != (byte == '\n'))
            return false;
        if (iscntrl(byte) && byte != '\t' && byte != '\r' && byte != '\n')
            return false;
    }
    return true;
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* The text is clean, and its last line is ended too. */
static char *take_line(char **rest)
{
    char *line = strsep(rest, "\r");

    (*rest)++;
    return line;
}

static char *trim(char *text)
{
    size_t length = strlen(text);

    while (length > 0 && strchr(BLANKS, text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, BLANKS);
}

char *http_format_host(const struct destination *destination)
{
    char *host = destination_format(destination);

    if (destination->port == HTTP_PORT)
        *strrchr(host, ':') = '\0';
    return host;
}

static bool read_request_line(char *line, struct http_request *request, struct buffer *head)
{
    const char *method = strsep(&line, " ");
    const char *target = strsep(&line, " ");
    const char *version = line;

    if (!version || !consists_of(method, TOKEN_CHARACTERS) || strlen(method) >= sizeof(request->method) ||
        strchr(target, '\t') || (strcmp(version, "HTTP/1.1") != 0 && strcmp(version, "HTTP/1.0") != 0))
        return false;
    memcpy(request->method, method, strlen(method) + 1);
    request->old_version = strcmp(version, "HTTP/1.0") == 0;
    request->tunnel = strcasecmp(method, "CONNECT") == 0;
    if (request->tunnel)
        return destination_parse(bytes_of(target), 0, &request->destination);
    if (strncasecmp(target, SCHEME, strlen(SCHEME)) != 0)
        return false;

    struct bytes authority = {target + strlen(SCHEME), strcspn(target + strlen(SCHEME), "/?#")};
    const char *path = authority.data + authority.length;
    if (!destination_parse(authority, HTTP_PORT, &request->destination))
        return false;
    AUTO_FREE char *host = http_format_host(&request->destination);
    buffer_printf(head, "%s %s%.*s %s" LINE_END "Host: %s" LINE_END, method, *path == '/' ? "" : "/",
                  (int)strcspn(path, "#"), path, version, host);
    return true;
}

static bool is_dropped(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(dropped_fields); i++)
        if (strcasecmp(name, dropped_fields[i]) == 0)
            return true;
    return false;
}

static enum egress_outcome read_field(char *line, struct http_request *request, bool *framed,
                                      struct buffer *head)
{
    const char *name = strsep(&line, ":");
    struct destination named;

    if (!line || !consists_of(name, TOKEN_CHARACTERS))
        return EGRESS_MALFORMED;
    const char *value = trim(line);
    /* One address often serves many hosts, and this field picks among them. */
    if (strcasecmp(name, "host") == 0)
        return destination_parse(bytes_of(value), request->destination.port, &named) &&
                       destination_equal(&named, &request->destination)
                   ? EGRESS_ALLOWED
                   : EGRESS_HOST_HEADER;
    if (strcasecmp(name, "content-length") == 0) {
        if (*framed || !consists_of(value, DIGITS) || strlen(value) > MAX_SIZE_DIGITS)
            return EGRESS_MALFORMED;
        request->body_size = strtoull(value, NULL, DECIMAL);
        *framed = true;
    } else if (strcasecmp(name, "transfer-encoding") == 0) {
        if (*framed || strcasecmp(value, "chunked") != 0)
            return EGRESS_MALFORMED;
        request->chunked = *framed = true;
    }
    if (!is_dropped(name))
        buffer_printf(head, "%s: %s" LINE_END, name, value);
    return EGRESS_ALLOWED;
}

static enum egress_outcome read_head(char *rest, struct http_request *request, struct buffer *head)
{
    enum egress_outcome outcome = EGRESS_ALLOWED;
    bool framed = false;

    if (!read_request_line(take_line(&rest), request, head))
        return EGRESS_MALFORMED;
    if (request->tunnel)
        return EGRESS_ALLOWED; /* its fields go nowhere */
    for (char *line; outcome == EGRESS_ALLOWED && *(line = take_line(&rest));)
        outcome = read_field(line, request, &framed, head);
    buffer_append_string(head, "Connection: close" HEAD_END);
    return outcome;
}

size_t http_read_request(struct bytes input, struct http_request *request, struct buffer *head)
{
    size_t length = length_through(input, HEAD_END);

    *request = (struct http_request){.outcome = EGRESS_MALFORMED};
    if (!is_clean((struct bytes){input.data, length ? length : input.length}))
        return input.length;
    if (length == 0)
        return input.length >= HTTP_MAX_HEAD_SIZE ? input.length : 0;

    AUTO_FREE char *copy = xmemdup((struct bytes){input.data, length});
    request->outcome = read_head(copy, request, head);
    return length;
}

/* Chunk extensions are refused: servers disagree on where they end. */
int http_read_chunk_size(struct bytes input, uint64_t *size)
{
    char digits[MAX_SIZE_DIGITS + 1] = "";
    size_t count = 0;

    for (; count < input.length && count < MAX_SIZE_DIGITS && isxdigit((unsigned char)input.data[count]);
         count++)
        digits[count] = input.data[count];
    if (input.length < count + strlen(LINE_END))
        return 0;
    if (count == 0 || memcmp(input.data + count, LINE_END, strlen(LINE_END)) != 0)
        return HTTP_MALFORMED;
    *size = strtoull(digits, NULL, HEXADECIMAL);
    return (int)(count + strlen(LINE_END));
}

int http_read_status(struct bytes input, bool *interim)
{
    const size_t code_offset = strlen("HTTP/1.1 ");
    size_t length = length_through(input, "\n");

    if (length > 0 && (length <= code_offset || memcmp(input.data, "HTTP/", strlen("HTTP/")) != 0))
        return HTTP_MALFORMED;
    *interim = length > 0 && input.data[code_offset] == '1';
    if (*interim)
        length = length_through(input, HEAD_END);
    return length == 0 && input.length >= HTTP_MAX_HEAD_SIZE ? HTTP_MALFORMED : (int)length;
}
