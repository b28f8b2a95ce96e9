#include "audit/ledger.h"

#include <sodium.h>
#include <string.h>

#include "audit/job.h"
#include "audit/outbox.h"
#include "audit/stored_result.h"
#include "common/text.h"

#define UNFINISHED_COLUMNS RECORD_COLUMNS("a.") ", u.ticket, u.instance"
#define SELECT_UNFINISHED \
    "SELECT " UNFINISHED_COLUMNS " FROM unfinished u CROSS JOIN records a WHERE a.position = u.job"

static const char *field(const struct message *request, const char *name)
{
    return json_get_string(request->header, name);
}

/* The request's header without the fields in the NULL-ended list, which have columns of their own. */
static json_t *other_fields(const struct message *request, const char *const *stored_elsewhere)
{
    json_t *details = json_copy(request->header);

    for (; *stored_elsewhere; stored_elsewhere++)
        json_object_del(details, *stored_elsewhere);
    return details;
}

/* The last job under the request's id. `rows` keeps what `job` points to. */
static int find_by_id(struct ledger *ledger, const struct message *request, struct rows *rows,
                      struct job *job, struct error *err)
{
    *job = (struct job){0};
    if (database_query(ledger->chain.db,
                       "SELECT " JOB_COLUMNS " FROM records a" JOIN_FINISH
                       " WHERE a.kind = 'admit' AND a.id = $1 AND a.tenant = $2 AND a.username = $3"
                       " ORDER BY a.number DESC LIMIT 1",
                       PARAMETERS(SQL_STRING(field(request, "id")), SQL_STRING(field(request, "tenant")),
                                  SQL_STRING(field(request, "user"))),
                       rows, err) < 0)
        return -1;
    if (rows->count > 0)
        *job = job_from_row(rows_at(rows, 0));
    return 0;
}

/* With these two statuses nothing ran, and the client is told to try again. */
static bool id_is_free(const struct job *job)
{
    return !job->admit.position || strcmp(job_status(job), "unavailable") == 0 ||
           strcmp(job_status(job), "throttled") == 0;
}

/* `admit` gets position 0 when the request's job is not under way. */
static int find_by_ticket(struct ledger *ledger, const struct message *request, struct rows *rows,
                          struct record *admit, struct error *err)
{
    if (database_query(ledger->chain.db, SELECT_UNFINISHED " AND u.ticket = $1",
                       PARAMETERS(SQL_STRING(field(request, "ticket"))), rows, err) < 0)
        return -1;
    *admit = rows->count > 0 ? record_from_row(rows_at(rows, 0)) : (struct record){0};
    return 0;
}

static json_t *hash_request(const struct ledger *ledger, const struct message *request)
{
    struct bytes digest = json_get_bytes(request->header, "request_digest");
    AUTO_BUFFER struct buffer hex = {0};
    char hash[crypto_generichash_BYTES_MIN];

    crypto_generichash((uint8_t *)hash, sizeof(hash), (const uint8_t *)digest.data, digest.length,
                       ledger->request_key, crypto_generichash_KEYBYTES);
    text_append_hex(&hex, (struct bytes){hash, sizeof(hash)});
    return json_string(hex.data);
}

/* One record for each rule that fired, by which `audit list --rule` finds the job. */
static int add_rules(struct ledger *ledger, int64_t job, const json_t *findings, struct error *err)
{
    AUTO_JSON json_t *seen = json_object();
    const json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding) {
        struct record rule = {.kind = "rule", .job = job, .label = json_get_string(finding, "rule")};

        if (json_object_get(seen, rule.label))
            continue;
        json_object_set_new(seen, rule.label, json_true());
        if (chain_append(&ledger->chain, &rule, NULL, NULL, 0, err) < 0)
            return -1;
    }
    return 0;
}

static int add_job(struct ledger *ledger, const struct message *request, int64_t attempt, struct error *err)
{
    static const char *const not_details[] = {"type",   "tenant",  "user",           "id",
                                              "pushed", "verdict", "request_digest", NULL};
    AUTO_JSON json_t *details = other_fields(request, not_details);
    struct record admit = {
        .kind = "admit",
        .number = attempt,
        .tenant = field(request, "tenant"),
        .user = field(request, "user"),
        .id = field(request, "id"),
        .pushed = json_get_bool(request->header, "pushed"),
        .label = field(request, "verdict"),
    };

    json_object_set_new(details, "request_hash", hash_request(ledger, request));
    if (chain_append(&ledger->chain, &admit, details, request->parts, request->part_count, err) < 0 ||
        add_rules(ledger, admit.position, json_object_get(details, "findings"), err) < 0)
        return -1;
    return database_execute(ledger->chain.db,
                            "INSERT INTO unfinished (ticket, job, instance) VALUES ($1, $2, $3)",
                            PARAMETERS(SQL_STRING(field(request, "ticket")), SQL_INTEGER(admit.position),
                                       SQL_STRING(ledger->instance)),
                            err);
}

static json_t *answer_with_outcome(const char *type, const struct message *request, const char *outcome)
{
    return json_pack("{ss ss ss}", "type", type, "ticket", field(request, "ticket"), "outcome", outcome);
}

json_t *ledger_refuse_admit(const struct message *request, const char *why)
{
    json_t *header = answer_with_outcome("admitted", request, "unavailable");

    json_object_set_new(header, "message", json_text(bytes_of(why)));
    return header;
}

static bool is_same_request(const struct ledger *ledger, const struct message *request, const struct job *job)
{
    AUTO_JSON json_t *details = record_details(&job->admit);
    AUTO_JSON json_t *hash = hash_request(ledger, request);

    return json_equal(hash, json_object_get(details, "request_hash"));
}

static const char *outcome_of_repeat(const struct ledger *ledger, const struct message *request,
                                     const struct job *job)
{
    AUTO_JSON json_t *details = record_details(&job->admit);

    if (!is_same_request(ledger, request, job))
        return "conflict";
    if (job->finish.position)
        return "done";
    /* The same ticket: the first answer never reached the scheduler. */
    return strcmp(json_get_string(details, "ticket"), field(request, "ticket")) == 0 ? "new" : "running";
}

int ledger_admit(struct ledger *ledger, const struct message *request, struct answer *answer,
                 struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    struct job job;

    if (find_by_id(ledger, request, &rows, &job, err) < 0)
        return -1;
    if (!id_is_free(&job)) {
        const char *outcome = outcome_of_repeat(ledger, request, &job);

        answer->header = answer_with_outcome("admitted", request, outcome);
        return strcmp(outcome, "done") == 0
                   ? stored_result_load(ledger->chain.db, &job.finish, &answer->body, err)
                   : 0;
    }
    if (ledger->refusal) {
        answer->header = ledger_refuse_admit(request, ledger->refusal);
        return 0;
    }
    answer->header = answer_with_outcome("admitted", request, "new");
    return add_job(ledger, request, job.admit.number + 1, err);
}

static json_t *answer_note(const struct message *request, bool ok)
{
    return json_pack("{ss ss sI sb}", "type", "noted", "ticket", field(request, "ticket"), "number",
                     (json_int_t)json_get_integer(request->header, "number"), "ok", ok);
}

json_t *ledger_refuse_note(const struct message *request, const char *why)
{
    (void)why;
    return answer_note(request, false);
}

int ledger_note(struct ledger *ledger, const struct message *request, struct answer *answer,
                struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    struct record admit;
    int64_t stored;

    if (find_by_ticket(ledger, request, &rows, &admit, err) < 0)
        return -1;
    answer->header = answer_note(request, admit.position != 0);
    if (!admit.position)
        return 0;

    struct record note = {.kind = "note",
                          .job = admit.position,
                          .number = json_get_integer(request->header, "number"),
                          .label = field(request, "kind")};
    if (database_integer(
            ledger->chain.db,
            "SELECT count(*) FROM records WHERE job = $1 AND job > 0 AND kind = 'note' AND number = $2",
            PARAMETERS(SQL_INTEGER(note.job), SQL_INTEGER(note.number)), &stored, err) < 0)
        return -1;
    return stored ? 0 : chain_append(&ledger->chain, &note, NULL, request->parts, request->part_count, err);
}

/* How a job ended. */
struct ending {
    const char *status;
    const json_t *details;
    const struct bytes *parts;
    size_t part_count;
};

static int end_job(struct ledger *ledger, const struct record *admit, const char *ticket,
                   const struct ending *ending, struct error *err)
{
    struct record finish = {
        .kind = "finish",
        .job = admit->position,
        .tenant = admit->tenant,
        .user = admit->user,
        .id = admit->id,
        .pushed = admit->pushed,
        .label = ending->status,
    };

    if (finish.pushed && outbox_keep_order(ledger->chain.db, err) < 0)
        return -1;
    if (chain_append(&ledger->chain, &finish, ending->details, ending->parts, ending->part_count, err) < 0)
        return -1;
    if (finish.pushed && outbox_add(ledger->chain.db, &finish, err) < 0)
        return -1;
    return database_execute(ledger->chain.db, "DELETE FROM unfinished WHERE ticket = $1",
                            PARAMETERS(SQL_STRING(ticket)), err);
}

int ledger_finish(struct ledger *ledger, const struct message *request, struct answer *answer,
                  struct error *err)
{
    static const char *const not_details[] = {"type", "ticket", "status", NULL};
    AUTO_JSON json_t *details = other_fields(request, not_details);
    AUTO_ROWS struct rows rows = {0};
    struct ending ending = {field(request, "status"), details, request->parts, request->part_count};
    struct record admit;

    if (find_by_ticket(ledger, request, &rows, &admit, err) < 0)
        return -1;
    answer->header = json_pack("{ss ss}", "type", "finished", "ticket", field(request, "ticket"));
    return admit.position ? end_job(ledger, &admit, field(request, "ticket"), &ending, err) : 0;
}

/* Ends a job whose scheduler will never send its result. */
static int end_without_result(struct ledger *ledger, const struct record *admit, const char *ticket,
                              const char *status, const char *why, struct error *err)
{
    AUTO_BODY struct body request = {0};
    AUTO_BUFFER struct buffer result = {0};

    if (body_load(ledger->chain.db, admit->position, &request, err) < 0)
        return -1;
    stored_result_invent(&result, admit, body_part(&request, META_PART), status, why);

    struct bytes part = buffer_bytes(&result);
    return end_job(ledger, admit, ticket, &(struct ending){status, NULL, &part, 1}, err);
}

int ledger_withdraw(struct ledger *ledger, const struct message *request, struct answer *answer,
                    struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    struct record admit;

    (void)answer;
    if (find_by_ticket(ledger, request, &rows, &admit, err) < 0)
        return -1;
    if (!admit.position)
        return 0;
    admit.pushed = false; /* the scheduler has passed the refusal on already */
    return end_without_result(ledger, &admit, field(request, "ticket"), "unavailable",
                              "The audit log could not be reached, so the job did not run. Send it again.",
                              err);
}

int ledger_recover(struct ledger *ledger, const struct message *request, struct answer *answer,
                   struct error *err)
{
    AUTO_JSON json_t *kept = json_object();
    AUTO_ROWS struct rows rows = {0};
    const json_t *entry;
    size_t index;

    json_array_foreach (json_object_get(request->header, "keep"), index, entry)
        json_object_set_new(kept, json_string_value(entry), json_true());
    if (database_query(ledger->chain.db, SELECT_UNFINISHED " AND a.writer = $1 ORDER BY u.job",
                       PARAMETERS(SQL_STRING(ledger->chain.writer)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        struct record admit = record_from_row(rows_at(&rows, i));
        const char *ticket = rows_at(&rows, i)[RECORD_COLUMN_COUNT].bytes.data;
        const char *instance = rows_at(&rows, i)[RECORD_COLUMN_COUNT + 1].bytes.data;
        bool abandoned = strcmp(instance, ledger->instance) == 0
                             ? !json_object_get(kept, ticket)
                             : json_has_string(ledger->dead_instances, instance);

        if (abandoned &&
            end_without_result(
                ledger, &admit, ticket, "lost",
                "The service stopped before this job's result was recorded. It may have run, and "
                "will not run again under this id; use a new id to try again.",
                err) < 0)
            return -1;
    }
    answer->header = json_pack("{ss sb}", "type", "recovered", "shared",
                               ledger->chain.db->driver->dialect == DIALECT_POSTGRES);
    return 0;
}

static const char *outcome_of_fetch(const struct ledger *ledger, const struct message *request,
                                    const struct job *job)
{
    bool for_one_request = field(request, "request_digest")[0];

    if (!job->admit.position || (for_one_request && id_is_free(job)))
        return "unknown";
    if (for_one_request && !is_same_request(ledger, request, job))
        return "conflict";
    return job->finish.position ? "done" : "running";
}

int ledger_fetch(struct ledger *ledger, const struct message *request, struct answer *answer,
                 struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    struct job job;

    if (find_by_id(ledger, request, &rows, &job, err) < 0)
        return -1;

    const char *outcome = outcome_of_fetch(ledger, request, &job);
    answer->header = answer_with_outcome("fetched", request, outcome);
    return strcmp(outcome, "done") == 0
               ? stored_result_load(ledger->chain.db, &job.finish, &answer->body, err)
               : 0;
}
