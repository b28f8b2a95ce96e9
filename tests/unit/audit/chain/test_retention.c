#include "tests/unit/audit/chain/scratch_log.h"

#include "audit/chain/retention.h"

static void run_pass(struct scratch_log *log, int64_t cutoff_us)
{
    int64_t pass_cutoff_us = 0;
    int more;

    do
        assert_succeeds(log, more = retention_step(&log->chain, &pass_cutoff_us, cutoff_us, &log->err));
    while (more);
    assert_int_equal(pass_cutoff_us, 0);
}

static void a_pruned_log_still_verifies_against_an_earlier_head(void **state)
{
    struct scratch_log *log = *state;
    AUTO_BODY struct body body = {0};

    commit_jobs(log, "ab");
    keep_head(log);
    run_pass(log, INT64_MAX);
    commit_jobs(log, "c");
    assert_sound(log, 7); /* one is the prune record */
    assert_int_equal(log->summary.pruned_bodies, 4);
    assert_succeeds(log, body_load(log->store.db, 1, &body, &log->err));
    assert_int_equal(body.count, 0);
}

static void what_is_younger_than_the_cutoff_stays(void **state)
{
    struct scratch_log *log = *state;

    commit_jobs(log, "ab");
    run_pass(log, 1);
    assert_sound(log, 4);
    assert_int_equal(log->summary.pruned_bodies, 0);
}

static void a_body_that_retention_did_not_remove_is_missed(void **state)
{
    struct scratch_log *log = *state;

    commit_jobs(log, "a");
    run_pass(log, INT64_MAX);
    commit_jobs(log, "b");
    run_sql(log, "DELETE FROM bodies WHERE position = 4");
    assert_broken(log, "the body of record 4 (admit of job 4) was removed, and not by retention");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOG_TEST(a_pruned_log_still_verifies_against_an_earlier_head),
        LOG_TEST(what_is_younger_than_the_cutoff_stays),
        LOG_TEST(a_body_that_retention_did_not_remove_is_missed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
