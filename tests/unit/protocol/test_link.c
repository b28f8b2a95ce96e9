/* A link on one end of a real socket pair. The test writes raw bytes to the other, or puts a link there too.
 */
#include "common/clock.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/buffer.h"
#include "protocol/link.h"

#define PING "{\"type\":\"ping\"}"
#define MAX_SIZE (8 * MIB)
#define MORE_THAN_A_SOCKET_HOLDS (4 * MIB)

enum {
    MAX_MESSAGES = 8,
    LONG_WAIT_MS = 60000
};

/* One end of the pair, and what its link has reported. */
struct end {
    int fd; /* until a link takes it over */
    struct link *link;
    struct message *messages[MAX_MESSAGES];
    size_t count;
    size_t idles;
    size_t closes;
    struct error why; /* empty if the peer simply closed */
    bool delete_on_message;
    bool delete_on_idle;
    bool delete_on_close;
};

struct pair {
    struct event_base *loop;
    struct end near;
    struct end far;
};

static void delete_link(struct end *end)
{
    link_delete(end->link);
    end->link = NULL;
}

static void on_message(void *context, struct message *message)
{
    struct end *end = context;

    assert_true(end->count < MAX_MESSAGES);
    end->messages[end->count++] = message;
    if (end->delete_on_message)
        delete_link(end);
}

static void on_idle(void *context)
{
    struct end *end = context;

    end->idles++;
    if (end->delete_on_idle)
        delete_link(end);
}

static void on_close(void *context, const struct error *why)
{
    struct end *end = context;

    end->closes++;
    if (why)
        end->why = *why;
    if (end->delete_on_close)
        delete_link(end);
}

static void attach(struct pair *pair, struct end *end, struct link_options options)
{
    if (options.trust == 0)
        options.trust = LINK_UNTRUSTED;
    if (options.max_message_size == 0)
        options.max_message_size = MAX_SIZE;
    options.on_message = on_message;
    options.on_idle = on_idle;
    options.on_close = on_close;
    options.context = end;
    end->link = link_new(pair->loop, fd_take(&end->fd), &options);
}

static void connect_ends(struct pair *pair)
{
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds), 0);
    pair->near = (struct end){.fd = fds[0]};
    pair->far = (struct end){.fd = fds[1]};
}

static void release_end(struct end *end)
{
    delete_link(end);
    fd_close(&end->fd);
    while (end->count > 0)
        message_delete(end->messages[--end->count]);
}

static int pair_new(void **state)
{
    struct pair *pair = xcalloc(1, sizeof(*pair));

    pair->loop = event_base_new();
    *state = pair;
    pair->near.fd = pair->far.fd = -1;
    return 0;
}

static int pair_delete(void **state)
{
    struct pair *pair = *state;

    release_end(&pair->near);
    release_end(&pair->far);
    event_base_free(pair->loop);
    free(pair);
    return 0;
}

/* A new socket pair, with a link at the near end only. */
static struct pair *one_link(void **state, struct link_options options)
{
    struct pair *pair = *state;

    release_end(&pair->near);
    release_end(&pair->far);
    connect_ends(pair);
    attach(pair, &pair->near, options);
    return pair;
}

/* `options` are those of the near end. */
static struct pair *two_links(void **state, struct link_options options)
{
    struct pair *pair = one_link(state, options);

    attach(pair, &pair->far, (struct link_options){0});
    return pair;
}

/* A Unix socket has no delay, so this does all that can be done. */
static void run_loop(struct pair *pair)
{
    assert_true(event_base_loop(pair->loop, EVLOOP_NONBLOCK) >= 0);
}

static json_t *header_of(const char *type)
{
    return json_pack("{ss}", "type", type);
}

/* Written out here, so that a change to the format on the wire fails these tests. */
static void append_number(struct buffer *out, size_t number)
{
    const unsigned char bytes[] = {number & 0xff, number >> 8 & 0xff, number >> 16 & 0xff,
                                   number >> 24 & 0xff};

    buffer_append(out, bytes, sizeof(bytes));
}

static void append_piece(struct buffer *out, const char *text)
{
    append_number(out, strlen(text));
    buffer_append_string(out, text);
}

/* `part` may be NULL. */
static void append_message(struct buffer *out, const char *header, const char *part)
{
    append_number(out,
                  MESSAGE_NUMBER_SIZE + strlen(header) + (part ? MESSAGE_NUMBER_SIZE + strlen(part) : 0));
    append_number(out, 0);
    append_piece(out, header);
    if (part)
        append_piece(out, part);
}

static void write_raw(struct pair *pair, const char *data, size_t length)
{
    assert_int_equal(write(pair->far.fd, data, length), length);
}

static void write_message(struct pair *pair, const char *header, const char *part)
{
    AUTO_BUFFER struct buffer raw = {0};

    append_message(&raw, header, part);
    write_raw(pair, raw.data, raw.length);
}

static void assert_refused(const struct end *end, const char *words)
{
    assert_int_equal(end->count, 0);
    assert_int_equal(end->closes, 1);
    if (!strstr(end->why.message, words))
        fail_msg("\"%s\" does not say \"%s\"", end->why.message, words);
}

static void assert_closed_without_fault(const struct end *end)
{
    assert_int_equal(end->closes, 1);
    assert_string_equal(end->why.message, "");
}

/* No stretch of it equals a nearby one, so bytes that are lost or repeated show. */
static char *new_large_part(void)
{
    uint32_t *words = xmalloc(MORE_THAN_A_SOCKET_HOLDS);

    for (uint32_t i = 0; i < MORE_THAN_A_SOCKET_HOLDS / sizeof(*words); i++)
        words[i] = i;
    return (char *)words;
}

static void send_large(struct link *link)
{
    AUTO_FREE char *large = new_large_part();

    link_send(link, header_of("large"), &(struct bytes){large, MORE_THAN_A_SOCKET_HOLDS}, 1);
}

/* Sends the writing end of a new pipe, and returns the reading end. */
static int send_pipe(struct link *link)
{
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
    struct fd_list fds = {{ends[1]}, 1};
    link_send_fds(link, header_of("pipe"), &fds);
    assert_int_equal(fds.count, 0);
    return ends[0];
}

static bool has_no_writer(int reader)
{
    char byte;

    return read(reader, &byte, 1) == 0;
}

static void assert_carries_pipe(const struct message *message, int reader)
{
    char byte;

    assert_int_equal(message->fds.count, 1);
    assert_true(fcntl(message->fds.fds[0], F_GETFD) & FD_CLOEXEC);
    assert_int_equal(write(message->fds.fds[0], "x", 1), 1);
    assert_int_equal(read(reader, &byte, 1), 1);
}

static void parts_arrive_whole_and_in_order(void **state)
{
    struct pair *pair = two_links(state, (struct link_options){0});
    const struct bytes parts[] = {bytes_of("first"), bytes_of(""), {"a\0\xff", 3}};

    link_send(pair->far.link, json_pack("{sssi}", "type", "job", "number", 7), parts, COUNT_OF(parts));
    link_send(pair->far.link, header_of("ping"), NULL, 0);
    assert_int_equal(pair->near.count, 0);
    run_loop(pair);

    assert_int_equal(pair->near.count, 2);
    const struct message *job = pair->near.messages[0];
    assert_string_equal(job->type, "job");
    assert_int_equal(json_integer_value(json_object_get(job->header, "number")), 7);
    assert_int_equal(job->part_count, COUNT_OF(parts));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_true(bytes_equal(message_part(job, i), parts[i]));
    assert_string_equal(pair->near.messages[1]->type, "ping");
    assert_int_equal(pair->near.messages[1]->part_count, 0);
}

static void a_message_is_written_in_the_documented_format(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});
    AUTO_BUFFER struct buffer expected = {0};
    char written[KIB];

    append_message(&expected, PING, "part");
    link_send(pair->near.link, header_of("ping"), &(struct bytes){"part", 4}, 1);
    assert_int_equal(read(pair->far.fd, written, sizeof(written)), expected.length);
    assert_memory_equal(written, expected.data, expected.length);
}

static void a_message_that_comes_byte_by_byte_is_delivered_with_its_last(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});
    AUTO_BUFFER struct buffer raw = {0};

    append_message(&raw, PING, "part");
    for (size_t i = 0; i < raw.length; i++) {
        assert_int_equal(pair->near.count, 0);
        write_raw(pair, raw.data + i, 1);
        run_loop(pair);
    }
    assert_int_equal(pair->near.count, 1);
    assert_true(bytes_equal(message_part(pair->near.messages[0], 0), bytes_of("part")));
}

static void one_read_delivers_every_whole_message_and_then_reports_idle(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});
    AUTO_BUFFER struct buffer raw = {0};
    const char *const parts[] = {"one", "two", "three"};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        append_message(&raw, PING, parts[i]);
    write_raw(pair, raw.data, raw.length - 1);
    run_loop(pair);
    assert_int_equal(pair->near.count, 2);
    assert_int_equal(pair->near.idles, 1);

    write_raw(pair, raw.data + raw.length - 1, 1);
    run_loop(pair);
    assert_int_equal(pair->near.count, COUNT_OF(parts));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_true(bytes_equal(message_part(pair->near.messages[i], 0), bytes_of(parts[i])));
}

static void a_backlog_drains_in_order_once_the_peer_reads_again(void **state)
{
    struct pair *pair = two_links(state, (struct link_options){0});
    AUTO_FREE char *large = new_large_part();

    send_large(pair->far.link);
    link_send(pair->far.link, header_of("after"), NULL, 0);
    assert_true(link_backlog(pair->far.link) > 0);
    assert_false(link_flush(pair->far.link, 0));
    assert_int_equal(pair->near.count, 0);

    run_loop(pair);
    assert_int_equal(link_backlog(pair->far.link), 0);
    assert_int_equal(pair->near.count, 2);
    assert_true(bytes_equal(message_part(pair->near.messages[0], 0),
                            (struct bytes){large, MORE_THAN_A_SOCKET_HOLDS}));
    assert_string_equal(pair->near.messages[1]->type, "after");
}

static void a_new_message_does_not_overtake_the_backlog(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});
    char scrap[64 * KIB];

    send_large(pair->near.link);
    while (read(pair->far.fd, scrap, sizeof(scrap)) > 0)
        continue;
    size_t before = link_backlog(pair->near.link);
    link_send(pair->near.link, header_of("ping"), NULL, 0);
    assert_int_equal(link_backlog(pair->near.link),
                     before + MESSAGE_PREFIX_SIZE + MESSAGE_NUMBER_SIZE + strlen(PING));
}

static void a_large_message_holds_up_its_own_lane_and_no_other(void **state)
{
    const struct link_options trusted = {.trust = LINK_TRUSTED};
    const char *const order[] = {"other", "large", "behind"};
    struct pair *pair = one_link(state, trusted);
    AUTO_FREE char *content = new_large_part();
    struct bytes part = {content, MORE_THAN_A_SOCKET_HOLDS};
    struct message *owner = message_of_parts(&part, 1);

    attach(pair, &pair->far, trusted);
    link_send_in_lane(pair->near.link, "loud", header_of("large"), owner->parts, 1, owner);
    message_delete(owner); /* the link has it now */
    link_send_in_lane(pair->near.link, "loud", header_of("behind"), NULL, 0, NULL);
    event_base_loop(pair->loop, EVLOOP_ONCE);
    assert_true(link_lane_backlog(pair->near.link, "loud") > 0);
    link_send_in_lane(pair->near.link, "quiet", header_of("other"), NULL, 0, NULL);
    run_loop(pair);

    assert_int_equal(pair->far.count, COUNT_OF(order));
    for (size_t i = 0; i < COUNT_OF(order); i++)
        assert_string_equal(pair->far.messages[i]->type, order[i]);
    assert_true(bytes_equal(pair->far.messages[1]->parts[0], part));
    assert_int_equal(link_backlog(pair->near.link), 0);
}

static void a_slow_lane_rests_between_slices_and_holds_up_no_other(void **state)
{
    const struct link_options trusted = {.trust = LINK_TRUSTED};
    struct pair *pair = one_link(state, trusted);
    AUTO_FREE char *content = new_large_part();
    struct bytes part = {content, MORE_THAN_A_SOCKET_HOLDS};
    int64_t start_us = clock_monotonic_us();

    attach(pair, &pair->far, trusted);
    link_send_in_lane(pair->near.link, "fast", header_of("fast"), &part, 1, NULL);
    link_send_in_lane(pair->near.link, "slow", header_of("slow"), &part, 1, NULL);
    link_slow_lane(pair->near.link, "slow");
    while (pair->far.count < 2)
        event_base_loop(pair->loop, EVLOOP_ONCE);

    assert_string_equal(pair->far.messages[0]->type, "fast");
    assert_true(bytes_equal(pair->far.messages[1]->parts[0], part));
    /* Only a lower bound, of 64 MB a second, so no load on the host can fail it. */
    assert_true(clock_monotonic_us() - start_us > (int64_t)part.length / 64);
}

static void an_untrusted_peer_cannot_send_slices(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){.trust = LINK_TRUSTED});
    AUTO_FREE char *content = new_large_part();

    attach(pair, &pair->far, (struct link_options){0});
    link_send_in_lane(pair->near.link, "loud", header_of("large"),
                      &(struct bytes){content, MORE_THAN_A_SOCKET_HOLDS}, 1, NULL);
    while (pair->far.closes + pair->far.count == 0)
        event_base_loop(pair->loop, EVLOOP_ONCE);
    assert_int_equal(pair->far.count, 0);
}

static void flush_writes_the_backlog_without_the_loop(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});
    char scrap[64 * KIB];

    while (link_backlog(pair->near.link) == 0)
        link_send(pair->near.link, header_of("ping"), NULL, 0);
    while (read(pair->far.fd, scrap, sizeof(scrap)) > 0)
        continue;
    assert_true(link_flush(pair->near.link, LONG_WAIT_MS));
    assert_int_equal(link_backlog(pair->near.link), 0);
    assert_true(read(pair->far.fd, scrap, sizeof(scrap)) > 0);
}

static void a_message_may_have_many_parts_but_not_too_many(void **state)
{
    struct pair *pair = two_links(state, (struct link_options){0});
    AUTO_FREE struct bytes *parts = xcalloc(MESSAGE_MAX_PARTS + 1, sizeof(*parts));

    for (size_t i = 0; i <= MESSAGE_MAX_PARTS; i++)
        parts[i] = bytes_of("x");
    link_send(pair->far.link, header_of("most"), parts, MESSAGE_MAX_PARTS);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);
    assert_int_equal(pair->near.messages[0]->part_count, MESSAGE_MAX_PARTS);

    two_links(state, (struct link_options){0});
    link_send(pair->far.link, header_of("more"), parts, MESSAGE_MAX_PARTS + 1);
    run_loop(pair);
    assert_refused(&pair->near, "parts do not fit");
}

static void descriptors_arrive_with_their_own_message(void **state)
{
    struct pair *pair = two_links(state, (struct link_options){.accept_fds = true});

    link_send(pair->far.link, header_of("ping"), NULL, 0);
    AUTO_CLOSE int first = send_pipe(pair->far.link);
    send_large(pair->far.link);
    AUTO_CLOSE int queued = send_pipe(pair->far.link);
    run_loop(pair);

    assert_int_equal(pair->near.count, 4);
    assert_int_equal(pair->near.messages[0]->fds.count, 0);
    assert_carries_pipe(pair->near.messages[1], first);
    assert_int_equal(pair->near.messages[2]->fds.count, 0);
    assert_carries_pipe(pair->near.messages[3], queued);

    /* The sender kept no copy. */
    release_end(&pair->near);
    assert_true(has_no_writer(first));
    assert_true(has_no_writer(queued));
}

static void descriptors_are_refused_unless_asked_for(void **state)
{
    struct pair *pair = two_links(state, (struct link_options){0});
    AUTO_CLOSE int reader = send_pipe(pair->far.link);

    run_loop(pair);
    assert_refused(&pair->near, "without its descriptors");
    assert_true(has_no_writer(reader));
}

static void refusing_descriptors_also_closes_those_sent_ahead(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){.accept_fds = true});
    AUTO_BUFFER struct buffer raw = {0};
    int ends[2];

    assert_int_equal(pipe2(ends, O_CLOEXEC | O_NONBLOCK), 0);
    AUTO_CLOSE int reader = ends[0];
    struct fd_list unannounced = {{ends[1]}, 1};
    append_message(&raw, PING, NULL);
    assert_int_equal(io_send(pair->far.fd, &(struct iovec){raw.data, raw.length}, 1, &unannounced),
                     raw.length);
    fd_list_close(&unannounced);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);
    assert_false(has_no_writer(reader));

    link_refuse_fds(pair->near.link);
    assert_true(has_no_writer(reader));
    attach(pair, &pair->far, (struct link_options){0});
    AUTO_CLOSE int later = send_pipe(pair->far.link);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);
    assert_int_equal(pair->near.closes, 1);
    assert_true(has_no_writer(later));
}

static void descriptors_that_are_never_sent_are_closed(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});
    AUTO_CLOSE int dropped = send_pipe(NULL);

    assert_true(has_no_writer(dropped));
    send_large(pair->near.link);
    AUTO_CLOSE int queued = send_pipe(pair->near.link);
    assert_false(has_no_writer(queued));
    delete_link(&pair->near);
    assert_true(has_no_writer(queued));
}

static void a_message_over_the_size_limit_is_refused_from_its_prefix_alone(void **state)
{
    const size_t limit = MESSAGE_NUMBER_SIZE + strlen(PING);
    struct pair *pair = one_link(state, (struct link_options){.max_message_size = limit});

    write_message(pair, PING, NULL);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);

    const size_t sizes[] = {0, limit + 1, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        AUTO_BUFFER struct buffer prefix = {0};

        one_link(state, (struct link_options){.max_message_size = limit});
        append_number(&prefix, sizes[i]);
        append_number(&prefix, 0);
        write_raw(pair, prefix.data, prefix.length);
        run_loop(pair);
        assert_refused(&pair->near, "is not between 1 and");
    }
}

static void the_header_limit_counts_the_header_and_not_the_parts(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){.max_header_size = strlen(PING)});

    write_message(pair, PING, "a part that is longer than the header");
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);

    one_link(state, (struct link_options){.max_header_size = strlen(PING)});
    write_message(pair, PING " ", NULL);
    run_loop(pair);
    assert_refused(&pair->near, "header is too large");
}

static void a_deep_header_is_refused_unless_the_peer_is_trusted(void **state)
{
    const size_t depth = 100;
    AUTO_BUFFER struct buffer header = {0};

    buffer_append_string(&header, "{\"type\":\"deep\",\"value\":");
    for (size_t i = 0; i < 2 * depth; i++)
        buffer_append_string(&header, i < depth ? "[" : "]");
    buffer_append_string(&header, "}");

    struct pair *pair = one_link(state, (struct link_options){.trust = LINK_TRUSTED});
    write_message(pair, header.data, NULL);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);

    one_link(state, (struct link_options){.trust = LINK_UNTRUSTED});
    write_message(pair, header.data, NULL);
    run_loop(pair);
    assert_refused(&pair->near, "header is too large");
}

static void a_malformed_message_closes_the_link_and_nothing_follows(void **state)
{
#define BODY(literal)                \
    {                                \
        literal, sizeof(literal) - 1 \
    }
    static const struct {
        struct bytes body;
        const char *words;
    } cases[] = {
        {BODY("\x01"), "has no header"},
        {BODY("\x03\0\0\0{}"), "has no header"},
        {BODY("\xff\xff\xff\xff{}"), "has no header"},
        {BODY("\0\0\0\0"), "not valid JSON"},
        {BODY("\x01\0\0\0{"), "not valid JSON"},
        {BODY("\x02\0\0\0{}"), "has no type"},
        {BODY("\x02\0\0\0[]"), "has no type"},
        {BODY("\x0a\0\0\0{\"type\":1}"), "has no type"},
        {BODY("\x0f\0\0\0" PING "\x01"), "parts do not fit"},
        {BODY("\x0f\0\0\0" PING "\x02\0\0\0x"), "parts do not fit"},
    };
    const size_t header_limits[] = {0, KIB};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t j = 0; j < COUNT_OF(header_limits); j++) {
            struct pair *pair = one_link(state, (struct link_options){.max_header_size = header_limits[j]});
            AUTO_BUFFER struct buffer raw = {0};

            append_number(&raw, cases[i].body.length);
            append_number(&raw, 0);
            buffer_append(&raw, cases[i].body.data, cases[i].body.length);
            append_message(&raw, PING, NULL);
            write_raw(pair, raw.data, raw.length);
            run_loop(pair);
            write_message(pair, PING, NULL);
            fd_close(&pair->far.fd);
            run_loop(pair);
            assert_refused(&pair->near, cases[i].words);
            assert_int_equal(pair->near.idles, 0);
        }
}

static void only_a_fault_between_roles_stops_the_loop(void **state)
{
    /* No size makes a peer trusted. */
    struct pair *pair =
        one_link(state, (struct link_options){LINK_UNTRUSTED, .max_message_size = LINK_MAX_MESSAGE_SIZE});

    write_message(pair, "{}", NULL);
    run_loop(pair);
    assert_false(event_base_got_break(pair->loop));

    one_link(state, (struct link_options){.trust = LINK_TRUSTED});
    fd_close(&pair->far.fd);
    run_loop(pair);
    assert_false(event_base_got_break(pair->loop));

    one_link(state, (struct link_options){.trust = LINK_TRUSTED});
    write_message(pair, "{}", NULL);
    run_loop(pair);
    assert_true(event_base_got_break(pair->loop));
}

static void a_close_is_reported_once_after_the_whole_messages(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});

    write_message(pair, PING, NULL);
    write_raw(pair, "\x10\0", 2);
    fd_close(&pair->far.fd);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);
    assert_closed_without_fault(&pair->near);

    link_send(pair->near.link, header_of("ping"), NULL, 0);
    run_loop(pair);
    assert_int_equal(pair->near.closes, 1);
    assert_int_equal(link_backlog(pair->near.link), 0);
}

static void a_failed_send_shows_as_a_close_from_the_loop_and_loses_no_input(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});

    write_message(pair, PING, NULL);
    fd_close(&pair->far.fd);
    link_send(pair->near.link, header_of("ping"), NULL, 0);
    assert_int_equal(pair->near.closes, 0);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);
    assert_closed_without_fault(&pair->near);
}

static void the_backlog_is_dropped_when_the_peer_goes(void **state)
{
    struct pair *pair = one_link(state, (struct link_options){0});

    send_large(pair->near.link);
    fd_close(&pair->far.fd);
    assert_true(link_flush(pair->near.link, LONG_WAIT_MS));
    assert_int_equal(link_backlog(pair->near.link), 0);
    run_loop(pair);
    assert_closed_without_fault(&pair->near);
}

static void a_link_deleted_in_on_message_reports_nothing_more(void **state)
{
    struct pair *pair = two_links(state, (struct link_options){0});

    pair->near.delete_on_message = true;
    link_send(pair->far.link, header_of("first"), NULL, 0);
    link_send(pair->far.link, header_of("second"), NULL, 0);
    run_loop(pair);
    assert_int_equal(pair->near.count, 1);
    assert_string_equal(pair->near.messages[0]->type, "first");
    assert_int_equal(pair->near.idles + pair->near.closes, 0);
    assert_closed_without_fault(&pair->far);
}

static void a_link_can_be_deleted_in_on_idle_and_in_on_close(void **state)
{
    struct pair *pair = two_links(state, (struct link_options){0});

    pair->near.delete_on_idle = pair->far.delete_on_close = true;
    link_send(pair->far.link, header_of("ping"), NULL, 0);
    run_loop(pair);
    assert_int_equal(pair->near.closes, 0);
    assert_closed_without_fault(&pair->far);
    assert_null(pair->near.link);
    assert_null(pair->far.link);
}

#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, pair_new, pair_delete)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINK_TEST(parts_arrive_whole_and_in_order),
        LINK_TEST(a_message_is_written_in_the_documented_format),
        LINK_TEST(a_message_that_comes_byte_by_byte_is_delivered_with_its_last),
        LINK_TEST(one_read_delivers_every_whole_message_and_then_reports_idle),
        LINK_TEST(a_backlog_drains_in_order_once_the_peer_reads_again),
        LINK_TEST(a_new_message_does_not_overtake_the_backlog),
        LINK_TEST(a_large_message_holds_up_its_own_lane_and_no_other),
        LINK_TEST(a_slow_lane_rests_between_slices_and_holds_up_no_other),
        LINK_TEST(an_untrusted_peer_cannot_send_slices),
        LINK_TEST(flush_writes_the_backlog_without_the_loop),
        LINK_TEST(a_message_may_have_many_parts_but_not_too_many),
        LINK_TEST(descriptors_arrive_with_their_own_message),
        LINK_TEST(descriptors_are_refused_unless_asked_for),
        LINK_TEST(refusing_descriptors_also_closes_those_sent_ahead),
        LINK_TEST(descriptors_that_are_never_sent_are_closed),
        LINK_TEST(a_message_over_the_size_limit_is_refused_from_its_prefix_alone),
        LINK_TEST(the_header_limit_counts_the_header_and_not_the_parts),
        LINK_TEST(a_deep_header_is_refused_unless_the_peer_is_trusted),
        LINK_TEST(a_malformed_message_closes_the_link_and_nothing_follows),
        LINK_TEST(only_a_fault_between_roles_stops_the_loop),
        LINK_TEST(a_close_is_reported_once_after_the_whole_messages),
        LINK_TEST(a_failed_send_shows_as_a_close_from_the_loop_and_loses_no_input),
        LINK_TEST(the_backlog_is_dropped_when_the_peer_goes),
        LINK_TEST(a_link_deleted_in_on_message_reports_nothing_more),
        LINK_TEST(a_link_can_be_deleted_in_on_idle_and_in_on_close),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
