#include "analyzer/rules/query_check.h"

#include "analyzer/rules/query.h"
#include "protocol/confined_child.h"

int query_check_here(const json_t *queries, struct error *err)
{
    JSON_FOR_EACH (entry, queries) {
        struct error cause;
        struct tree_query *query = query_new(json_get_bytes(entry, "text"), &cause);

        if (!query)
            return error_set(err, "%s: %s", json_get_string(entry, "place"), cause.message);
        query_delete(query);
    }
    return 0;
}

static int answer(void *queries, struct message *request, struct link *parent, struct error *err)
{
    (void)request;
    (void)parent;
    return query_check_here(queries, err);
}

int query_check_confined(json_t *queries, struct error *err)
{
    if (json_array_size(queries) == 0)
        return 0;
    return confined_child_run(&(struct confined_task){.answer = answer, .context = queries},
                              "compile the rules' queries", err);
}
