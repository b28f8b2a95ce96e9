/*
 * Between the scheduler and an executor, which may be on another host and of an earlier release. `job` and
 * `session` are numbers that the scheduler chose; session 0 is none. When the link is replaced, the executor
 * destroys every sandbox, and the scheduler ends the running jobs as `lost` and the sessions with them.
 */
#pragma once

#include "protocol/message.h"
#include "protocol/request.h"
#include "protocol/result.h"

enum stream {
    STREAM_STDOUT,
    STREAM_STDERR,
    STREAM_COUNT
};

extern const char *const stream_names[];

enum {
    /* For each job. A call is two records, and a job must not be able to fill the audit log. */
    MAX_TOOL_CALLS = 10000
};

/* To the executor */

enum job_part {
    JOB_PART_CODE,
    JOB_PART_STDIN,
    JOB_PART_FIRST_FILE
};

/* Only while there is room. Outside a workspace, a session has one, and one more that is `concurrent`. */
struct job_message {
    int64_t job;
    enum operation op;
    const char *tenant;
    const char *profile;
    int64_t session;
    struct limits limits;   /* the profile's, narrowed by the request */
    struct texts imports;   /* from the verdict */
    json_t *names;          /* likewise */
    bool step_back;         /* its tenant has a backlog, and gives way to others */
    bool workspace;         /* as the profile was when the job was admitted */
    bool result_apart;      /* a large result may come as a part; see result_message */
    struct request request; /* its fields that go TO_EXECUTOR, which stand beside those above */
};
json_t *job_message_write(const struct job_message *job);
/* As MESSAGE_AS. */
const struct job_message *job_message_read(struct message *message);

/* The result follows as usual. */
struct cancel_message {
    int64_t job;
};
extern const struct message_type cancel_message;

/* Destroys the sandbox. A job that runs in it ends as `cancelled`. */
struct close_message {
    int64_t session;
};
extern const struct message_type close_message;

/* A workspace's owner has no CPU time left, so its processes are to stop for this long. */
struct suspend_message {
    int64_t session;
    double seconds;
};
extern const struct message_type suspend_message;

/* Part: {"value": ...} or {"error": "text"}. */
struct tool_result_message {
    int64_t job;
    int64_t call;
};
extern const struct message_type tool_result_message;

/* From the executor */

/* An executor ignores a field that it does not know, so a job that relies on one needs a certain revision. */
enum {
    REVISION_CONTEXTS = 1, /* `context`, `network`, `run_as`, `exclude`, a start's `eof`, concurrent jobs */
    EXECUTOR_REVISION = REVISION_CONTEXTS
};

/* First on a link, and after each reload. */
struct slots_message {
    int64_t count;
    int64_t max_running; /* with the jobs that only wait; 0 from a worker of an earlier release */
    struct texts profiles;
    /* From the gateway, for a worker. */
    const char *name;
    bool leaving;       /* it takes no new work, but its sessions go on */
    bool overdue;       /* and now they must end */
    int64_t operations; /* it knows the jobs of enum operation below this; 0 from an earlier release */
    int64_t revision;
};
extern const struct message_type slots_message;

/* A job has stopped using the processor, and needs no slot; or it has gone back to work. It starts out at
 * work. */
struct activity_message {
    int64_t job;
    bool waiting;
};
extern const struct message_type activity_message;

/* After `slots`, and whenever it has changed much. Until then, and from an earlier release, it is unknown. */
struct memory_message {
    int64_t total_mib;     /* of the host, or of a cgroup above the sandboxes if that has less */
    int64_t available_mib; /* what sandboxes could take of that now, beyond what they have */
};
extern const struct message_type memory_message;

/* Part: the bytes. Only for a job with `stream`. It never splits a character, and stops at the output limit.
 */
struct output_message {
    int64_t job;
    enum stream stream;
};
extern const struct message_type output_message;

/* The same, as the client gets it. */
struct output_event {
    const char *id;
    enum stream stream;
    struct bytes text;
};
extern const struct message_type output_event;

/* Part: {"args": [...], "kwargs": {...}}, as the job wrote it. */
struct tool_call_message {
    int64_t job;
    int64_t call;
    struct bytes name;
};
extern const struct message_type tool_call_message;

/* Parts: each stream, then the files. Exactly one for each job, and it frees the slot. The scheduler fills in
 * the result's id, output, findings, session and meta. */
struct result_message {
    int64_t job;
    json_t *result; /* NULL if it is `apart` */
    bool session_ended;
    bool apart; /* its JSON is one more part, the last, so that nobody has to parse it in an event loop */
};
extern const struct message_type result_message;
/*
 * The result in either form, which borrows from the message; NULL if it is malformed. Afterwards the message
 * has the first form. Any thread may call it that has the message to itself.
 */
struct result *result_message_read(struct message *message);

/* An idle session's sandbox died. */
struct session_ended_message {
    int64_t session;
    const char *reason;
};
extern const struct message_type session_ended_message;

/*
 * What a workspace did outside its jobs. It comes once a second while there is CPU time to tell, and as the
 * sandbox is destroyed. Only that last one may have a result, and then each stream as a part.
 */
struct session_report_message {
    int64_t session;
    int64_t cpu_us;
    json_t *result;
    bool last;
};
extern const struct message_type session_report_message;

/* The `job` of any of these, even of a malformed one. */
int64_t message_job(const struct message *message);

/* On the gateway's link, each header also has the number of its worker; `gone` is a worker's last message. */
json_t *header_for_worker(json_t *header, int64_t worker);
int64_t message_worker(const struct message *message);
