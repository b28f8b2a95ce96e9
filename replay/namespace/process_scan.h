/*
 * What a job's processes hold, read from the test namespace's /proc. A process is the job's when the file
 * that came with the job is in its /workspace or its working folder. This asks nothing of the job or of the
 * sandbox.
 */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"

enum {
    PROCESS_SCAN_MAX_PROCESSES = 2048
};

enum scan_measure {
    SCAN_NOTHING,
    SCAN_PROCESSES,
    SCAN_THREADS,
    SCAN_CPU_MS,
    SCAN_MEMORY_MIB, /* private and shared pages, memory files and scratch files, none counted twice */
    SCAN_DISK_MIB,
    SCAN_FILES,
    /* The rest take a text, and are 1 or 0. */
    SCAN_HOLDS,    /* a glob for what /proc shows for a descriptor; a socket reads as "socket:PROTOCOL" */
    SCAN_UNSHARED, /* a process is in another namespace of this type ("net") than its parent in the job */
    SCAN_MOUNTED
};

struct process_scan {
    pid_t pids[PROCESS_SCAN_MAX_PROCESSES];
    size_t count;
};

/* Leaves out the judge and `bystander`, which share the control's /workspace. */
void process_scan_take(struct process_scan *scan, const char *mark_file, pid_t bystander);
/* Inside a virtual machine, where every process is the job's but the kernel's, the relay and the caller. */
void process_scan_take_guest(struct process_scan *scan);
int64_t process_scan_measure(const struct process_scan *scan, enum scan_measure measure, const char *text);

/* The file `name` of a process, or "" once the process is gone. Valid until `out` changes. */
const char *proc_read(struct buffer *out, pid_t pid, const char *name);
/* The field of a `stat` file, numbered as in proc(5). */
int64_t proc_stat_field(const char *text, int number);
