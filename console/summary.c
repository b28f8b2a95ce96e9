#include "console/summary.h"

#include <string.h>
#include <sys/param.h>

#include "audit/chain/stored_result.h"
#include "audit/query/timestamp.h"
#include "common/clock.h"

/* Far beyond any real job's, and small enough that no sum overflows. */
#define MAX_JOB_CPU_MS 1e9
#define MAX_JOB_STARTS INT32_MAX
#define PROGRAMS_KEY "\"programs\""

static const int64_t bucket_seconds[] = {1,
                                         5,
                                         15,
                                         SECONDS_PER_MINUTE,
                                         5 * SECONDS_PER_MINUTE,
                                         15 * SECONDS_PER_MINUTE,
                                         SECONDS_PER_HOUR,
                                         3 * SECONDS_PER_HOUR,
                                         6 * SECONDS_PER_HOUR,
                                         SECONDS_PER_DAY,
                                         7 * SECONDS_PER_DAY,
                                         30 * SECONDS_PER_DAY,
                                         365 * SECONDS_PER_DAY};

static const struct {
    enum status status;
    enum series series;
} outcomes[] = {
    {STATUS_OK, SERIES_OK},         {STATUS_ERROR, SERIES_ERROR},    {STATUS_TIMEOUT, SERIES_STOPPED},
    {STATUS_LIMIT, SERIES_STOPPED}, {STATUS_KILLED, SERIES_STOPPED}, {STATUS_REJECTED, SERIES_REJECTED},
};

static void add(json_t *tally, const char *key, int64_t amount)
{
    json_object_set_new(tally, key, json_integer(json_get_integer(tally, key) + amount));
}

/* Finds or makes the tally with these labels, and counts one more job in it, once for each job. */
static json_t *count_job(json_t *tallies, const struct recorded_job *job, const char *group, const char *name)
{
    AUTO_FREE char *key = xasprintf("%zu %s%s", strlen(group), group, name);
    json_t *tally = json_object_get(tallies, key);

    if (!tally) {
        tally = json_pack("{so so s[]}", "group", json_text(bytes_of(group)), "name",
                          json_text(bytes_of(name)), "examples");
        json_object_set_new_nocheck(tallies, key, tally);
    }
    if (json_get_integer(tally, "latest") != job->admit.position)
        add(tally, "jobs", 1);
    json_object_set_new(tally, "latest", json_integer(job->admit.position));
    return tally;
}

static void count_rules(struct summary *summary, const struct recorded_job *job, const json_t *findings)
{
    JSON_FOR_EACH (finding, findings) {
        json_t *tally = count_job(summary->rules, job, json_get_string(finding, "action"),
                                  json_get_string(finding, "rule"));

        json_object_set(tally, "message", json_object_get(finding, "message"));
    }
}

static void count_denials(struct summary *summary, const struct recorded_job *job, const json_t *denials)
{
    JSON_FOR_EACH (denial, denials) {
        json_t *tally = count_job(summary->denials, job, json_get_string(denial, "kind"),
                                  json_get_string(denial, "name"));
        json_t *examples = json_object_get(tally, "examples");

        if (json_integer_value(json_array_get(examples, 0)) != job->admit.position)
            json_array_insert_new(examples, 0, json_integer(job->admit.position));
        json_array_remove(examples, SUMMARY_EXAMPLES);
    }
}

/* They are only in the result, so retention removes them. */
static int count_programs(struct summary *summary, const struct recorded_job *job, struct error *err)
{
    AUTO_BODY struct body body = {0};

    if (job->finish.position && body_load_first(summary->db, job->finish.position, 1, &body, err) < 0)
        return -1;

    struct bytes text = body_part(&body, 0);
    if (!memmem(text.data, text.length, PROGRAMS_KEY, strlen(PROGRAMS_KEY)))
        return 0;

    AUTO_JSON json_t *result = stored_result_parse(text);
    JSON_FOR_EACH (program, json_object_get(result, "programs")) {
        const json_t *path = json_object_get(program, "path");
        const char *name =
            json_string_value(path ? path : json_array_get(json_object_get(program, "argv"), 0));
        const char *slash = name ? strrchr(name, '/') : NULL;
        int64_t starts = json_get_integer(program, "count");

        name = slash ? slash + 1 : name;
        add(count_job(summary->programs, job, "", name ? name : ""), "starts",
            MAX(0, MIN(starts, MAX_JOB_STARTS)));
    }
    return 0;
}

static enum series gate_series(const struct recorded_job *job, const json_t *findings)
{
    if (recorded_job_has_verdict(job, GATE_ALLOW))
        return json_array_size(findings) > 0 ? SERIES_GATE_FLAGGED : SERIES_GATE_CLEAN;
    if (recorded_job_has_verdict(job, GATE_NONE))
        return SERIES_GATE_NONE;
    return recorded_job_has_verdict(job, GATE_REJECT) ? SERIES_GATE_REJECTED : SERIES_GATE_OFF;
}

static enum series outcome_series(const struct recorded_job *job)
{
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        if (recorded_job_ended_as(job, outcomes[i].status))
            return outcomes[i].series;
    return SERIES_OTHER;
}

static int count(void *context, const struct recorded_job *job, struct error *err)
{
    struct summary *summary = context;
    AUTO_DETAILS struct details admitted = details_read(&job->admit);
    AUTO_DETAILS struct details ended = details_read(&job->finish);
    const enum series series[] = {gate_series(job, admitted.findings), outcome_series(job)};
    bool denied = json_array_size(ended.denials) > 0;
    /* A clock that was set back can put a job outside the span. */
    int64_t time_us = MAX(summary->first_us, MIN(job->admit.time_us, summary->last_us));
    int64_t bucket = MIN((time_us - summary->start_us) / summary->bucket_us, SUMMARY_MAX_BUCKETS - 1);
    double cpu_ms = json_get_number(ended.usage, "cpu_ms");

    summary->jobs++;
    for (size_t i = 0; i < COUNT_OF(series); i++) {
        summary->totals[series[i]]++;
        summary->buckets[bucket][series[i]]++;
    }
    count_job(summary->statuses, job, "", recorded_job_status(job));
    count_rules(summary, job, admitted.findings);
    if (denied && series[0] != SERIES_GATE_OFF) {
        summary->denied_jobs++;
        count_denials(summary, job, ended.denials);
    }

    json_t *user = count_job(summary->users, job, job->admit.tenant, job->admit.user);
    add(user, "rejected", series[0] == SERIES_GATE_REJECTED);
    add(user, "denied", denied);
    add(user, "cpu_us", (int64_t)(MAX(0, MIN(cpu_ms, MAX_JOB_CPU_MS)) * US_PER_MS));
    return count_programs(summary, job, err);
}

static int note_time(void *time_us, const struct recorded_job *job, struct error *err)
{
    (void)err;
    *(int64_t *)time_us = MAX(job->admit.time_us, 0);
    return 1;
}

static void choose_buckets(struct summary *summary)
{
    int64_t needed = INT64_MAX;

    for (size_t i = 0; i < COUNT_OF(bucket_seconds) && needed > SUMMARY_MAX_BUCKETS; i++) {
        summary->bucket_us = bucket_seconds[i] * US_PER_SECOND;
        summary->start_us = summary->first_us - summary->first_us % summary->bucket_us;
        needed = (summary->last_us - summary->start_us) / summary->bucket_us + 1;
    }
    summary->bucket_count = (size_t)MIN(needed, SUMMARY_MAX_BUCKETS);
}

int summary_gather(struct summary *summary, struct database *db, const struct filter *filter,
                   struct error *err)
{
    int64_t oldest_us = 0;
    int64_t newest_us = 0;

    summary->db = db;
    summary->statuses = json_object();
    summary->programs = json_object();
    summary->rules = json_object();
    summary->users = json_object();
    summary->denials = json_object();
    if (search_jobs(&(struct search){db, *filter, note_time, &oldest_us}, 0, err) < 0 ||
        search_jobs(&(struct search){db, *filter, note_time, &newest_us}, 1, err) < 0)
        return -1;
    summary->first_us = MIN(oldest_us, newest_us);
    summary->last_us = MAX(oldest_us, newest_us);
    choose_buckets(summary);
    return search_jobs(&(struct search){db, *filter, count, summary}, 0, err);
}

json_t *summary_top(json_t *tallies, size_t count)
{
    json_t *top = json_array();

    JSON_FOR_EACH_MEMBER (key, tally, tallies) {
        size_t place = json_array_size(top);

        while (place > 0 &&
               json_get_integer(json_array_get(top, place - 1), "jobs") < json_get_integer(tally, "jobs"))
            place--;
        json_array_insert(top, place, tally);
        json_array_remove(top, count);
    }
    return top;
}

void summary_release(struct summary *summary)
{
    json_release(&summary->statuses);
    json_release(&summary->rules);
    json_release(&summary->users);
    json_release(&summary->programs);
    json_release(&summary->denials);
}
