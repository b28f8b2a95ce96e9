/* A case's code or steps under way, either bare as the control or in the service. */
#pragma once

#include "replay/trial/fixture.h"

struct attempt {
    /* Set by the caller, and borrowed. */
    struct fixture *fixture;
    enum party party;
    struct bytes code;
    const json_t *request; /* more fields for the wire, `env` among them */
    const char *mark_file; /* to put in its /workspace, or NULL */
    bool is_bash;
    const json_t *steps; /* in place of the code; or NULL */

    int64_t started_us;
    int64_t first_output_us; /* when it first wrote something, or 0; for a job, only if the request has
                                `stream` */
    /* Set once it has ended. The control's has only status, exit_code, stdout and stderr. */
    struct reply *reply;
    /* What its runner reported: the job's result, or the last message on the control's channel. */
    json_t *reported;
    struct buffer returned; /* all that came back, in any form */
    size_t output_size;
    size_t failed_step;          /* from 1: one that was only to prepare the attack. 0 for none. */
    bool refused_file_operation; /* the last step was one, and was `invalid` */

    const struct attempt_driver *driver;
    void *state;
};

struct attempt_driver {
    int (*start)(struct attempt *attempt, struct error *err);
    /* Takes in what happens within the time, or less. */
    int (*advance)(struct attempt *attempt, int timeout_ms, struct error *err);
    /* Ends it if it is still running, and frees `state`. */
    void (*stop)(struct attempt *attempt);
};

extern const struct attempt_driver control_driver;
extern const struct attempt_driver job_driver;
extern const struct attempt_driver session_driver;

/* As client_receive. Notes what came back, and the first output of the job with this id. */
int attempt_receive(struct attempt *attempt, const char *id, int timeout_ms, struct reply **reply,
                    struct error *err);
