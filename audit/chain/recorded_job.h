/* One job as the log has it. Every text in it is untrusted. */
#pragma once

#include "audit/chain/details.h"
#include "protocol/audit_messages.h"

#define AUTO_CONTENT CLEANUP(job_content_release)
#define STILL_RUNNING "running"

/* A record that does not exist has position 0. The job's number is the position of `admit`. */
struct recorded_job {
    struct record admit;
    struct record finish;
};

/* From a row of JOB_COLUMNS, which it borrows. */
struct recorded_job recorded_job_from_row(const struct value *row);
/* As stored; STILL_RUNNING until it has its final record. */
const char *recorded_job_status(const struct recorded_job *job);
bool recorded_job_ended_as(const struct recorded_job *job, enum status status);
bool recorded_job_has_verdict(const struct recorded_job *job, enum gate_verdict verdict);

struct note {
    struct record record;
    struct body body;
};

/* All that retention can remove. Start as {0}. */
struct job_content {
    struct body request;   /* its parts are in the order of enum admit_part */
    bool runnable_differs; /* from the code as submitted; then `runnable` has it */
    struct body runnable;
    struct body result;
    struct LIST_OF(struct note) notes;
    bool pruned; /* some of it is gone */
    struct rows storage;
};

int job_content_load(struct database *db, const struct recorded_job *job, struct job_content *content,
                     struct error *err);
void job_content_release(struct job_content *content);
