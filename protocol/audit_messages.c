#include "protocol/audit_messages.h"

#include <string.h>

const char *const gate_verdict_names[] = {"allow", "reject", "off", "none", NULL};
static const char *const runnable_place_names[] = {"none", "code", "last_part", NULL};
static const char *const outcome_names[] = {"unknown",  "new",         "done", "running",
                                            "conflict", "unavailable", NULL};

MESSAGE_TYPE(recover_message, "recover", FIELD(recover_message, keep));
MESSAGE_TYPE(admit_message, "admit", FIELD(admit_message, ticket), FIELD(admit_message, tenant),
             FIELD(admit_message, user), FIELD(admit_message, id),
             FIELD(admit_message, op, .names = operation_names),
             FIELD(admit_message, session, .absent = AS_NULL), FIELD(admit_message, profile),
             FIELD(admit_message, pushed), FIELD(admit_message, request_digest),
             FIELD(admit_message, request),
             FIELD(admit_message, verdict, .names = gate_verdict_names, .absent = REQUIRED),
             FIELD_LIST(admit_message, findings, finding_fields),
             FIELD(admit_message, rules_digest, .absent = AS_NULL), FIELD(admit_message, sources),
             FIELD(admit_message, runnable, .names = runnable_place_names),
             FIELD(admit_message, has_ended, .absent = LEFT_OUT),
             FIELD(admit_message, resent, .absent = LEFT_OUT));
MESSAGE_TYPE(note_message, "note", FIELD(note_message, ticket), FIELD(note_message, number),
             FIELD(note_message, kind), FIELD(note_message, tenant));
MESSAGE_TYPE(finish_message, "finish", FIELD(finish_message, ticket),
             FIELD(finish_message, status, .names = status_names, .absent = REQUIRED),
             FIELD_STRUCT(finish_message, usage, resource_usage_fields),
             FIELD_LIST(finish_message, denials, denial_fields), FIELD(finish_message, tenant),
             FIELD(finish_message, user), FIELD(finish_message, id));
MESSAGE_TYPE(refuse_message, "refuse", FIELD(refuse_message, ticket), FIELD(refuse_message, tenant),
             FIELD(refuse_message, user), FIELD(refuse_message, id),
             FIELD(refuse_message, op, .names = operation_names),
             FIELD(refuse_message, status, .names = status_names, .absent = REQUIRED));
MESSAGE_TYPE(defer_message, "defer", FIELD(defer_message, ticket), FIELD(defer_message, tenant));
MESSAGE_TYPE(health_message, "health", FIELD(health_message, refusal, .absent = AS_NULL));

static const struct field query_fields[] = {
    FIELD(audit_query, ticket),
    FIELD(audit_query, tenant),
    FIELD(audit_query, user, .absent = AS_NULL),
    FIELD(audit_query, id),
    FIELD(audit_query, request_digest),
    FIELD(audit_query, cursor),
    {0},
};
const struct message_type fetch_message = {"fetch", query_fields, sizeof(struct audit_query)};
const struct message_type claim_message = {"claim", query_fields, sizeof(struct audit_query)};
const struct message_type unclaim_message = {"unclaim", query_fields, sizeof(struct audit_query)};
const struct message_type next_message = {"next", query_fields, sizeof(struct audit_query)};
const struct message_type resume_message = {"resume", query_fields, sizeof(struct audit_query)};
const struct message_type forget_message = {"forget", query_fields, sizeof(struct audit_query)};

#define ANSWER(name, type, ...) \
    const struct message_type name = {type, FIELDS(__VA_ARGS__), sizeof(struct audit_answer)}
#define TICKET FIELD(audit_answer, ticket)
#define STORED FIELD(audit_answer, stored)
#define OUTCOME FIELD(audit_answer, outcome, .names = outcome_names, .absent = REQUIRED)

ANSWER(recovered_answer, "recovered", FIELD(audit_answer, shared));
ANSWER(admitted_answer, "admitted", TICKET, OUTCOME, STORED,
       FIELD(audit_answer, message, .absent = LEFT_OUT));
ANSWER(noted_answer, "noted", TICKET, STORED, FIELD(audit_answer, number), FIELD(audit_answer, ok));
ANSWER(finished_answer, "finished", TICKET, OUTCOME, STORED);
ANSWER(fetched_answer, "fetched", TICKET, OUTCOME);
ANSWER(claimed_answer, "claimed", TICKET, FIELD(audit_answer, cursor));
ANSWER(refused_answer, "refused", TICKET, STORED, FIELD(audit_answer, ok));
ANSWER(deferred_answer, "deferred", TICKET);
ANSWER(resumed_answer, "resumed", TICKET, FIELD(audit_answer, cursor));
ANSWER(next_answer, "next", TICKET, FIELD(audit_answer, cursor));

void audit_request_mark_resent(json_t *header)
{
    if (strcmp(json_get_string(header, "type"), admit_message.name) == 0)
        json_object_set_new(header, "resent", json_true());
}
