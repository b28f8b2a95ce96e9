#include "broker/http/server/head.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

static const struct http_pair *find(const struct http_head *head, const char *name)
{
    FOR_EACH (header, head->headers)
        if (strcasecmp(header->name, name) == 0)
            return header;
    return NULL;
}

const char *http_head_get(const struct http_head *head, const char *name)
{
    const struct http_pair *header = find(head, name);

    return header ? header->value : NULL;
}

bool http_head_has_type(const struct http_head *head, const char *name, const char *type)
{
    const char *value = http_head_get(head, name);

    return value && strcspn(value, "; \t") == strlen(type) && strncasecmp(value, type, strlen(type)) == 0;
}

static int check_names(const struct http_head *head, struct error *err)
{
    static const char *const single[] = {"Host",         "Content-Length", "Transfer-Encoding",
                                         "Content-Type", "Authorization",  NULL};

    FOR_EACH (header, head->headers) {
        if (!*header->name || header->name[strspn(header->name, NAME_CHARACTERS)] ||
            strchr(header->value, '\r'))
            return error_set(err, "a header is malformed");
        if (names_contain_any_case(single, bytes_of(header->name)) && find(head, header->name) != header)
            return error_set(err, "the header %s is given twice", header->name);
    }
    return 0;
}

int http_head_check(const struct http_head *head, int64_t *body_size, struct error *err)
{
    const char *length = http_head_get(head, "Content-Length");
    const char *coding = http_head_get(head, "Transfer-Encoding");

    if (check_names(head, err) < 0)
        return -1;
    if (coding && (length || strcasecmp(coding, "chunked") != 0))
        return error_set(err, "send either a Content-Length or \"Transfer-Encoding: chunked\"");
    if (length && (!*length || length[strspn(length, "0123456789")]))
        return error_set(err, "the Content-Length is not a number");
    *body_size = coding ? HTTP_CHUNKED : strtoll(length ? length : "0", NULL, DECIMAL);
    return 0;
}

struct bytes http_unescape(struct bytes text, struct arena *memory)
{
    unsigned char *plain = arena_allocate(memory, text.length + 1);
    size_t length = 0;

    for (size_t i = 0; i < text.length; i++, length++) {
        if (text.data[i] == '%' && i + 2 < text.length &&
            sodium_hex2bin(plain + length, 1, text.data + i + 1, 2, NULL, NULL, NULL) == 0)
            i += 2;
        else
            plain[length] = (unsigned char)text.data[i];
    }
    return (struct bytes){(const char *)plain, length};
}
