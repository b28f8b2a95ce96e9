/* A client's message. The input is its frames, parted by 0xff, which no JSON text holds. */
#include <stdlib.h>
#include <string.h>

#include "protocol/request_decoder.h"

enum {
    MAX_FRAMES = 8,
    SEPARATOR = 0xff,
    SENDER_COUNT = 3
};

static const struct request_limits limits = {.code_size = KIB, .files_size = KIB};

/* jansson is the second opinion on the decoder's own scanner. */
static void require_same_code(struct bytes frame, const struct decoded_request *request)
{
    AUTO_JSON json_t *parsed = json_loadb(frame.data, frame.length, JSON_ALLOW_NUL, NULL);

    if (parsed && request->op == OP_RUN &&
        !bytes_equal(json_get_bytes(parsed, "code"), buffer_bytes(&request->code)))
        abort();
}

static void decode(const struct bytes *frames, size_t count, enum sender sender)
{
    AUTO_REQUEST struct decoded_request request = {0};
    char digest[DIGEST_SIZE];
    struct error err;

    if (request_decode(frames, count, sender, &limits, &request, &err) < 0) {
        AUTO_RESULT struct result *refusal = result_invalid("%s", err.message);

        if (refusal->error.value.length == 0)
            abort();
        return;
    }
    if (request.file_count != count - 1 || request.input.length > limits.files_size)
        abort();
    require_same_code(frames[0], &request);
    request_digest(&request, digest);

    /* The scheduler must be able to read whatever the broker lets through. */
    AUTO_ARENA struct arena memory = {0};
    struct request typed = {0};
    if (request_read(request.fields, TO_SCHEDULER, &typed, &memory, &err) < 0 || typed.op != request.op ||
        typed.files.count != request.file_count)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes frames[MAX_FRAMES];
    size_t count = 0;

    for (size_t start = 0; start <= size && count < MAX_FRAMES; count++) {
        const uint8_t *end = memchr(data + start, SEPARATOR, size - start);

        frames[count] =
            (struct bytes){(const char *)data + start, end ? (size_t)(end - data) - start : size - start};
        start += frames[count].length + 1;
    }
    decode(frames, count, (enum sender)(size % SENDER_COUNT));

    /* The fuzzer would be slow to find a whole request, so the input also supplies the rest of one. */
    AUTO_FREE char *whole = xasprintf("{\"code\":\"1\",%.*s}", (int)frames[0].length, frames[0].data);
    frames[0] = bytes_of(whole);
    decode(frames, count, SENDER_DEALER);
    return 0;
}
