/* A tunnel's first bytes: raw, and as the extensions of a hello that is cut into records of some size. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "executor/egress/tls.h"

enum {
    MAX_EXTENSIONS_SIZE = 4096,
    FIXED_SIZE = 2 + 32 + 1 + 2 + 1 /* version, random number, and three empty lists */
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static enum egress_outcome judge(struct bytes bytes)
{
    static const struct destination destination = {"a", 443};
    AUTO_FREE char *exact = xmalloc(bytes.length);
    enum egress_outcome outcome;
    enum egress_outcome early;

    memcpy(exact, bytes.data, bytes.length);
    size_t length = tls_check_hello((struct bytes){exact, bytes.length}, &destination, &outcome);
    require(length <= bytes.length);
    tls_is_retry_request((struct bytes){exact, bytes.length});
    if (outcome == EGRESS_ALLOWED)
        require(length > 0 && tls_check_hello((struct bytes){exact, length - 1}, &destination, &early) == 0);
    return outcome;
}

static void append_number(struct buffer *out, size_t number, size_t size)
{
    while (size-- > 0)
        buffer_append(out, &(char){(char)(number >> size * CHAR_BIT)}, 1);
}

static enum egress_outcome judge_in_records(struct bytes message, size_t record_size)
{
    AUTO_BUFFER struct buffer records = {0};

    for (size_t done = 0; done < message.length; done += record_size) {
        size_t length = MIN(record_size, message.length - done);

        buffer_append_string(&records, "\x16\x03\x01");
        append_number(&records, length, 2);
        buffer_append(&records, message.data + done, length);
    }
    return judge(buffer_bytes(&records));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer message = {0};

    if (size == 0 || size > MAX_EXTENSIONS_SIZE)
        return 0;
    judge((struct bytes){(const char *)data, size});

    append_number(&message, 1, 1);
    append_number(&message, FIXED_SIZE + 2 + size - 1, 3);
    buffer_append(&message, (char[FIXED_SIZE]){0}, FIXED_SIZE);
    append_number(&message, size - 1, 2);
    buffer_append(&message, data + 1, size - 1);
    enum egress_outcome whole = judge_in_records(buffer_bytes(&message), message.length);
    require(whole == judge_in_records(buffer_bytes(&message), 1 + (size_t)data[0]));
    require(whole != EGRESS_ALLOWED || memchr(data + 1, 'a', size - 1) || memchr(data + 1, 'A', size - 1));
    return 0;
}
