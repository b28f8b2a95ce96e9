/* A job as one line of JSON. docs/audit.md lists the fields, on which other programs rely. */
#pragma once

#include "audit/query/search.h"

/* Prints the line. With NULL `content` it has only what retention never removes. */
void job_json_print(const struct recorded_job *job, const struct job_content *content);
/* Prints a whole line for each match, until standard output fails. */
int job_json_export(struct database *db, const struct filter *filter, struct error *err);
