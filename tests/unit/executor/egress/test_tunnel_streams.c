#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>

#include "executor/egress/tunnel_streams.h"

static char bytes[2 * TUNNEL_WINDOW_SIZE];

static void ignore_change(void *context)
{
    (void)context;
}

static void on_open(void *context, struct tunnel_stream *stream)
{
    (void)context;
    stream->on_change = ignore_change;
}

static int deliver(struct tunnel_streams *all, enum tunnel_frame kind, uint32_t slot, uint32_t count)
{
    const uint32_t header[] = {htole32(kind + 256 * slot), htole32(count)};

    evbuffer_add(all->input, header, sizeof(header));
    evbuffer_add(all->input, bytes, kind == TUNNEL_DATA ? count : 0);
    return tunnel_streams_receive(all, IGNORE_ERROR);
}

static int open_one(void **state)
{
    struct tunnel_streams *all = xmalloc(sizeof(*all));

    *all = (struct tunnel_streams){evbuffer_new(), evbuffer_new(), .on_open = on_open};
    *state = all;
    return deliver(all, TUNNEL_OPEN, 0, 0);
}

static int close_all(void **state)
{
    struct tunnel_streams *all = *state;

    if (all->slots[0].received)
        tunnel_stream_close(&all->slots[0], false);
    evbuffer_free(all->input);
    evbuffer_free(all->output);
    free(all);
    return 0;
}

static void a_connection_takes_one_window_and_more_only_as_it_is_read(void **state)
{
    struct tunnel_streams *all = *state;

    assert_int_equal(deliver(all, TUNNEL_DATA, 0, TUNNEL_WINDOW_SIZE), 0);
    assert_int_equal(tunnel_stream_read(&all->slots[0], bytes, TUNNEL_WINDOW_SIZE / 2),
                     TUNNEL_WINDOW_SIZE / 2);
    assert_int_equal(evbuffer_get_length(all->output), TUNNEL_HEADER_SIZE);
    assert_int_equal(deliver(all, TUNNEL_DATA, 0, TUNNEL_WINDOW_SIZE / 2), 0);
    assert_int_equal(deliver(all, TUNNEL_DATA, 0, 1), -1);
}

static void a_connection_sends_one_window_and_more_only_for_credit(void **state)
{
    struct tunnel_streams *all = *state;
    struct evbuffer *source = evbuffer_new();

    evbuffer_add(source, bytes, sizeof(bytes));
    assert_int_equal(tunnel_stream_write(&all->slots[0], source), TUNNEL_WINDOW_SIZE);
    assert_false(tunnel_stream_is_writable(&all->slots[0]));
    assert_int_equal(deliver(all, TUNNEL_CREDIT, 0, 7), 0);
    assert_int_equal(tunnel_stream_write(&all->slots[0], source), 7);
    evbuffer_free(source);
}

static void what_came_before_a_reset_is_read_first(void **state)
{
    struct tunnel_streams *all = *state;

    assert_int_equal(deliver(all, TUNNEL_DATA, 0, 3), 0);
    assert_int_equal(deliver(all, TUNNEL_RESET, 0, 0), 0);
    assert_int_equal(tunnel_stream_read(&all->slots[0], bytes, sizeof(bytes)), 3);
    assert_int_equal(tunnel_stream_read(&all->slots[0], bytes, sizeof(bytes)), -1);
    assert_int_equal(errno, ECONNRESET);
    assert_int_equal(deliver(all, TUNNEL_DATA, 0, 1), -1);
}

static void late_frames_do_not_reach_the_next_connection_in_a_slot(void **state)
{
    struct tunnel_streams *all = *state;

    tunnel_stream_close(&all->slots[0], false);
    assert_int_equal(deliver(all, TUNNEL_DATA, 0, 3), 0);
    assert_int_equal(deliver(all, TUNNEL_END, 0, 0), 0);
    assert_int_equal(deliver(all, TUNNEL_OPEN, 0, 0), 0);
    assert_false(tunnel_stream_is_readable(&all->slots[0]));
    assert_int_equal(deliver(all, TUNNEL_OPEN, 0, 0), -1);
}

#define WITH_ONE_OPEN(test) cmocka_unit_test_setup_teardown(test, open_one, close_all)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ONE_OPEN(a_connection_takes_one_window_and_more_only_as_it_is_read),
        WITH_ONE_OPEN(a_connection_sends_one_window_and_more_only_for_credit),
        WITH_ONE_OPEN(what_came_before_a_reset_is_read_first),
        WITH_ONE_OPEN(late_frames_do_not_reach_the_next_connection_in_a_slot),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
