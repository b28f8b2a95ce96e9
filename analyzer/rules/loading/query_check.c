#include "analyzer/rules/loading/query_check.h"

#include "analyzer/rules/pattern/formula.h"
#include "analyzer/rules/query.h"
#include "protocol/confined_child.h"

static int check_text(struct formula_set *formulas, const json_t *entry, struct error *err)
{
    if (json_object_get(entry, "kind"))
        return formula_check_text(formulas, json_get_string(entry, "kind"), json_get_bytes(entry, "text"),
                                  err);

    struct tree_query *query = query_new(json_get_bytes(entry, "text"), err);
    int result = query ? 0 : -1;
    query_delete(query);
    return result;
}

static int check_all(struct formula_set *formulas, const json_t *queries, struct error *err)
{
    JSON_FOR_EACH (entry, queries) {
        const char *key = json_get_string(entry, "key");
        struct error cause;

        if (check_text(formulas, entry, &cause) < 0)
            return error_set(err, "%s: %s (in \"%s\" of rule \"%s\")", json_get_string(entry, "place"),
                             cause.message, *key ? key : "query", json_get_string(entry, "rule"));
    }
    return 0;
}

int query_check_here(const json_t *queries, struct error *err)
{
    struct formula_set *formulas = formula_set_new(NULL, NULL);
    int result = check_all(formulas, queries, err);

    formula_set_delete(formulas);
    return result;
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
