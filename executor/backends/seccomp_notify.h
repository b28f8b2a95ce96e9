/* Answers the system calls that a job's seccomp filter did not allow. The answer is always no. */
#pragma once

#include <linux/seccomp.h>

#include "common/json.h"

enum refusal_outcome {
    REFUSAL_DENIED,
    REFUSAL_FATAL,  /* left unanswered: the job must be killed */
    REFUSAL_CLOSED, /* no process uses the filter any more */
};

enum {
    SYSCALL_NAME_SIZE = 40,
    /* Each costs the executor time that is not charged to the job. */
    MAX_REFUSALS_PER_BLOCK = 10000,
};

/* Takes one call from the filter's listener, counts it in `denials`, and gives its name. Never blocks. */
enum refusal_outcome refusals_answer(int listener_fd, json_t *denials, char name[SYSCALL_NAME_SIZE]);
/* The same for a call that a relay has taken. The relay is to give `answer` unless the call is fatal. */
enum refusal_outcome refusals_judge(const struct seccomp_notif *call, json_t *denials,
                                    char name[SYSCALL_NAME_SIZE], struct seccomp_notif_resp *answer);
