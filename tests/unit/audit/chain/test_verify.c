#include "tests/unit/audit/chain/scratch_log.h"

/* Six records: the jobs are at 1, 3 and 5. */
static struct scratch_log *three_jobs(void **state)
{
    commit_jobs(*state, "abc");
    assert_sound(*state, 6);
    return *state;
}

/* Replaces all from job 3 on with records whose hashes fit, as anybody who can write the database could. */
static void rewrite_tail(struct scratch_log *log, const char *ids)
{
    run_sql(log, "DELETE FROM records WHERE position > 2");
    run_sql(log, "DELETE FROM bodies WHERE position > 2");
    log->chain = (struct chain){.db = log->store.db, .writer = log->store.writer};
    commit_jobs(log, ids);
}

/* Through a file, since that is where signatures are checked. */
static int load_head(struct scratch_log *log, const struct head *head)
{
    AUTO_BUFFER struct buffer line = {0};

    head_append(&line, head);
    assert_succeeds(log, store_replace_file(log->store.head_path, buffer_bytes(&line), false, &log->err));
    return heads_load_saved(&log->heads, &log->store, &log->err);
}

static void a_change_to_any_column_is_found(void **state)
{
    static const char *const numbers[] = {"position", "sequence", "time_us", "job", "number", "pushed", NULL};
    static const char *const columns[RECORD_COLUMN_COUNT] = {
        "position", "writer", "sequence", "time_us", "kind",    "job",         "number",   "tenant",
        "username", "id",     "pushed",   "label",   "details", "body_digest", "previous", "hash"};
    struct scratch_log *log = three_jobs(state);

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        const char *change = names_find(numbers, bytes_of(columns[i])) >= 0 ? "+ 100" : "|| 'x'";
        AUTO_FREE char *sql =
            xasprintf("UPDATE records SET %s = %s %s WHERE position = 6", columns[i], columns[i], change);

        run_sql(log, "BEGIN");
        run_sql(log, sql);
        assert_int_equal(verify(log), -1);
        assert_non_null(strstr(log->err.message, "record 6 ("));
        assert_non_null(strstr(log->err.message, ") was edited"));
        run_sql(log, "ROLLBACK");
    }
}

static void a_changed_body_is_found(void **state)
{
    struct scratch_log *log = three_jobs(state);

    run_sql(log, "UPDATE bodies SET content = 'print(2)' WHERE position = 3");
    assert_broken(log, "the body of record 3 (admit of job 3) was edited");
    run_sql(log, "UPDATE bodies SET attachments = 'x' WHERE position = 2");
    assert_broken(log, "the body of record 2 (finish of job 1) was edited");
}

static void a_removed_record_is_found(void **state)
{
    struct scratch_log *log = three_jobs(state);

    run_sql(log, "DELETE FROM records WHERE position = 3");
    assert_broken(log, "record 3 was removed");
    run_sql(log, "DELETE FROM records WHERE position < 3");
    assert_broken(log, "records 1 to 3 were removed");
}

static void reordered_records_are_found(void **state)
{
    struct scratch_log *log = three_jobs(state);

    run_sql(log, "UPDATE records SET position = 99 WHERE position = 3");
    run_sql(log, "UPDATE records SET position = 3 WHERE position = 5");
    run_sql(log, "UPDATE records SET position = 5 WHERE position = 99");
    assert_broken(log, "record 3 was reordered: another (admit of job 3) stands in its place");
}

static void an_appended_record_cannot_change_a_job_that_ended(void **state)
{
    struct scratch_log *log = three_jobs(state);
    struct record second = {.kind = RECORD_FINISH, .job = 1, .label = "error"};

    assert_succeeds(log, chain_begin(&log->chain, &log->err));
    assert_succeeds(log, chain_append(&log->chain, &second, NULL, NULL, 0, &log->err));
    assert_succeeds(log, chain_commit(&log->chain, &log->err));
    assert_broken(log, "record 7 (finish of job 1) was added to a job that had ended");
}

/* `text` may be NULL, for a record with no body. */
static void commit_runnable(struct scratch_log *log, int64_t job, const char *text)
{
    struct bytes part = bytes_of(text ? text : "");

    assert_succeeds(log, chain_begin(&log->chain, &log->err));
    assert_succeeds(log, chain_append(&log->chain, &(struct record){.kind = RECORD_RUNNABLE, .job = job},
                                      NULL, &part, text ? 1 : 0, &log->err));
    assert_succeeds(log, chain_commit(&log->chain, &log->err));
}

/* Job 1, which is still running. */
static void admit_to_run(struct scratch_log *log, const char *text)
{
    struct runnable_digest digest = details_digest_runnable(bytes_of(text));
    struct record admit = {.kind = RECORD_ADMIT, .number = 1, .id = "a", .label = "allow"};

    assert_succeeds(log, chain_begin(&log->chain, &log->err));
    assert_succeeds(log, chain_append(&log->chain, &admit, &(struct details){.runnable_sha256 = digest.hex},
                                      NULL, 0, &log->err));
    assert_succeeds(log, chain_commit(&log->chain, &log->err));
}

static void an_appended_record_cannot_show_another_text_for_a_running_job(void **state)
{
    admit_to_run(*state, "f()");
    commit_runnable(*state, 1, "f()");
    assert_sound(*state, 2);
    commit_runnable(*state, 1, "g()");
    assert_broken(*state, "record 3 (runnable of job 1) is not the text that the job was admitted to run");
}

static void an_appended_record_cannot_pass_a_text_off_as_erased(void **state)
{
    admit_to_run(*state, "f()");
    commit_runnable(*state, 1, NULL);
    assert_broken(*state, "record 2 (runnable of job 1) is not the text that the job was admitted to run");
}

static void a_result_cannot_name_another_job_than_its_own(void **state)
{
    struct scratch_log *log = *state;
    struct record finish = {.kind = RECORD_FINISH, .job = 1, .id = "b", .pushed = true, .label = "ok"};

    admit_to_run(log, "f()");
    assert_succeeds(log, chain_begin(&log->chain, &log->err));
    assert_succeeds(log, chain_append(&log->chain, &finish, NULL, NULL, 0, &log->err));
    assert_succeeds(log, chain_commit(&log->chain, &log->err));
    assert_broken(log, "record 2 (finish of job 1) is not a result that its job can have");
}

/* Inside a transaction. */
static void append_manifest(struct scratch_log *log, const struct piece *pieces, size_t count)
{
    AUTO_BUFFER struct buffer manifest = {0};

    buffer_append_string(&manifest, "\xff\xff\xff\xff");
    for (size_t i = 0; i < count; i++)
        manifest_append(&manifest, pieces[i]);
    assert_succeeds(log,
                    chain_append_row(&log->chain, &(struct record){.kind = RECORD_RUNNABLE, .job = 1}, NULL,
                                     &(struct body_row){bytes_of(""), buffer_bytes(&manifest)}, &log->err));
}

static void a_manifest_that_readers_cannot_load_is_found(void **state)
{
    struct scratch_log *log = *state;
    char digest[HASH_SIZE];
    const struct piece part = {.bytes = bytes_of("")};
    const struct piece chunk = {true, strlen("f()"), {digest, HASH_SIZE}};
    const struct piece longer = {true, chunk.size + 1, chunk.bytes};
    const struct {
        struct piece pieces[2];
        size_t count;
    } faults[] = {{{part, longer}, 2}, {{chunk}, 1}, {{part}, 0}};

    admit_to_run(log, "f()");
    chunk_digest(bytes_of(""), bytes_of("f()"), digest);
    assert_succeeds(log, database_execute(log->store.db,
                                          "INSERT INTO chunks VALUES (1, $1, '', 3, CAST('f()' AS BLOB))",
                                          PARAMETERS(SQL_BLOB(chunk.bytes)), &log->err));
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        assert_succeeds(log, chain_begin(&log->chain, &log->err));
        append_manifest(log, (struct piece[]){part, chunk}, 2);
        assert_sound(log, 2);
        append_manifest(log, faults[i].pieces, faults[i].count);
        assert_broken(log, "the body of record 3 (runnable of job 1) has a manifest that cannot be loaded");
        chain_rollback(&log->chain);
    }
}

static void only_a_signed_head_shows_a_cut_tail(void **state)
{
    struct scratch_log *log = three_jobs(state);

    run_sql(log, "DELETE FROM records WHERE position > 4");
    assert_sound(log, 4);
    keep_head(log);
    assert_broken(log, "records 5 to 6 were removed: the log ends before a signed head, so its tail was cut");
}

static void only_a_signed_head_shows_a_rewritten_tail(void **state)
{
    struct scratch_log *log = *state;

    commit_jobs(log, "a");
    keep_head(log);
    commit_jobs(log, "bc");
    keep_head(log);
    assert_sound(log, 6);
    assert_int_equal(log->summary.last_head->tip.sequence, 6);

    rewrite_tail(log, "xyz");
    assert_broken(log, "the chain was rewritten between records 3 and 6: it differs from a signed head");
    heads_release(&log->heads);
    assert_sound(log, 8);
}

static void a_forged_head_is_refused(void **state)
{
    struct scratch_log *log = three_jobs(state);
    struct head real = head_sign(&log->store.keys, log->store.writer, &log->chain.committed, 1);
    struct head forged[] = {real, real, real, real, real};

    forged[0].tip.sequence--;
    forged[1].tip.hash[0] ^= 1;
    forged[2].time_us++;
    forged[3].writer[0] ^= 1;
    forged[4].public_key[0] ^= 1;
    for (size_t i = 0; i < COUNT_OF(forged); i++) {
        assert_int_equal(load_head(log, &forged[i]), -1);
        assert_int_equal(log->err.number, EBADMSG);
        assert_non_null(strstr(log->err.message, "the head's signature does not match it"));
    }
    assert_int_equal(log->heads.count, 0);
    assert_succeeds(log, load_head(log, &real));
    assert_sound(log, 6);
    assert_non_null(log->summary.last_head);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOG_TEST(a_change_to_any_column_is_found),
        LOG_TEST(a_changed_body_is_found),
        LOG_TEST(a_removed_record_is_found),
        LOG_TEST(reordered_records_are_found),
        LOG_TEST(an_appended_record_cannot_change_a_job_that_ended),
        LOG_TEST(an_appended_record_cannot_show_another_text_for_a_running_job),
        LOG_TEST(an_appended_record_cannot_pass_a_text_off_as_erased),
        LOG_TEST(a_result_cannot_name_another_job_than_its_own),
        LOG_TEST(a_manifest_that_readers_cannot_load_is_found),
        LOG_TEST(only_a_signed_head_shows_a_cut_tail),
        LOG_TEST(only_a_signed_head_shows_a_rewritten_tail),
        LOG_TEST(a_forged_head_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
