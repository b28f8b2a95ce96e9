/* What became of an attempt to reach a host, and the words for it. */
#pragma once

#include "common/json.h"
#include "config/destination.h"

enum verdict {
    VERDICT_ALLOWED,
    VERDICT_UNKNOWN_HOST,
    VERDICT_UNREACHABLE,
    /* From here on, refusals. */
    VERDICT_NOT_LISTED,
    VERDICT_PRIVATE_ADDRESS,
    VERDICT_MALFORMED,
    VERDICT_HOST_HEADER,
    VERDICT_SECOND_REQUEST,
    VERDICT_NOT_TLS,
    VERDICT_TLS_NAME,
    VERDICT_CONNECTION_LIMIT,
    VERDICT_UPLOAD_LIMIT,
    VERDICT_DOWNLOAD_LIMIT,
    VERDICT_TOO_MANY_REFUSALS,
    VERDICT_COUNT
};

const char *verdict_label(enum verdict verdict);
bool verdict_is_refusal(enum verdict verdict);
/* One line of ASCII that tells a model why, and what to do instead. The caller frees it. */
char *verdict_explain(enum verdict verdict, const struct destination *destination, const json_t *network);
