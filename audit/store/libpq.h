/* libpq, loaded when first needed: linking it would load TLS, LDAP and Kerberos into every lockgate process.
 */
#pragma once

#include <libpq-fe.h>

#include "common/error.h"

/* clang-format off */
#define LIBPQ_FUNCTIONS(X) \
    X(clear) X(connectdbParams) X(conninfo) X(conninfoFree) X(consumeInput) X(enterPipelineMode) \
    X(errorMessage) X(finish) X(flush) X(ftype) X(getResult) X(getisnull) X(getlength) X(getvalue) X(isBusy) \
    X(nfields) X(ntuples) X(pipelineSync) X(resultErrorField) X(resultStatus) X(sendPrepare) \
    X(sendQueryParams) X(sendQueryPrepared) X(setNoticeProcessor) X(setnonblocking) X(socket) X(status)
/* clang-format on */

/* The member `clear` is PQclear, and so on. */
struct libpq {
#define LIBPQ_MEMBER(name) __typeof__(PQ##name) *(name);
    LIBPQ_FUNCTIONS(LIBPQ_MEMBER)
#undef LIBPQ_MEMBER
};

/* The library stays loaded until the process ends. */
int libpq_load(struct libpq *pq, struct error *err);
