#include "audit/query/search.h"

#include <string.h>

#include "audit/store/migrations.h"
#include "audit/store/store.h"
#include "common/table.h"

enum {
    PAGE_JOBS = 256,
    PROBE_ENTRIES = 2000, /* an index with fewer matches than this is cheap to walk to its end */
    MAX_PARAMETERS = 16
};

/*
 * The way to the matches. It is chosen here, by counting, because SQLite would need statistics that nobody
 * keeps fresh. In order of preference among those with many matches.
 */
enum route {
    BY_NUMBER,
    BY_ID,
    BY_UNFINISHED,
    BY_TIME,
    BY_RULE,
    BY_STATUS,
    BY_USER,
    BY_TENANT,
    BY_POSITION,
    BY_FINISH, /* only for a follower */
};

/* `d` leads to the admit record `a`, unless the route walks `a` itself. */
static const struct {
    const char *table;
    const char *index; /* for SQLite */
    const char *join;
    const char *key;
} routes[] = {
    [BY_NUMBER] = {"records a", "NOT INDEXED", NULL, "a.position"},
    [BY_ID] = {"records a", "INDEXED BY by_id", NULL, "a.position"},
    [BY_UNFINISHED] = {"unfinished d", "", "d.job", "d.job"},
    [BY_TIME] = {"records a", "INDEXED BY by_time", NULL, "a.position"},
    [BY_RULE] = {"records d", "INDEXED BY by_label", "d.job", "d.job"},
    [BY_STATUS] = {"records d", "INDEXED BY by_label", "d.job", "d.job"},
    [BY_USER] = {"records a", "INDEXED BY by_user", NULL, "a.position"},
    [BY_TENANT] = {"records a", "INDEXED BY by_tenant", NULL, "a.position"},
    [BY_POSITION] = {"records a", "NOT INDEXED", NULL, "a.position"},
    [BY_FINISH] = {"records d", "NOT INDEXED", "d.job", "d.position"},
};

/* A place in a route's order. Only BY_TIME heeds the time. */
struct place {
    int64_t time_us;
    int64_t key;
};

struct walk {
    struct search search;
    enum route route;
    const char *writer; /* for BY_FINISH */
    bool backward;
    struct place from; /* exclusive */
    int64_t last_key;  /* inclusive */
};

struct sql_query {
    struct buffer sql;
    struct value values[MAX_PARAMETERS];
    size_t count;
};

static void query_release(struct sql_query *query)
{
    buffer_release(&query->sql);
}

/* Returns its number. */
static size_t add_parameter(struct sql_query *query, struct value value)
{
    query->values[query->count++] = value;
    return query->count;
}

static void require_text(struct sql_query *query, const char *left_side, const char *text)
{
    if (text)
        buffer_printf(&query->sql, " AND %s $%zu", left_side, add_parameter(query, SQL_STRING(text)));
}

static void require_number(struct sql_query *query, const char *left_side, int64_t number)
{
    if (number)
        buffer_printf(&query->sql, " AND %s $%zu", left_side, add_parameter(query, SQL_INTEGER(number)));
}

static bool status_is(const struct filter *filter, const char *status)
{
    return filter->status && strcmp(filter->status, status) == 0;
}

static bool route_applies(enum route route, const struct filter *filter)
{
    const bool applies[] = {
        [BY_NUMBER] = filter->number,
        [BY_ID] = filter->id,
        [BY_UNFINISHED] = status_is(filter, STILL_RUNNING),
        [BY_TIME] = filter->since_us || filter->until_us,
        [BY_RULE] = filter->rule,
        [BY_STATUS] = filter->status && !status_is(filter, STILL_RUNNING) &&
                      !status_is(filter, status_names[STATUS_OK]),
        [BY_USER] = filter->user && filter->user[0],
        [BY_TENANT] = filter->tenant,
    };

    return applies[route];
}

static void append_table(struct sql_query *query, const struct database *db, enum route route)
{
    buffer_printf(&query->sql, " FROM %s %s", routes[route].table,
                  db->driver->dialect == DIALECT_SQLITE ? routes[route].index : "");
}

/* The conditions that the route's own index answers, but for the time. */
static void require_route(struct sql_query *query, enum route route, const struct filter *filter)
{
    buffer_printf(&query->sql, " WHERE %s", routes[route].join ? "d.job <> 0" : "a.kind = 'admit'");
    if (route == BY_RULE || route == BY_STATUS) {
        buffer_printf(&query->sql, " AND d.kind = '%s' AND " IS_LABELLED("d."),
                      route == BY_RULE ? "rule" : "finish");
        require_text(query, "d.label =", route == BY_RULE ? filter->rule : filter->status);
    }
    require_number(query, "a.position =", route == BY_NUMBER ? filter->number : 0);
    require_text(query, "a.id =", route == BY_ID ? filter->id : NULL);
    require_text(query, "a.username <> '' AND a.username =", route == BY_USER ? filter->user : NULL);
    require_text(query, "a.tenant =", route == BY_TENANT ? filter->tenant : NULL);
}

static int count_entries(const struct search *search, enum route route, int64_t *count, struct error *err)
{
    CLEANUP(query_release) struct sql_query query = {0};

    buffer_append_string(&query.sql, "SELECT count(*) FROM (SELECT 1");
    append_table(&query, search->db, route);
    require_route(&query, route, &search->filter);
    if (route == BY_TIME) {
        require_number(&query, "a.time_us >=", search->filter.since_us);
        require_number(&query, "a.time_us <", search->filter.until_us);
    }
    buffer_printf(&query.sql, " LIMIT %d) entries", PROBE_ENTRIES);
    return database_integer(search->db, query.sql.data, (struct parameters){query.values, query.count}, count,
                            err);
}

static int choose_route(struct walk *walk, struct error *err)
{
    int64_t fewest = INT64_MAX;

    walk->route = BY_POSITION;
    for (enum route route = 0; route < BY_POSITION; route++) {
        int64_t count;

        if (!route_applies(route, &walk->search.filter))
            continue;
        if (count_entries(&walk->search, route, &count, err) < 0)
            return -1;
        if (count < fewest) {
            fewest = count;
            walk->route = route;
        }
    }
    return 0;
}

static void require_filter(struct sql_query *query, const struct walk *walk)
{
    const struct filter *filter = &walk->search.filter;
    bool by_time = walk->route == BY_TIME;

    require_number(query, "a.position =", walk->route == BY_NUMBER ? 0 : filter->number);
    require_text(query, "a.id =", walk->route == BY_ID ? NULL : filter->id);
    require_text(query, "a.username =", walk->route == BY_USER ? NULL : filter->user);
    require_text(query, "a.tenant =", walk->route == BY_TENANT ? NULL : filter->tenant);
    /* On the side that BY_TIME comes from, its place is the bound. With two, SQLite may seek by the wrong
     * one. */
    require_number(query, "a.time_us >=", by_time && !walk->backward ? 0 : filter->since_us);
    require_number(query, "a.time_us <", by_time && walk->backward ? 0 : filter->until_us);
    if (status_is(filter, STILL_RUNNING))
        buffer_append_string(&query->sql, " AND f.position IS NULL");
    else
        require_text(query, "coalesce(f.label, '') =", filter->status);
    if (filter->rule && walk->route != BY_RULE)
        buffer_printf(&query->sql,
                      " AND EXISTS (SELECT 1 FROM records r WHERE r.job = a.position AND r.job > 0"
                      " AND r.kind = 'rule' AND r.label = $%zu)",
                      add_parameter(query, SQL_STRING(filter->rule)));
}

static int read_page(const struct walk *walk, struct rows *page, struct error *err)
{
    CLEANUP(query_release) struct sql_query query = {0};
    const char *key = routes[walk->route].key;
    const char *direction = walk->backward ? "DESC" : "ASC";
    char beyond = walk->backward ? '<' : '>';
    size_t from = add_parameter(&query, SQL_INTEGER(walk->from.key));

    buffer_printf(&query.sql, "SELECT " JOB_COLUMNS ", %s", key);
    append_table(&query, walk->search.db, walk->route);
    if (routes[walk->route].join)
        buffer_printf(&query.sql, " CROSS JOIN records a");
    buffer_append_string(&query.sql, JOIN_FINISH);
    require_route(&query, walk->route, &walk->search.filter);
    if (routes[walk->route].join)
        buffer_printf(&query.sql, " AND a.position = %s", routes[walk->route].join);
    require_text(&query, "d.kind = 'finish' AND d.writer =", walk->writer);
    require_filter(&query, walk);
    if (!walk->backward || walk->route == BY_TIME)
        buffer_printf(&query.sql, " AND %s <= $%zu", key, add_parameter(&query, SQL_INTEGER(walk->last_key)));
    if (walk->route == BY_TIME)
        buffer_printf(&query.sql, " AND (a.time_us, %s) %c ($%zu, $%zu) ORDER BY a.time_us %s,", key, beyond,
                      add_parameter(&query, SQL_INTEGER(walk->from.time_us)), from, direction);
    else
        buffer_printf(&query.sql, " AND %s %c $%zu ORDER BY", key, beyond, from);
    buffer_printf(&query.sql, " %s %s LIMIT %d", key, direction, PAGE_JOBS);
    return database_query(walk->search.db, query.sql.data, (struct parameters){query.values, query.count},
                          page, err);
}

/* The session has no column: it is rarely asked for, and an index would cost every job. */
static bool in_session(const struct recorded_job *job, const char *session)
{
    AUTO_DETAILS struct details admitted = details_read(&job->admit);

    return strcmp(admitted.session, session) == 0;
}

static int run_walk(struct walk *walk, struct error *err)
{
    const struct search *search = &walk->search;
    AUTO_ROWS struct rows page = {0};

    do {
        if (read_page(walk, &page, err) < 0)
            return -1;
        for (size_t i = 0; i < page.count; i++) {
            struct recorded_job job = recorded_job_from_row(rows_at(&page, i));

            walk->from =
                (struct place){job.admit.time_us, rows_at(&page, i)[2 * RECORD_COLUMN_COUNT].integer};
            if (search->filter.session && !in_session(&job, search->filter.session))
                continue;

            int outcome = search->visit(search->context, &job, err);
            if (outcome != 0)
                return outcome < 0 ? -1 : 0;
        }
    } while (page.count == PAGE_JOBS);
    return 0;
}

struct countdown {
    int64_t left;
    struct place before_oldest;
};

static int count_down(void *context, const struct recorded_job *job, struct error *err)
{
    struct countdown *countdown = context;

    (void)err;
    countdown->before_oldest = (struct place){job->admit.time_us, job->admit.position - 1};
    return --countdown->left == 0;
}

int search_jobs(const struct search *search, int64_t last, struct error *err)
{
    struct walk walk = {.search = *search, .from = {search->filter.since_us, 0}};

    if (database_integer(search->db, "SELECT max(position) FROM records", NO_PARAMETERS, &walk.last_key,
                         err) < 0 ||
        choose_route(&walk, err) < 0)
        return -1;
    if (last > 0) {
        struct countdown countdown = {.left = last};
        struct walk back = walk;

        back.search.visit = count_down;
        back.search.context = &countdown;
        back.backward = true;
        back.from.time_us = search->filter.until_us ? search->filter.until_us - 1 : INT64_MAX;
        back.from.key = walk.last_key + (walk.last_key < INT64_MAX);
        if (run_walk(&back, err) < 0)
            return -1;
        if (countdown.left == last)
            return 0;
        walk.from = countdown.before_oldest;
    }
    return run_walk(&walk, err);
}

/* Writers commit in any order, so there is a cursor for each. */
struct follower {
    struct search search;
    struct table cursors; /* a writer's name to its last position seen */
    struct arena memory;
};

static int64_t *cursor_of(struct follower *follower, const char *writer)
{
    if (!table_get(&follower->cursors, bytes_of(writer)))
        table_put(&follower->cursors, bytes_of(writer), ARENA_NEW(&follower->memory, int64_t));
    return table_get(&follower->cursors, bytes_of(writer));
}

/* Moves each cursor to the end of its chain. If `visiting`, visits the matches that finished on the way. */
static int advance(struct follower *follower, bool visiting, struct error *err)
{
    struct database *db = follower->search.db;
    AUTO_ROWS struct rows writers = {0};

    if (store_list_writers(db, &writers, err) < 0)
        return -1;
    for (size_t i = 0; i < writers.count; i++) {
        const char *writer = rows_at(&writers, i)->bytes.data;
        int64_t *seen = cursor_of(follower, writer);
        struct walk walk = {
            .search = follower->search, .route = BY_FINISH, .writer = writer, .from.key = *seen};

        if (database_integer(db,
                             "SELECT position FROM records WHERE writer = $1 ORDER BY position DESC LIMIT 1",
                             PARAMETERS(SQL_STRING(writer)), &walk.last_key, err) < 0)
            return -1;
        if (visiting && walk.last_key > *seen && run_walk(&walk, err) < 0)
            return -1;
        *seen = walk.last_key;
    }
    return 0;
}

static int visit_if_past(void *context, const struct recorded_job *job, struct error *err)
{
    struct follower *follower = context;

    if (!job->finish.position || job->finish.position > *cursor_of(follower, job->finish.writer))
        return 0;
    return follower->search.visit(follower->search.context, job, err);
}

int search_follow(const struct search *search, int64_t last, bool (*wait)(void *context), struct error *err)
{
    struct follower follower = {.search = *search};
    struct search past = {search->db, search->filter, visit_if_past, &follower};
    int result = advance(&follower, false, err) < 0 ? -1 : search_jobs(&past, last, err);

    while (result == 0 && wait(search->context))
        result = advance(&follower, true, err);
    table_clear(&follower.cursors);
    arena_release(&follower.memory);
    return result;
}
