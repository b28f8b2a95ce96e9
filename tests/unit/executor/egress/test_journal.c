/* The journal between a live proxy and the executor: nothing is reported twice, and nothing is lost. */
#include "tests/unit/unit.h"

#include <sys/wait.h>
#include <unistd.h>

#include "common/io.h"
#include "executor/egress/journal.h"
#include "executor/sandbox/denials.h"

enum {
    CONNECTIONS = 4,
    ROUNDS = 2000,
    RACING_ATTEMPTS = 20000,
    BYTES_EACH = 3
};

static const struct network_settings network = {.connections = CONNECTIONS};
static const struct http_request request = {.method = "GET", .destination = {.host = "a.test", .port = 80}};

struct totals {
    size_t attempts;
    int64_t count;
    int64_t sent_bytes;
    int64_t denied;
};

static int open_journal(struct journal *journal)
{
    struct error err;
    int fd = journal_create(&network, &err);

    assert_true(fd >= 0);
    assert_int_equal(journal_map(journal, fd, &network, &err), 0);
    return fd;
}

static struct totals take(int fd)
{
    AUTO_RESULT struct result *result = result_new();
    CLEANUP(denials_clear) struct denials denials = {0};

    journal_report(fd, &network, result, &denials);
    struct totals totals = {.attempts = result->egress.count};

    FOR_EACH (attempt, result->egress) {
        totals.count += attempt->count;
        totals.sent_bytes += attempt->sent_bytes;
    }
    FOR_EACH (denial, denials)
        totals.denied += denial->count;
    return totals;
}

static void assert_takes(int fd, struct totals expected)
{
    assert_int_equal(journal_has_news(fd, &network), expected.attempts > 0);
    struct totals found = take(fd);

    assert_int_equal(found.attempts, expected.attempts);
    assert_int_equal(found.count, expected.count);
    assert_int_equal(found.sent_bytes, expected.sent_bytes);
    assert_int_equal(found.denied, expected.denied);
    assert_false(journal_has_news(fd, &network));
}

static void an_open_connection_is_counted_once_and_its_bytes_as_they_pass(void **state)
{
    struct journal journal;
    AUTO_CLOSE int fd = open_journal(&journal);

    (void)state;
    assert_takes(fd, (struct totals){0});
    struct journal_entry *entry = journal_admit(&journal, &request);

    journal_add_bytes(&journal, entry, true, 10);
    assert_takes(fd, (struct totals){1, .count = 1, .sent_bytes = 10});
    assert_takes(fd, (struct totals){0});
    journal_add_bytes(&journal, entry, true, 5);
    assert_takes(fd, (struct totals){1, .sent_bytes = 5});
    journal_set_outcome(&journal, entry, EGRESS_UPLOAD_LIMIT);
    assert_takes(fd, (struct totals){1, .denied = 1});
    journal_end(&journal, entry);
    assert_takes(fd, (struct totals){0});
}

static void a_refusal_that_is_repeated_after_a_report_is_reported_again(void **state)
{
    struct journal journal;
    AUTO_CLOSE int fd = open_journal(&journal);

    (void)state;
    journal_refuse(&journal, &request, EGRESS_NOT_LISTED);
    journal_refuse(&journal, &request, EGRESS_NOT_LISTED);
    assert_false(journal_renew(&journal));
    assert_takes(fd, (struct totals){1, .count = 2, .denied = 2});
    journal_refuse(&journal, &request, EGRESS_NOT_LISTED); /* before the proxy has seen the report */
    assert_true(journal_renew(&journal));
    journal_refuse(&journal, &request, EGRESS_NOT_LISTED);
    assert_takes(fd, (struct totals){2, .count = 2, .denied = 2});
}

static void entries_are_reused_and_still_reported_in_order(void **state)
{
    struct journal journal;
    AUTO_CLOSE int fd = open_journal(&journal);
    struct journal_entry *older = NULL;

    (void)state;
    for (int round = 1; round <= ROUNDS; round++) {
        AUTO_RESULT struct result *result = result_new();
        struct http_request numbered = request;

        journal_renew(&journal);
        numbered.destination.port = (uint16_t)round;
        struct journal_entry *newer = journal_admit(&journal, &numbered);

        assert_non_null(newer);
        if (older) {
            journal_add_bytes(&journal, older, false, 1);
            journal_end(&journal, older);
        }
        journal_report(fd, &network, result, &result->denials);
        assert_int_equal(result->egress.count, older ? 2 : 1);
        assert_int_equal(result->egress.items[result->egress.count - 1].port, round);
        older = newer;
    }
}

/* As connection.c does it. Exits with a failure if the journal was ever full. */
static void act_as_proxy(struct journal *journal)
{
    int left = CONNECTIONS;

    for (int i = 0; i < RACING_ATTEMPTS; i++) {
        struct http_request varied = request;

        if (journal_renew(journal))
            left = CONNECTIONS;
        varied.destination.port = (uint16_t)i;
        if (left == 0) {
            journal_refuse(journal, &varied, EGRESS_CONNECTION_LIMIT);
            continue;
        }
        left--;
        struct journal_entry *entry = journal_admit(journal, &varied);

        if (!entry)
            _exit(1);
        for (int j = 0; j < BYTES_EACH; j++)
            journal_add_bytes(journal, entry, true, 1);
        journal_end(journal, entry);
    }
    _exit(0);
}

static void reports_that_race_with_the_proxy_add_up_to_all_that_it_did(void **state)
{
    struct journal journal;
    AUTO_CLOSE int fd = open_journal(&journal);
    struct totals sum = {0};
    pid_t proxy = fork();
    int status = -1;

    (void)state;
    assert_true(proxy >= 0);
    if (proxy == 0)
        act_as_proxy(&journal);
    for (bool ended = false; !ended;) {
        ended = waitpid(proxy, &status, WNOHANG) != 0;
        struct totals some = take(fd);

        sum.count += some.count;
        sum.sent_bytes += some.sent_bytes;
        sum.denied += some.denied;
    }
    assert_int_equal(status, 0);
    assert_int_equal(sum.count, RACING_ATTEMPTS);
    assert_int_equal(sum.sent_bytes, (RACING_ATTEMPTS - sum.denied) * BYTES_EACH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_open_connection_is_counted_once_and_its_bytes_as_they_pass),
        cmocka_unit_test(a_refusal_that_is_repeated_after_a_report_is_reported_again),
        cmocka_unit_test(entries_are_reused_and_still_reported_in_order),
        cmocka_unit_test(reports_that_race_with_the_proxy_add_up_to_all_that_it_did),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
