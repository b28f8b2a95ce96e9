#include "broker/zmtp.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

/* From ZeroMQ's RFCs 13, 15, 26 and 37. */
enum {
    LONG_MARK = 0xff, /* starts a greeting, and in 1.0 a length of 8 bytes */
    SIGNATURE_SIZE = 10,
    OLD_GREETING_SIZE = 12,
    GREETING_SIZE = 64,
    REVISION_1_0 = 0,
    REVISION_2_0 = 1,
    FLAG_LONG = 1 << 1,
    FLAG_COMMAND = 1 << 2,
    SHORT_HEADER_SIZE = 2,
    LONG_HEADER_SIZE = 9,
    WELCOME_SIZE = 168,
    /* Where a CURVE server names its second command, READY or ERROR. */
    VERDICT_OFFSET = GREETING_SIZE + SHORT_HEADER_SIZE + WELCOME_SIZE + SHORT_HEADER_SIZE,
    PONG_SIZE = 5,
    PING_TTL_SIZE = 2,
    MAX_PING_CONTEXT = 16
};

static uint64_t read_length(const unsigned char *bytes)
{
    uint64_t length;

    memcpy(&length, bytes, sizeof(length));
    return be64toh(length);
}

/* HELLO and INITIATE; or READY; or, before 3.0, the routing id. */
static bool is_in_handshake(const struct zmtp_scanner *scanner)
{
    return scanner->frame_count <= (scanner->encrypted ? 2U : 1U);
}

static bool begin_frame(struct zmtp_scanner *scanner, uint64_t size, size_t *cost)
{
    scanner->header_length = 0;
    scanner->content_left = size;
    scanner->frame_count++;
    if (is_in_handshake(scanner))
        return size <= ZMTP_MAX_HANDSHAKE_FRAME;
    *cost += ZMTP_FRAME_OVERHEAD;
    return !scanner->encrypted || scanner->admitted;
}

/* A length, which counts the flags that follow it. */
static bool take_header_1(struct zmtp_scanner *scanner, size_t *cost)
{
    const unsigned char *header = scanner->header;
    bool is_long = header[0] == LONG_MARK;

    if (scanner->header_length < (is_long ? LONG_HEADER_SIZE + 1 : SHORT_HEADER_SIZE))
        return true;

    uint64_t length = is_long ? read_length(header + 1) : header[0];
    return length > 0 && begin_frame(scanner, length - 1, cost);
}

/* Flags, then a length. */
static bool take_header_2(struct zmtp_scanner *scanner, size_t *cost)
{
    const unsigned char *header = scanner->header;
    bool is_long = header[0] & FLAG_LONG;

    if (scanner->header_length < (is_long ? LONG_HEADER_SIZE : SHORT_HEADER_SIZE))
        return true;
    return begin_frame(scanner, is_long ? read_length(header + 1) : header[1], cost);
}

static bool take_greeting(struct zmtp_scanner *scanner, size_t *cost)
{
    const unsigned char *header = scanner->header;

    /* The oldest peers send none: this is their first frame. */
    if (header[0] != LONG_MARK ||
        (scanner->header_length == SIGNATURE_SIZE && !(header[SIGNATURE_SIZE - 1] & 1))) {
        scanner->framing = ZMTP_1;
        return !scanner->encrypted && take_header_1(scanner, cost);
    }
    if (scanner->header_length <= SIGNATURE_SIZE)
        return true;

    unsigned revision = header[SIGNATURE_SIZE];
    scanner->framing = revision == REVISION_1_0 ? ZMTP_1 : ZMTP_2;
    scanner->content_left =
        (revision <= REVISION_2_0 ? OLD_GREETING_SIZE : GREETING_SIZE) - scanner->header_length;
    scanner->header_length = 0;
    return !scanner->encrypted || revision > REVISION_2_0;
}

bool zmtp_scan(struct zmtp_scanner *scanner, struct bytes input, size_t *cost)
{
    static bool (*const take_header[])(struct zmtp_scanner *, size_t *) = {
        [ZMTP_GREETING] = take_greeting, [ZMTP_1] = take_header_1, [ZMTP_2] = take_header_2};

    for (size_t at = 0; at < input.length;) {
        size_t content = (size_t)MIN(scanner->content_left, input.length - at);

        at += content;
        scanner->content_left -= content;
        *cost += is_in_handshake(scanner) ? 0 : content;
        if (at == input.length)
            break;
        scanner->header[scanner->header_length++] = (unsigned char)input.data[at++];
        if (!take_header[scanner->framing](scanner, cost))
            return false;
    }
    return true;
}

static void follow_handshake(struct zmtp_scanner *scanner, struct bytes output)
{
    const size_t end = VERDICT_OFFSET + sizeof(scanner->verdict);

    for (size_t i = 0; i < output.length && scanner->answered_size < end; i++, scanner->answered_size++)
        if (scanner->answered_size >= VERDICT_OFFSET)
            scanner->verdict[scanner->answered_size - VERDICT_OFFSET] = output.data[i];
    scanner->admitted = memcmp(scanner->verdict, "\5READY", sizeof(scanner->verdict)) == 0;
    scanner->refused = scanner->answered_size == end && !scanner->admitted;
}

/*
 * A PING never becomes a message, so nothing else would take its cost back, and CURVE hides it. Its PONG
 * shows by its size. One that is missed because it travels with a reply stays on the count.
 */
size_t zmtp_scan_answer(struct zmtp_scanner *scanner, struct bytes output)
{
    size_t least = PONG_SIZE + (scanner->encrypted ? ZMTP_CURVE_OVERHEAD : 0);
    size_t size = output.length - SHORT_HEADER_SIZE;

    if (scanner->encrypted && !scanner->admitted) {
        follow_handshake(scanner, output);
        return 0;
    }
    if (output.length < SHORT_HEADER_SIZE + least || size > least + MAX_PING_CONTEXT ||
        (unsigned char)output.data[1] != size || (!scanner->encrypted && output.data[0] != FLAG_COMMAND))
        return 0;
    /* libzmq also gives the longest PONG to a PING that is too short. */
    return ZMTP_FRAME_OVERHEAD + (size == least + MAX_PING_CONTEXT ? least : size + PING_TTL_SIZE);
}

bool zmtp_is_between_frames(const struct zmtp_scanner *scanner)
{
    return scanner->header_length == 0 && scanner->content_left == 0;
}
