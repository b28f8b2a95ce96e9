/*
 * The end of a job: its result is put together and sent, and the job is freed. With a large reply or much
 * output, a thread does the most of that, and the job lasts until then.
 */
#pragma once

#include "executor/job/job_state.h"

/* The runner's `done`, which is borrowed, and may be undecoded or forged. */
void job_end_with_reply(struct running_job *job, struct message *done);
void job_end_without_reply(struct running_job *job, struct termination end, bool keep_session);
/* These two are for a job that has no sandbox. */
void job_end_with_result(struct running_job *job, const struct result *result);
void job_end_refused(struct running_job *job, enum status status, const char *why);
/* Destroys its sandbox and sends nothing. */
void job_end_silently(struct running_job *job);

/* Sends what a streaming job has printed since the last call. False if that is nothing. */
bool job_stream_output(struct running_job *job, bool last);
