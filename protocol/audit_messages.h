/*
 * Between the scheduler and the audit role. A `ticket` is a random name for one job or one query. The role
 * answers only after its commit, and each request can be repeated without harm, so the scheduler sends every
 * unanswered one again on a new link. A result among the parts is the JSON frame exactly as the client gets
 * it. Both sides send in the tenant's lane (link.h), and a tenant's requests are answered in order, except
 * that one which cannot be stored for now is overtaken.
 */
#pragma once

#include "protocol/message.h"
#include "protocol/request.h"

/*
 * First on each link. Ends as `lost` each unfinished job of this pipeline whose ticket is not in `keep`, and
 * those of dead pipelines. Answered by `recovered`.
 */
struct recover_message {
    struct texts keep;
};
extern const struct message_type recover_message;

enum gate_verdict {
    GATE_ALLOW,
    GATE_REJECT,
    GATE_OFF,
    GATE_NONE /* only in the log: the request was refused before it reached the gate */
};

extern const char *const gate_verdict_names[];

enum admit_part {
    ADMIT_PART_CODE /* as submitted */,
    ADMIT_PART_META,
    ADMIT_PART_FIRST_SOURCE
};

/* Where an `admit` has the text that its job will run. */
enum runnable_place {
    RUNNABLE_NONE, /* it is no block, or it was rejected */
    RUNNABLE_IS_CODE,
    RUNNABLE_IS_LAST_PART, /* after the sources */
};

/* Answered by `admitted`, which has no parts: the result of a repeat is fetched. */
struct admit_message {
    const char *ticket;
    const char *tenant;
    const char *user;
    const char *id;
    enum operation op;
    const char *session; /* or NULL */
    const char *profile;
    bool pushed;
    const char *request_digest; /* it covers secrets too, so only a keyed hash of it is stored */
    json_t *request;            /* from request_describe */
    enum gate_verdict verdict;
    struct findings findings;
    const char *rules_digest; /* or NULL */
    struct texts sources;     /* the uploads that end in .py */
    enum runnable_place runnable;
    bool has_ended; /* the log has lost its first admission, and its result follows */
    bool resent;    /* an earlier audit process may have committed it */
};
extern const struct message_type admit_message;
/* Sets `resent` in an `admit`, and leaves any other request's header as it is. */
void audit_request_mark_resent(json_t *header);

/* An event in a running job, such as a tool call. Part: its JSON. Answered by `noted`. */
struct note_message {
    const char *ticket;
    int64_t number;
    const char *kind;
    const char *tenant;
};
extern const struct message_type note_message;

/* Parts: the result, then its files. Answered by `finished`, once that is durable; until then the role
 * retries. A job that finishes as `unavailable` or `throttled` never ran, so its id is free again. The
 * outcome is `done`; or `unknown` if the log has lost the job's admission, as after a failover, and stores
 * nothing; or `conflict` if the log ended the job without this result, as `recover` does. The answer then has
 * the result that stands as its part. */
struct finish_message {
    const char *ticket;
    enum status status;
    struct resource_usage usage;
    struct denials denials;
    const char *tenant;
    const char *user;
    const char *id;
};
extern const struct message_type finish_message;

/*
 * A pushed request that was refused before admission. Part: the refusal, which becomes a result like any
 * other of a pushed job. It uses up no id, and hides no job that has that id. Answered by `refused`.
 */
struct refuse_message {
    const char *ticket;
    const char *tenant;
    const char *user;
    const char *id;
    enum operation op;
    enum status status;
};
extern const struct message_type refuse_message;

/*
 * Keeps a pushed job for the service's next start. The parts hold secrets, so they are stored encrypted. If a
 * job was admitted under this ticket, it ends as `unavailable` in the same commit, with no result for
 * consumers. Answered by `deferred`, once that is durable; until then the role retries.
 */
struct defer_message {
    const char *ticket;
    const char *tenant;
};
extern const struct message_type defer_message;

/* From the audit role, after `recovered` and whenever it changes. */
struct health_message {
    const char *refusal; /* why no new job can be recorded; or NULL */
};
extern const struct message_type health_message;

/*
 * Six messages. An answer has a result and its files as parts, if there is one.
 *
 *   fetch     -> fetched   The job with this id. With a digest: `conflict` for another request, and `unknown`
 *                          once the id is free again.
 *   claim     -> claimed   The tenant's oldest waiting result of a pushed job, now marked as handed over.
 *   unclaim   (no answer)  The claimed result at `cursor` was never sent, and waits again.
 *   next      -> next      The first result of a pushed job after `cursor`.
 *   resume    -> resumed   The parts of the tenant's first deferred job after `cursor`, and its own cursor.
 *   forget    (no answer)  Deletes the deferred job at `cursor`.
 */
struct audit_query {
    const char *ticket;
    const char *tenant;
    const char *user; /* for `next`, NULL means any */
    const char *id;
    const char *request_digest;
    int64_t cursor;
};
extern const struct message_type fetch_message, claim_message, unclaim_message, next_message, resume_message,
    forget_message;

enum audit_outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_NEW,
    OUTCOME_DONE,        /* the same id and request, and it has its result */
    OUTCOME_RUNNING,     /* the same, with none yet */
    OUTCOME_CONFLICT,    /* the same id, another request */
    OUTCOME_UNAVAILABLE, /* the store cannot write; `message` says why */
};

/* Each type of answer has some of these. */
struct audit_answer {
    const char *ticket;
    enum audit_outcome outcome;
    const char *message;
    int64_t number;
    bool ok;
    int64_t cursor;
    int64_t stored; /* bytes that the request added to the log */
    bool shared;    /* other services write to the same log */
};
extern const struct message_type recovered_answer, admitted_answer, noted_answer, finished_answer,
    fetched_answer, claimed_answer, next_answer, refused_answer, deferred_answer, resumed_answer;
