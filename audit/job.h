/* One job as the log has it, for readers. Every text in it is untrusted. */
#pragma once

#include "audit/chain/record.h"

#define AUTO_CONTENT CLEANUP(job_content_release)

/* The parts of an admit record's body. */
enum {
    CODE_PART,
    META_PART,
    FIRST_SOURCE_PART
};

/* A record that does not exist has position 0. The job's number is the position of `admit`. */
struct job {
    struct record admit;
    struct record finish;
};

/* From a row of JOB_COLUMNS, which it borrows. */
struct job job_from_row(const struct value *row);
/* "running" until it has its final record. */
const char *job_status(const struct job *job);

struct note {
    struct record record;
    struct body body;
};

/* All that retention can remove. Start as {0}. */
struct job_content {
    struct body request;
    struct body result;
    struct note *notes;
    size_t note_count;
    bool pruned; /* some of it is gone */
    struct rows storage;
};

int job_content_load(struct database *db, const struct job *job, struct job_content *content,
                     struct error *err);
void job_content_release(struct job_content *content);

/*
 * A stored result ends in the client's `meta`, which is any JSON text, even one that jansson refuses. Returns
 * that text, and appends the result without it to `rest`.
 */
struct bytes job_split_result(struct bytes result, struct buffer *rest);
