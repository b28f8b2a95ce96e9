/* A new SQLite log in a temporary folder, for each test. */
#pragma once

#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/chain/verify.h"

#define LOG_TEST(test) cmocka_unit_test_setup_teardown(test, log_open, log_close)
#define assert_succeeds(log, call)              \
    do {                                        \
        if ((call) < 0)                         \
            fail_msg("%s", (log)->err.message); \
    } while (0)

struct scratch_log {
    char state[sizeof("/tmp/lockgate-test-XXXXXX")];
    struct store store;
    struct chain chain;
    struct heads heads; /* those that verification gets */
    struct chain_summary summary;
    struct error err;
};

static inline int log_open(void **state)
{
    struct scratch_log *log = *state = xmalloc(sizeof(*log));

    *log = (struct scratch_log){.state = "/tmp/lockgate-test-XXXXXX"};
    assert_non_null(mkdtemp(log->state));
    assert_int_equal(chdir(log->state), 0);
    assert_succeeds(log, store_open_writer(&log->store, NULL, &log->err));
    log->chain = (struct chain){.db = log->store.db, .writer = log->store.writer, .instance = ""};
    return 0;
}

static inline int log_close(void **state)
{
    struct scratch_log *log = *state;

    heads_release(&log->heads);
    store_close(&log->store);
    io_remove_tree(log->state);
    free(log);
    return 0;
}

/* Two records, an admit and a finish, with a body each. Inside a transaction. */
static inline void append_job(struct scratch_log *log, const char *id)
{
    const struct bytes request[] = {bytes_of("print(1)"), bytes_of("{\"stage\":1}")};
    struct bytes result = bytes_of("{\"status\":\"ok\"}");
    struct record admit = {.kind = RECORD_ADMIT, .number = 1, .tenant = "local", .id = id, .label = "allow"};

    assert_succeeds(log, chain_append(&log->chain, &admit, NULL, request, COUNT_OF(request), &log->err));

    struct record finish = {
        .kind = RECORD_FINISH, .job = admit.position, .tenant = "local", .id = id, .label = "ok"};
    assert_succeeds(log, chain_append(&log->chain, &finish, NULL, &result, 1, &log->err));
}

/* One transaction, with a job for each letter. */
static inline void commit_jobs(struct scratch_log *log, const char *ids)
{
    assert_succeeds(log, chain_begin(&log->chain, &log->err));
    for (; *ids; ids++)
        append_job(log, (char[]){*ids, '\0'});
    assert_succeeds(log, chain_commit(&log->chain, &log->err));
}

/* Behind the chain's back. */
static inline void run_sql(struct scratch_log *log, const char *sql)
{
    assert_succeeds(log, database_execute(log->store.db, sql, NO_PARAMETERS, &log->err));
}

static inline void keep_head(struct scratch_log *log)
{
    struct heads *heads = &log->heads;

    heads->items = xreallocarray(heads->items, heads->count + 1, sizeof(*heads->items));
    heads->items[heads->count++] = head_sign(&log->store.keys, log->store.writer, &log->chain.committed, 1);
}

static inline int verify(struct scratch_log *log)
{
    return verify_chain(log->store.db, log->store.writer, &log->heads, &log->summary, &log->err);
}

static inline void assert_sound(struct scratch_log *log, int64_t records)
{
    assert_succeeds(log, verify(log));
    assert_int_equal(log->summary.records, records);
}

static inline void assert_broken(struct scratch_log *log, const char *message)
{
    assert_int_equal(verify(log), -1);
    assert_string_equal(log->err.message, message);
    assert_int_equal(log->err.number, EBADMSG);
}
