/* A job's plain HTTP, and a server's answer. What goes on must be one head, for the host that was checked. */
#include <stdlib.h>
#include <string.h>

#include "executor/egress/inspector.h"

/* The first byte picks one, so that the fuzzer need not find the request line to get past it. */
static const char *const openings[] = {
    "",
    "CONNECT ",
    "GET http://",
    "POST http://a.test/ HTTP/1.1\r\n",
    "POST http://a.test/ HTTP/1.1\r\nHost:",
    "POST http://a.test/ HTTP/1.1\r\nContent-Length:",
    "POST http://a.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
    "GET http://a.test/ HTTP/1.1\r\n\r\nHTTP/1.1 ",
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_spelling(const struct destination *destination)
{
    AUTO_FREE char *text = destination_format(destination);
    struct destination again;

    require(!text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]")]);
    require(destination_parse(bytes_of(text), 0, &again) && destination_equal(destination, &again));
}

static void check_head(struct bytes head, const struct destination *destination)
{
    const char *host = strcasestr(head.data, "\nhost:");
    struct destination named;

    require(strstr(head.data, "\r\n\r\n") == head.data + head.length - strlen("\r\n\r\n"));
    require(host && !strcasestr(host + 1, "\nhost:"));
    host += strlen("\nhost: ");
    require(destination_parse((struct bytes){host, strcspn(host, "\r")}, HTTP_PORT, &named));
    require(destination_equal(&named, destination));
}

/* The bytes arrive `step` at a time. Returns how many passed. */
static size_t feed(const struct http_request *request, struct bytes input, size_t step, bool sending)
{
    struct inspector inspector = inspector_for(request);
    size_t passed = 0;

    for (size_t arrived = 0; arrived < input.length;) {
        arrived = input.length - arrived > step ? arrived + step : input.length;
        while (passed < arrived) {
            struct bytes waiting = {input.data + passed, arrived - passed};
            struct inspection inspection =
                (sending ? inspector_send : inspector_receive)(&inspector, waiting);

            require(inspection.length <= waiting.length);
            if (inspection.outcome != EGRESS_ALLOWED)
                return passed;
            if (inspection.length == 0)
                break;
            passed += inspection.length;
        }
    }
    return passed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer head = {0};
    struct http_request request;

    if (size < 2)
        return 0;
    struct bytes opening = bytes_of(openings[data[0] % COUNT_OF(openings)]);
    size_t total = opening.length + size - 1;
    AUTO_FREE char *text = xmalloc(total); /* no spare byte, so that reading one too many shows */
    memcpy(text, opening.data, opening.length);
    memcpy(text + opening.length, data + 1, size - 1);

    size_t length = http_read_request((struct bytes){text, total}, &request, &head);
    require(length <= total);
    if (request.destination.host[0])
        check_spelling(&request.destination);
    if (length == 0 || request.outcome != EGRESS_ALLOWED || request.tunnel)
        return 0;
    check_head(buffer_bytes(&head), &request.destination);

    struct bytes rest = {text + length, total - length};
    size_t sent = feed(&request, rest, SIZE_MAX, true);
    require(request.chunked || sent <= request.body_size);
    require(sent == feed(&request, rest, 1, true));
    require(feed(&request, rest, SIZE_MAX, false) == feed(&request, rest, 1, false));
    return 0;
}
