/*
 * What the http role does with a request that libmicrohttpd has parsed. The input is its method, path, query
 * name, query value, one header's name and value, its body, and a result to answer with, parted by 0xff.
 */
#include <stdlib.h>
#include <string.h>

#include "broker/http/access.h"
#include "broker/http/answers.h"
#include "broker/http/requests.h"
#include "broker/http/routes.h"
#include "broker/submission.h"
#include "config/config.h"

enum piece {
    METHOD,
    PATH,
    QUERY_NAME,
    QUERY_VALUE,
    HEADER_NAME,
    HEADER_VALUE,
    BODY,
    RESULT,
    PIECE_COUNT
};

enum {
    SEPARATOR = 0xff
};

static void check_access(struct tenant_settings tenant, const struct http_head *head)
{
    const char *digests[] = {HTTP_TOKEN_DIGEST_PREFIX "of no token"};
    char token[HTTP_TOKEN_DIGEST_SIZE];
    int64_t size = 0;

    if (http_head_check(head, &size, IGNORE_ERROR) == 0 && size < HTTP_CHUNKED)
        abort();
    if (access_check(&tenant, head, token, IGNORE_ERROR) == 0 && http_head_get(head, "Origin"))
        abort();
    tenant.http_tokens = (struct texts){digests, COUNT_OF(digests)};
    if (access_check(&tenant, head, token, IGNORE_ERROR) == 0)
        abort();
}

/* No URL or body may turn a route into another operation. */
static void check_request(struct call *call)
{
    CLEANUP(wire_request_release) struct wire_request wire = {0};
    CLEANUP(submission_release) struct submission submission = {0};
    const struct request_limits limits = submission_limits(call->settings);
    const char *op = call->route->op;

    if (call->route->read(call, &wire, IGNORE_ERROR) < 0)
        return;
    submission_decode(&submission, wire.frames.items, wire.frames.count, SENDER_DEALER, &limits);
    if (!submission.fault && op && strcmp(operation_names[submission.op], op) != 0)
        abort();
}

/* A stored result may have been tampered with. */
static void check_answer(const struct call *call, struct bytes result)
{
    const struct bytes parts[] = {result, bytes_of("file")};
    AUTO_MESSAGE struct message *message = message_of_parts(parts, 1 + result.length % 2);
    AUTO_BUFFER struct buffer event = {0};
    struct answer answer = {0};

    call->route->write(call, &(struct wire_reply){.message = message}, &answer);
    answer_append_event(&event, buffer_bytes(&answer.body));

    const char *data = strchr(event.data, '\n') + 1;
    if (memchr(data, '\n', (size_t)(event.data + event.length - data)) != event.data + event.length - 2)
        abort();
    buffer_release(&answer.body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct settings *settings;
    AUTO_BUFFER struct buffer allowed = {0};
    struct bytes pieces[PIECE_COUNT];

    if (!settings && !(settings = config_load(&(struct pipeline_options){.state = "/state"}, IGNORE_ERROR)))
        abort();

    struct call call = {.settings = settings, .tenant = settings->tenants.items, .accepts_events = size % 2};
    for (size_t i = 0, start = 0; i < PIECE_COUNT; i++) {
        const uint8_t *end = start < size ? memchr(data + start, SEPARATOR, size - start) : NULL;
        size_t stop = end ? (size_t)(end - data) : size;

        pieces[i] = arena_copy(&call.memory, (struct bytes){(const char *)data + start, stop - start});
        start = end ? stop + 1 : size;
    }

    struct http_pair query = {pieces[QUERY_NAME].data, pieces[QUERY_VALUE].data};
    struct http_pair header = {pieces[HEADER_NAME].data, pieces[HEADER_VALUE].data};
    const struct http_head head = {pieces[METHOD].data, pieces[PATH].data, {&query, 1}, {&header, 1}};
    check_access(*call.tenant, &head);
    if (routes_find(&head, &call, &allowed) && call.route->read) {
        buffer_append(&call.body, pieces[BODY].data, pieces[BODY].length);
        check_request(&call);
        check_answer(&call, pieces[RESULT]);
    }
    buffer_release(&call.body);
    arena_release(&call.memory);
    return 0;
}
