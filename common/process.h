/* Starting a program with exactly the descriptors, signals and environment that it is meant to have. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

enum {
    PROCESS_FD_COUNT = 4,
    PROCESS_NO_FD = -1
};

struct process_plan {
    const char *const *arguments; /* NULL-ended; the first is the program's path */
    const char *const *environment;
    /* What it gets as 0 to 3. PROCESS_NO_FD gives /dev/null, or for 3, nothing. They stay the caller's. */
    int fds[PROCESS_FD_COUNT];
    bool dies_with_parent; /* and runs in "/", so that it keeps no folder busy */
    bool own_session;      /* out of reach of the terminal's Ctrl-C */
};

/* Returns the pid, or -1. A program that cannot be run shows as exit code 127. */
pid_t process_start(const struct process_plan *plan, struct error *err);
/* Reaps the child and returns its wait status. Kills it first if it outlasts `timeout_ms`. */
int process_wait(pid_t pid, int timeout_ms);
/* Kills and reaps the child, if *pid is one, and sets that to 0. */
void process_kill(pid_t *pid);
/* Before an exec: ignored signals and the mask survive it. */
void process_reset_signals(void);

/* Opens /dev/null on any of 0 to 2 that is closed, so that no socket or lock can take its place. */
void process_fill_standard_fds(void);

bool process_can_execute(const char *path);
/* The command's place on PATH, for the caller to free; NULL if it has none. */
char *process_find_command(const char *name);
/* The same, in folders that are written as PATH is. */
char *process_find_command_in(const char *name, const char *search_path);
