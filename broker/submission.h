/* A client's request in the form in which the scheduler gets it, whichever front end it came by. */
#pragma once

#include "config/settings.h"
#include "protocol/broker_messages.h"
#include "protocol/link.h"
#include "protocol/request_decoder.h"

enum {
    /* More is decoded on a thread. Even as JSON of the costliest kind, this takes about a millisecond. */
    SUBMISSION_INLINE_SIZE = 32 * 1024
};

/* Start one as {0}. */
struct submission {
    char *fault; /* why it is malformed; else NULL */
    bool named;  /* the client chose its id; a job or a refusal gets one anyway */
    enum operation op;
    json_t *fields;
    char digest[DIGEST_SIZE]; /* of a job; else "" */
    struct message *payload;  /* its parts are those of enum request_part */
};

/* Where a submission goes, and the front end's number for it. */
struct submission_route {
    struct link *scheduler;
    const char *tenant;
    int64_t ref;
    bool pushed;
};

struct request_limits submission_limits(const struct settings *settings);
/* Copies what it needs of `frames`. Any thread may call it. */
void submission_decode(struct submission *out, const struct bytes *frames, size_t count, enum sender sender,
                       const struct request_limits *limits);
/* For a request that is malformed in a way that its front end has found. `text` may have an id and meta. */
void submission_fail(struct submission *out, struct bytes text, const char *fault);
/*
 * Sends it, and counts it in `unsettled` with `overhead` more bytes. It then keeps only enough to be refused,
 * or for submission_resume to ask the next scheduler.
 */
void submission_send(struct submission *submission, struct submission_route route, size_t overhead,
                     struct window *unsettled);
void submission_resume(const struct submission *submission, struct submission_route route);
/* A new message whose one part is `result`, which it consumes, with the request's id and meta. */
struct message *submission_refuse(const struct submission *submission, struct result *result, bool gate);
/* A new result, for a request that the scheduler will never answer. */
struct result *submission_abandoned(void);
void submission_release(struct submission *submission);
