#include "audit/query/reader.h"

#include <string.h>

#include "audit/query/search.h"
#include "audit/store/store.h"

struct reading {
    struct database *db;
    audit_job_visitor *visit;
    void *context;
};

static int read_job(void *context, const struct job *job, struct error *err)
{
    const struct reading *reading = context;
    AUTO_JSON json_t *details = record_details(&job->admit);
    AUTO_BODY struct body request = {0};

    if (body_load(reading->db, job->admit.position, &request, err) < 0)
        return -1;

    size_t source_count = request.count > FIRST_SOURCE_PART ? request.count - FIRST_SOURCE_PART : 0;
    if (request.count == 0 || (strcmp(json_get_string(details, "op"), "run") != 0 && source_count == 0))
        return 0;

    struct audit_job found = {
        .number = job->admit.position,
        .time_us = job->admit.time_us,
        .tenant = job->admit.tenant,
        .user = job->admit.user,
        .id = job->admit.id,
        .session = json_get_string(details, "session"),
        .verdict = job->admit.label,
        .rules_digest = json_get_string(details, "rules_digest"),
        .status = job_status(job),
        .findings = json_object_get(details, "findings"),
        .code = request.parts[CODE_PART],
        .source_names = json_object_get(details, "sources"),
        .sources = source_count > 0 ? request.parts + FIRST_SOURCE_PART : NULL,
        .source_count = source_count,
    };
    return reading->visit(reading->context, &found, err);
}

int audit_read_jobs(const char *state, audit_job_visitor *visit, void *context, struct error *err)
{
    AUTO_STORE struct store store = {0};

    if (store_open_reader(&store, state, NULL, err) < 0)
        return -1;

    struct reading reading = {store.db, visit, context};
    return search_jobs(&(struct search){.db = store.db, .visit = read_job, .context = &reading}, 0, err);
}
