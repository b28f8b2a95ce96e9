#include "tests/unit/unit.h"

#include <string.h>

#include "executor/egress/inspector.h"
#include "executor/egress/tls.h"

#define GET "GET http://a.test/ HTTP/1.1\r\n"
#define LITERAL(text)          \
    {                          \
        text, sizeof(text) - 1 \
    }
#define NAME_A                 \
    "\0\0\0\x0b\0\x09\0\0\x06" \
    "a.test"

static void the_server_sees_a_head_written_anew(void **state)
{
    const char *text = "POST HTTP://A.test.:80?q#f HTTP/1.1\r\nhost: a.test\r\nUpgrade: h2c\r\nX-A: \t b \r\n"
                       "Proxy-Authorization: c\r\nConnection: keep-alive\r\nContent-Length: 4\r\n\r\nbody";
    AUTO_BUFFER struct buffer head = {0};
    struct http_request request;

    (void)state;
    for (size_t length = 0; length < strlen(text) - strlen("body"); length++)
        assert_int_equal(http_read_request((struct bytes){text, length}, &request, &head), 0);
    assert_int_equal(http_read_request(bytes_of(text), &request, &head), strlen(text) - strlen("body"));
    assert_int_equal(request.outcome, EGRESS_ALLOWED);
    assert_int_equal(request.body_size, 4);
    assert_string_equal(
        head.data,
        "POST /?q HTTP/1.1\r\nHost: a.test\r\nX-A: b\r\nContent-Length: 4\r\nConnection: close\r\n\r\n");
}

static void what_two_parsers_could_read_differently_is_refused(void **state)
{
    static const char *const texts[] = {
        GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        GET "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        GET "Content-Length: +1\r\n\r\n",
        GET "Content-Length: 18446744073709551617\r\n\r\n",
        GET "Transfer-Encoding: gzip, chunked\r\n\r\n",
        GET "Host : b.test\r\n\r\n",
        GET "Host: a.test\r\nHost: b.test\r\n\r\n",
        GET "X: a\r\n Host: b.test\r\n\r\n",
        GET "X: a\nHost: b.test\r\n\r\n",
        GET "X: a\rHost: b.test\r\n\r\n",
        "GET http://a.test/ x HTTP/1.1\r\n\r\n",
        "GET http://a.test/\tx HTTP/1.1\r\n\r\n",
        "GET https://a.test/ HTTP/1.1\r\n\r\n",
        "GET http://a.test:80@b.test/ HTTP/1.1\r\n\r\n",
        "CONNECT a.test HTTP/1.1\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\n",
        "\r\n\r\n",
    };
    struct http_request request;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_BUFFER struct buffer head = {0};

        if (http_read_request(bytes_of(texts[i]), &request, &head) == 0 || request.outcome == EGRESS_ALLOWED)
            fail_msg("not refused: %s", texts[i]);
    }
}

static enum egress_outcome send_chunks(const char *text)
{
    struct inspector inspector = inspector_for(&(struct http_request){.chunked = true});

    while (*text) {
        struct inspection inspection = inspector_send(&inspector, bytes_of(text));

        if (inspection.outcome != EGRESS_ALLOWED)
            return inspection.outcome;
        assert_true(inspection.length > 0);
        text += inspection.length;
    }
    return EGRESS_ALLOWED;
}

static void a_chunked_body_ends_where_it_says(void **state)
{
    (void)state;
    assert_int_equal(send_chunks("A\r\n0\r\n\r\nGET /\r\n0\r\n\r\n"), EGRESS_ALLOWED);
    assert_int_equal(send_chunks("0\r\n\r\nGET"), EGRESS_SECOND_REQUEST);
    assert_int_equal(send_chunks("0\r\nHost: b.test\r\n\r\n"), EGRESS_MALFORMED);
    assert_int_equal(send_chunks("1;x\r\na\r\n"), EGRESS_MALFORMED);
    assert_int_equal(send_chunks("1\r\nabc\r\n"), EGRESS_MALFORMED);
    assert_int_equal(send_chunks("10000000000000001\r\na\r\n"), EGRESS_MALFORMED);
}

/* All lengths here fit one byte. */
static void append_hello(struct buffer *out, struct bytes extensions)
{
    const char fixed[2 + 32 + 1 + 2 + 1 + 1] = {3, 3}; /* through the first byte of the extensions' length */
    size_t length = sizeof(fixed) + 1 + extensions.length;
    const char headers[] = {22, 3, 1, 0, (char)(length + 4), 1, 0, 0, (char)length};

    buffer_append(out, headers, sizeof(headers));
    buffer_append(out, fixed, sizeof(fixed));
    buffer_append(out, &(char){(char)extensions.length}, 1);
    buffer_append(out, extensions.data, extensions.length);
}

static void a_hello_must_name_exactly_the_host(void **state)
{
    static const struct {
        const char *host;
        struct bytes extensions;
        enum egress_outcome outcome;
    } cases[] = {
        {"a.test", LITERAL(NAME_A), EGRESS_ALLOWED},
        {"a.test",
         LITERAL("\0\0\0\x0c\0\x0a\0\0\x07"
                 "A.TEST."),
         EGRESS_ALLOWED},
        {"10.0.0.1", LITERAL(""), EGRESS_ALLOWED},
        {"10.0.0.1", LITERAL(NAME_A), EGRESS_TLS_NAME},
        {"b.test", LITERAL(NAME_A), EGRESS_TLS_NAME},
        {"a.test", LITERAL(""), EGRESS_TLS_NAME},
        {"a.test", LITERAL(NAME_A NAME_A), EGRESS_TLS_NAME},
        {"a.test",
         LITERAL("\0\0\0\x0d\0\x0b\0\0\x08"
                 "a.test\0x"),
         EGRESS_TLS_NAME},
        {"a.test",
         LITERAL("\0\0\0\x0f\0\x0d\0\0\x06"
                 "a.test\0\0\x01x"),
         EGRESS_TLS_NAME},
        {"a.test", LITERAL(NAME_A "\xfe\x0d\0\0"), EGRESS_TLS_NAME},
        {"a.test", LITERAL(NAME_A "\0\x10\0\x05"), EGRESS_NOT_TLS},
    };
    struct destination destination;
    enum egress_outcome outcome;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer hello = {0};

        append_hello(&hello, cases[i].extensions);
        assert_true(destination_parse(bytes_of(cases[i].host), 1, &destination));
        for (size_t length = 0; length < hello.length; length++)
            assert_int_equal(tls_check_hello((struct bytes){hello.data, length}, &destination, &outcome), 0);
        assert_int_equal(tls_check_hello(buffer_bytes(&hello), &destination, &outcome), hello.length);
        assert_int_equal(outcome, cases[i].outcome);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_server_sees_a_head_written_anew),
        cmocka_unit_test(what_two_parsers_could_read_differently_is_refused),
        cmocka_unit_test(a_chunked_body_ends_where_it_says),
        cmocka_unit_test(a_hello_must_name_exactly_the_host),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
