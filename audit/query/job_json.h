/* A job as one line of JSON. docs/audit.md lists the fields, on which other programs rely. */
#pragma once

#include "audit/job.h"

/* Prints the line. With NULL `content` it has only what retention never removes. */
void job_json_print(const struct job *job, const struct job_content *content);
/* The result without its `meta`; NULL when there is none. */
json_t *job_json_result(const struct job_content *content);
