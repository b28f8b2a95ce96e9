/* A job written out for a person at a terminal. */
#pragma once

#include "audit/job.h"

/*
 * Control characters are spelled out, and each line of the job's own text starts with a bar, so that nothing
 * a job prints can pass for a part of the record.
 */
void job_text_print(const struct job *job, const struct job_content *content);
