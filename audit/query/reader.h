/* Reading past jobs, for commands outside the audit log's own. Works with or without a running service. */
#pragma once

#include "common/json.h"

/* One recorded block of code. All of it is borrowed for the length of the callback, and is untrusted text. */
struct audit_job {
    int64_t number; /* its place in the log; `lockgate audit show --number` takes it */
    const char *tenant;
    const char *user; /* "" when the request named none */
    const char *id;
    const char *session; /* "" outside a session */
    const char *verdict; /* "allow", "reject" or "off" */
    const json_t *findings;
    struct bytes code;
    const json_t *source_names; /* of the uploaded .py files, in the order of `sources` */
    const struct bytes *sources;
    size_t source_count;
};

/* Returns 0 to go on, or -1 with `err` filled to stop. */
typedef int audit_job_visitor(void *context, const struct audit_job *job, struct error *err);

/*
 * Visits, oldest first, each job of the state folder's log that submitted code and whose code retention has
 * not removed. Fails if the folder has no log.
 */
int audit_read_jobs(const char *state, audit_job_visitor *visit, void *context, struct error *err);
