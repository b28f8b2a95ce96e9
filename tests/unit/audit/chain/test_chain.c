#include "tests/unit/audit/chain/scratch_log.h"

static void assert_hash(const char *hash, const char *expected)
{
    char hex[2 * HASH_SIZE + 1];

    assert_string_equal(sodium_bin2hex(hex, sizeof(hex), (const uint8_t *)hash, HASH_SIZE), expected);
}

/* The first record of tests/fixtures/audit-release-0.1.0. */
static void a_record_hashes_as_it_did_in_the_first_release(void **state)
{
    AUTO_JSON json_t *object = json_object();
    AUTO_JSON json_t *list = json_array();
    AUTO_BUFFER struct buffer details = {0};
    AUTO_BUFFER struct buffer attachments = {0};
    struct value row[RECORD_COLUMN_COUNT];
    const struct bytes parts[] = {bytes_of("print(\"\xc3\xa9\")\n6 * 7"), bytes_of("")};
    struct body_row body = body_pack(parts, COUNT_OF(parts), &attachments);
    char digest[HASH_SIZE];
    char hash[HASH_SIZE];

    (void)state;
    body_digest(body.content, body.attachments, digest);
    assert_hash(digest, "9589d68acc548208c73420a9f6e9caed6b67f85fe15e3a5246c8a8a03b73549d");

    struct details admitted = {
        .ticket = "49ea3af1211ebc0802bb363bc1c826f2",
        .op = "run",
        .profile = "default",
        .request = object,
        .findings = list,
        .rules_digest = "95c685500c49b91b55212625312d774328b7190862f3e5c884dea77b7ca2b323",
        .sources = list,
        .request_hash = "9915e10bd767d9d48d0f70a27cf8b0b7",
    };
    details_append(&details, RECORD_ADMIT, &admitted);

    struct record record = {
        .position = 1,
        .writer = "local",
        .sequence = 1,
        .time_us = 1798515256072037,
        .kind = RECORD_ADMIT,
        .number = 1,
        .tenant = "local",
        .id = "ok",
        .label = "allow",
        .details = details.data,
        .body_digest = {digest, HASH_SIZE},
    };
    record_to_row(&record, row);
    record_hash(row, hash);
    assert_hash(hash, "d3663e6525640c3674ea945f15a690a053d533b683ada0a12ca073746d3c0baf");
}

static void each_record_links_to_the_hash_of_the_one_before(void **state)
{
    struct scratch_log *log = *state;
    AUTO_ROWS struct rows rows = {0};
    struct bytes previous = bytes_of("");
    char hash[HASH_SIZE];

    commit_jobs(log, "ab");
    commit_jobs(log, "c");
    assert_succeeds(log, database_query(log->store.db, SELECT_RECORDS " ORDER BY position", NO_PARAMETERS,
                                        &rows, &log->err));
    assert_int_equal(rows.count, 6);
    for (size_t i = 0; i < rows.count; i++) {
        struct record record = record_from_row(rows_at(&rows, i));

        record_hash(rows_at(&rows, i), hash);
        assert_int_equal(record.sequence, i + 1);
        assert_int_equal(record.kind, i % 2 ? RECORD_FINISH : RECORD_ADMIT);
        assert_true(bytes_equal(record.hash, (struct bytes){hash, HASH_SIZE}));
        assert_true(bytes_equal(record.previous, previous));
        previous = record.hash;
    }
    assert_int_equal(log->chain.committed.sequence, 6);
    assert_memory_equal(log->chain.committed.hash, hash, HASH_SIZE);
}

static void a_body_comes_back_in_its_parts(void **state)
{
    struct scratch_log *log = *state;
    const struct bytes parts[] = {{"a\0b", 3}, {"", 0}, {"\xff", 1}};
    AUTO_BODY struct body body = {0};

    assert_succeeds(log, chain_begin(&log->chain, &log->err));
    assert_succeeds(log,
                    chain_append(&log->chain, &(struct record){0}, NULL, parts, COUNT_OF(parts), &log->err));
    assert_succeeds(log, chain_commit(&log->chain, &log->err));
    assert_succeeds(log, body_load(log->store.db, 1, &body, &log->err));
    assert_int_equal(body.count, COUNT_OF(parts));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_true(bytes_equal(body.parts[i], parts[i]));
}

static void a_rollback_leaves_the_tip_where_it_was(void **state)
{
    struct scratch_log *log = *state;

    commit_jobs(log, "a");
    struct tip before = log->chain.committed;
    assert_succeeds(log, chain_begin(&log->chain, &log->err));
    append_job(log, "b");
    chain_rollback(&log->chain);
    assert_memory_equal(&log->chain.committed, &before, sizeof(before));
    assert_sound(log, 2);

    commit_jobs(log, "b");
    assert_sound(log, 4);
}

static void two_pipelines_take_turns_at_one_chain(void **state)
{
    struct scratch_log *log = *state;

    commit_jobs(log, "a");
    struct chain first = log->chain;
    log->chain = (struct chain){.db = first.db, .writer = first.writer};
    commit_jobs(log, "b");
    log->chain = first;
    commit_jobs(log, "c");
    assert_sound(log, 6);
}

static void new_records_do_not_cover_a_cut(void **state)
{
    struct scratch_log *log = *state;

    commit_jobs(log, "ab");
    run_sql(log, "DELETE FROM records WHERE position > 2");
    log->chain.tip_checked = false; /* as after a restart with a signed head */
    commit_jobs(log, "c");
    assert_broken(log, "records 3 to 4 were removed");
}

static void details_of_the_wrong_type_cost_only_themselves(void **state)
{
    struct record record = {
        .details =
            "{\"op\":5,\"session\":null,\"profile\":\"p\",\"findings\":[{\"rule\":\"r\",\"action\":[]},7]}"};
    AUTO_DETAILS struct details odd = details_read(&record);
    AUTO_DETAILS struct details none = details_read(&(struct record){.details = "{not JSON"});

    (void)state;
    assert_string_equal(odd.op, "");
    assert_string_equal(odd.session, "");
    assert_string_equal(odd.profile, "p");
    assert_string_equal(details_finding(&odd, 0).rule, "r");
    assert_string_equal(details_finding(&odd, 0).action, "");
    assert_string_equal(details_finding(&odd, 1).rule, "");
    assert_string_equal(none.ticket, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_hashes_as_it_did_in_the_first_release),
        LOG_TEST(each_record_links_to_the_hash_of_the_one_before),
        LOG_TEST(a_body_comes_back_in_its_parts),
        LOG_TEST(a_rollback_leaves_the_tip_where_it_was),
        LOG_TEST(two_pipelines_take_turns_at_one_chain),
        LOG_TEST(new_records_do_not_cover_a_cut),
        cmocka_unit_test(details_of_the_wrong_type_cost_only_themselves),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
