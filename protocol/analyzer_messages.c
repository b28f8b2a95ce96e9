#include "protocol/analyzer_messages.h"

MESSAGE_TYPE(analyze_message, "analyze", FIELD(analyze_message, rule_sets),
             FIELD(analyze_message, gate, .absent = REQUIRED), FIELD(analyze_message, files),
             FIELD(analyze_message, session), FIELD(analyze_message, context));

MESSAGE_TYPE(verdict_message, "verdict", FIELD(verdict_message, allowed),
             FIELD_STRUCT(verdict_message, error, FIELDS(FIELD(failure, name), FIELD(failure, value)),
                          .absent = AS_NULL),
             FIELD_LIST(verdict_message, findings, finding_fields),
             FIELD(verdict_message, rules_digest, .absent = AS_NULL),
             FIELD(verdict_message, imports, .absent = AS_NULL), FIELD(verdict_message, names),
             FIELD(verdict_message, context));
