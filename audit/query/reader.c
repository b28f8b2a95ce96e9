#include "audit/query/reader.h"

#include <string.h>

#include "audit/query/search.h"
#include "audit/store/store.h"

struct job_reader {
    struct database *db;
    audit_job_visitor *visit;
    void *context;
};

static int read_job(void *context, const struct recorded_job *job, struct error *err)
{
    const struct job_reader *reading = context;
    AUTO_DETAILS struct details admitted = details_read(&job->admit);
    AUTO_BODY struct body request = {0};

    if (body_load(reading->db, job->admit.position, &request, err) < 0)
        return -1;

    size_t source_count =
        request.count > ADMIT_PART_FIRST_SOURCE ? request.count - ADMIT_PART_FIRST_SOURCE : 0;
    if (request.count == 0 || (strcmp(admitted.op, operation_names[OP_RUN]) != 0 && source_count == 0))
        return 0;

    struct audit_job found = {
        .number = job->admit.position,
        .tenant = job->admit.tenant,
        .user = job->admit.user,
        .id = job->admit.id,
        .session = admitted.session,
        .verdict = job->admit.label,
        .findings = admitted.findings,
        .code = request.parts[ADMIT_PART_CODE],
        .source_names = admitted.sources,
        .sources = source_count > 0 ? request.parts + ADMIT_PART_FIRST_SOURCE : NULL,
        .source_count = source_count,
    };
    return reading->visit(reading->context, &found, err);
}

int audit_read_jobs(const char *state, audit_job_visitor *visit, void *context, struct error *err)
{
    AUTO_STORE struct store store = {0};

    if (store_open_reader(&store, state, NULL, err) < 0)
        return -1;

    struct job_reader reading = {store.db, visit, context};
    return search_jobs(&(struct search){.db = store.db, .visit = read_job, .context = &reading}, 0, err);
}
