#include "audit/query/follower.h"

#include "audit/store/store.h"

static int advance(struct follower *follower, bool visiting, struct error *err)
{
    struct database *db = follower->search.db;
    AUTO_ROWS struct rows writers = {0};

    if (store_list_writers(db, &writers, err) < 0)
        return -1;
    for (size_t i = 0; i < writers.count; i++) {
        const char *writer = rows_at(&writers, i)->bytes.data;
        int64_t seen = json_get_integer(follower->cursors, writer);
        int64_t end;

        if (database_integer(db,
                             "SELECT position FROM records WHERE writer = $1 ORDER BY position DESC LIMIT 1",
                             PARAMETERS(SQL_STRING(writer)), &end, err) < 0)
            return -1;
        if (visiting && end > seen && search_finished(&follower->search, writer, seen, end, err) < 0)
            return -1;
        json_object_set_new(follower->cursors, writer, json_integer(end));
    }
    return 0;
}

static int visit_if_past(void *context, const struct job *job, struct error *err)
{
    const struct follower *follower = context;

    if (!job->finish.position ||
        job->finish.position > json_get_integer(follower->cursors, job->finish.writer))
        return 0;
    return follower->search.visit(follower->search.context, job, err);
}

int follower_start(struct follower *follower, int64_t last, struct error *err)
{
    struct search past = follower->search;

    past.visit = visit_if_past;
    past.context = follower;
    follower->cursors = json_object();
    return advance(follower, false, err) < 0 ? -1 : search_jobs(&past, last, err);
}

int follower_poll(struct follower *follower, struct error *err)
{
    return advance(follower, true, err);
}

void follower_release(struct follower *follower)
{
    json_release(&follower->cursors);
}
