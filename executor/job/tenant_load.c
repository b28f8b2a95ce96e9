#include "executor/job/tenant_load.h"

#include <stdlib.h>
#include <sys/param.h>

struct tenant_load *tenant_load_of(struct tenant_loads *loads, const char *name)
{
    struct tenant_load *load = table_get(&loads->by_name, bytes_of(name));

    if (!load) {
        load = xmalloc(sizeof(*load));
        *load = (struct tenant_load){.name = xstrdup(name)};
        table_put(&loads->by_name, bytes_of(name), load);
        LIST_INSERT_HEAD(&loads->all, load, siblings);
    }
    return load;
}

void tenant_loads_release(struct tenant_loads *loads)
{
    table_clear(&loads->by_name);
    for (struct tenant_load *load = LIST_FIRST(&loads->all), *next; load; load = next) {
        next = LIST_NEXT(load, siblings);
        free(load->name);
        free(load);
    }
    LIST_INIT(&loads->all);
}

/* A worker learns of tenants only from their jobs, so it keeps a part for one more. */
static int64_t count_parts(const struct tenant_loads *loads, struct texts names)
{
    const struct tenant_load *load;
    int64_t unnamed = 0;

    LIST_FOREACH (load, &loads->all, siblings)
        unnamed += load->sessions > 0 && !texts_contain(names, load->name);
    return MAX((int64_t)names.count + unnamed + (unnamed > 0), 1);
}

bool tenant_load_fits(const struct tenant_loads *loads, const struct tenant_load *load, struct texts names,
                      int64_t max_sessions)
{
    int64_t part_count = count_parts(loads, names);
    int64_t part = MAX(max_sessions / 2 / part_count, 1);
    int64_t first_come = max_sessions - MIN(part * part_count, max_sessions / 2);
    int64_t total = 0;
    int64_t past_parts = 0;
    const struct tenant_load *each;

    LIST_FOREACH (each, &loads->all, siblings) {
        total += each->sessions;
        past_parts += MAX(each->sessions - part, 0);
    }
    return total <= max_sessions && (load->sessions <= part || past_parts <= first_come);
}
