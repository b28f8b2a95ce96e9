/*
 * Pushed jobs that wait for the service's next start. They are not part of the chain: a job gets its records
 * when it is admitted. A row's body is the seal, then the encrypted parts.
 */
#pragma once

#include "audit/handler.h"

log_handler handle_defer, handle_resume, handle_forget;

/*
 * Warns of the jobs that wait under other names, one of which this writer may have had. It cannot take them
 * on the strength of its key, which a copy of its state folder has too.
 */
int deferred_report_others(const struct audit_log *log, struct error *err);
