/*
 * For a workspace's init: reads which program a process is about to start. All that it reads is hostile, and
 * can change afterwards. It uses no C library; see bare_start.h.
 */
#pragma once

#include "executor/guest/jail/spec.h"

/* A /proc of the caller's pid namespace that is mounted nowhere, or a negative number. Needs capabilities. */
int exec_reader_open_processes(void);
/* Whether the host lets the caller read the job's memory. */
bool exec_reader_is_permitted(void);
/* For a process that waits in execve. False if the supervisor is starting it, or the kernel cannot tell. */
bool exec_reader_is_from_job(uint32_t pid);
/* Fills in `program`, and returns its length: 0 for any other call, and for a program that does not exist. */
size_t exec_reader_describe(int processes_fd, struct call_report *report);
