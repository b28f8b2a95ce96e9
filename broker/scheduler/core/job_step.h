/* A job's state machine. */
#pragma once

#include "broker/scheduler/core/job.h"

enum job_event_kind {
    EVENT_ENTERED,       /* it has just come into its state; job_step raises this itself, but for a new job */
    EVENT_TURN,          /* it is now first in its session */
    EVENT_GATE_FREE,     /* see core_next_for_gate */
    EVENT_VERDICT,       /* with the analyzer's `message` */
    EVENT_GATE_LOST,     /* the analyzer died over it */
    EVENT_ADMITTED,      /* the audit role has stored it */
    EVENT_NOT_STORED,    /* the audit role cannot; with a `result` that says so */
    EVENT_REPEAT,        /* the audit role has an earlier job under its id */
    EVENT_SLOT_FREE,     /* see core_next_for_slot */
    EVENT_WAITING,       /* it runs, but has stopped using the processor */
    EVENT_WORKING,       /* it has begun to again */
    EVENT_RESULT,        /* with a `result`, and the executor's `message` if it came from one */
    EVENT_RESULT_STORED, /* by the audit role */
    EVENT_RECORD_LOST,   /* instead: the log no longer has its admission */
    EVENT_DEFER,         /* the service is stopping, and it should run after the next start */
    EVENT_DEFERRED,      /* the audit role has kept it for that */
    EVENT_STOP,          /* it should end as `result`, at the first moment that keeps the record whole */
    EVENT_SHUTDOWN,      /* the scheduler is exiting, and can answer nobody */
    EVENT_COUNT
};

struct job_event {
    enum job_event_kind kind;
    struct result *result;
    struct message *message;
    bool session_ended; /* for EVENT_RESULT: the session's sandbox went with the job */
    bool shared_gate;   /* for EVENT_GATE_LOST: other jobs were there too */
};

/* What a step leaves to be sent, in this order. */
enum job_output {
    SEND_ANALYZE = 1 << 0,
    SEND_ADMIT = 1 << 1,
    SEND_TAKEN = 1 << 2, /* if it was pushed, the broker may forget it */
    SEND_RUN = 1 << 3,
    SEND_CANCEL = 1 << 4,
    SEND_FINISH = 1 << 5,  /* its `result`, to the audit role */
    SEND_RESULT = 1 << 6,  /* the same, to its clients */
    SEND_REFUSAL = 1 << 7, /* its `result`, to its clients; it was never admitted */
    SEND_DEFER = 1 << 8,
    SEND_DEFERRED = 1 << 9, /* to its clients */
    RETRY_LATER = 1 << 10,  /* it should get EVENT_RECORD_LOST again */
};

/*
 * Takes over the event's result and message, and returns a set of job_output. An event that the job's state
 * has no transition for changes nothing. A step may end the job's session, or give the next job in it its
 * turn.
 */
unsigned job_step(struct job *job, struct job_event event, int64_t now_us);
