/* Which names and addresses a profile permits. Nothing here opens a connection. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "executor/egress/allow_list.h"
#include "executor/egress/proxy.h"

static struct address address_of(const char *text)
{
    struct address address;

    assert_true(address_parse(text, &address));
    return address;
}

static void only_public_addresses_are_global(void **state)
{
    // clang-format off
    static const char *const global[] = {
        "1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255", "128.0.0.0",
        "169.253.255.255", "169.255.0.0", "172.15.255.255", "172.32.0.0", "192.167.255.255", "192.169.0.0",
        "198.17.255.255", "198.20.0.0", "223.255.255.255", "2001:200::1", "2a00::1", "::ffff:11.0.0.1",
        "64:ff9b::11.0.0.1",
    };
    static const char *const not_global[] = {
        "0.0.0.0", "0.255.255.255", "10.0.0.0", "10.255.255.255", "100.64.0.0", "100.100.100.200",
        "100.127.255.255", "127.0.0.1", "127.255.255.255", "168.63.129.16", "169.254.169.254", "172.16.0.0",
        "172.31.255.255", "192.0.0.192", "192.0.2.1", "192.88.99.1", "192.168.0.0", "198.18.0.0",
        "198.19.255.255", "198.51.100.1", "203.0.113.1", "224.0.0.1", "240.0.0.1", "255.255.255.255", "::", "::1",
        "::11.0.0.1", "::ffff:127.0.0.1", "::ffff:a9fe:a9fe", "::ffff:0:127.0.0.1", "64:ff9b::10.0.0.1",
        "64:ff9b:1::1", "100::1", "2001::1", "2001:1ff::1", "2001:db8::1", "2002:7f00:1::", "3fff::1", "5f00::1",
        "fc00::1", "fd00:ec2::254", "fe80::1", "fec0::1", "ff02::1",
    };
    // clang-format on

    (void)state;
    for (size_t i = 0; i < COUNT_OF(global) + COUNT_OF(not_global); i++) {
        const char *text = i < COUNT_OF(global) ? global[i] : not_global[i - COUNT_OF(global)];
        struct address address = address_of(text);

        if (address_is_global(&address) != (i < COUNT_OF(global)))
            fail_msg("%s is in the wrong class", text);
    }
}

static void a_private_address_is_dialled_only_where_listed(void **state)
{
    static const struct {
        const char *address;
        uint16_t port;
        bool allowed;
    } cases[] = {
        {"11.0.0.1", 1, true},  {"10.1.255.255", 1, true},  {"::ffff:10.1.0.1", 1, true},
        {"10.2.0.0", 1, false}, {"192.168.0.5", 443, true}, {"192.168.0.5", 80, false},
        {"fd00::1", 1, true},   {"127.0.0.1", 1, false},    {"169.254.169.254", 80, false},
    };
    const struct network_settings network = {
        .allow = {(const char *[]){"192.168.0.5:443"}, 1},
        .private_addresses = {(const char *[]){"10.1.0.0/16", "::/0"}, 2}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = address_of(cases[i].address);

        if (allow_list_may_dial(&network, &address, cases[i].port) != cases[i].allowed)
            fail_msg("%s port %u", cases[i].address, cases[i].port);
    }
}

static void malformed_subnets_are_refused(void **state)
{
    static const char *const texts[] = {"",           "10",          "10.0.0.0/",    "10.0.0.0/33", "::/129",
                                        "10.0.0.1/8", "10.0.0.0/-8", "10.0.0.0/8/8", "010.0.0.0/8", "host/8"};
    struct subnet subnet;
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(subnet_parse(texts[i], &subnet, &err), -1);
}

static void a_destination_has_one_spelling_or_is_refused(void **state)
{
    // clang-format off
    static const char *const spellings[][2] = {
        {"API.Example.ORG.:0443", "api.example.org:443"}, {"a_b-1.test", "a_b-1.test:80"},
        {"[0:0::1]:8", "[::1]:8"}, {"[::1]", "[::1]:80"}, {"[::FFFF:10.0.0.1]:1", "10.0.0.1:1"},
    };
    static const char *const refused[] = {
        "", ":80", ".", "a.test:", "a.test:0", "a.test:65536", "a.test:+80", "a.test:80:80", "a..test", ".a.test",
        "a.test..", "2130706433", "127.1", "0x7f.0.0.1", "0x7f000001", "0177.0.0.1", "user@a.test", "a.test#b.test",
        "a.test\\b.test", "a%2etest", "a test", "\xd0\xb0.test", "::1", "[a.test]", "[10.0.0.1]", "[fe80::1%lo]", "[]",
        "*.a.test", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.test",
    };
    // clang-format on
    struct destination destination;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_true(destination_parse(bytes_of(spellings[i][0]), HTTP_PORT, &destination));
        AUTO_FREE char *text = destination_format(&destination);
        assert_string_equal(text, spellings[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (destination_parse(bytes_of(refused[i]), HTTP_PORT, &destination))
            fail_msg("%s was read", refused[i]);
    assert_false(destination_parse((struct bytes){"a.test\0b", sizeof("a.test\0b") - 1}, 1, &destination));
}

static void a_wildcard_covers_whole_labels_beneath_its_name(void **state)
{
    static const struct {
        const char *text;
        bool allowed;
    } cases[] = {
        {"a.example.org:443", true}, {"a.b.example.org:443", true}, {"example.org:443", false},
        {"aexample.org:443", false}, {"a.example.org:80", false},   {"a.example.org.test:443", false},
    };
    const struct network_settings network = {.allow = {(const char *[]){"*.Example.org:443"}, 1}};
    struct destination destination;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(destination_parse(bytes_of(cases[i].text), 0, &destination));
        assert_int_equal(allow_list_has(&network, &destination), cases[i].allowed);
    }
}

/* A bit for each thing that it could do. */
static int probe(void)
{
    return (socket(AF_INET, SOCK_STREAM, 0) >= 0) | (socket(AF_UNIX, SOCK_STREAM, 0) >= 0) << 1 |
           (socket(AF_INET, SOCK_DGRAM, 0) >= 0) << 2 | (open("/etc/passwd", O_RDONLY) >= 0) << 3;
}

static int probe_in_child(bool confined)
{
    struct error err;
    int status = 0;
    pid_t pid = fork();

    if (pid == 0)
        _exit(confined && proxy_confine(&err) < 0 ? 0 : probe());
    waitpid(pid, &status, 0);
    return WEXITSTATUS(status);
}

static void the_proxy_can_make_tcp_sockets_and_nothing_else(void **state)
{
    (void)state;
    assert_int_equal(probe_in_child(false), 0xf);
    assert_int_equal(probe_in_child(true), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_public_addresses_are_global),
        cmocka_unit_test(a_private_address_is_dialled_only_where_listed),
        cmocka_unit_test(malformed_subnets_are_refused),
        cmocka_unit_test(a_destination_has_one_spelling_or_is_refused),
        cmocka_unit_test(a_wildcard_covers_whole_labels_beneath_its_name),
        cmocka_unit_test(the_proxy_can_make_tcp_sockets_and_nothing_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
