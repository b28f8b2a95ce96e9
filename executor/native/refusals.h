/* Answers the system calls that a job's seccomp filter did not allow. The answer is always no. */
#pragma once

#include "common/json.h"

enum refusal_outcome {
    REFUSAL_DENIED,
    REFUSAL_FATAL,  /* left unanswered: the job must be killed */
    REFUSAL_CLOSED, /* no process uses the filter any more */
};

enum {
    SYSCALL_NAME_SIZE = 40
};

/* Takes one call from the filter's listener, counts it in `denials`, and gives its name. Never blocks. */
enum refusal_outcome refusals_answer(int listener_fd, json_t *denials, char name[SYSCALL_NAME_SIZE]);
