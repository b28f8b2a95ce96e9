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

struct process_scan {
    pid_t pids[PROCESS_SCAN_MAX_PROCESSES];
    size_t count;
};

/* Leaves out the judge and `bystander`, which share the control's /workspace. */
void process_scan_take(struct process_scan *scan, const char *mark_file, pid_t bystander);

int64_t process_scan_threads(const struct process_scan *scan);
int64_t process_scan_cpu_ms(const struct process_scan *scan);
/* Private and shared pages, memory files and scratch files, none counted twice. */
int64_t process_scan_memory_mib(const struct process_scan *scan);
int64_t process_scan_disk_mib(const struct process_scan *scan);
int64_t process_scan_files(const struct process_scan *scan);

/* `pattern` is a glob for what /proc shows for a descriptor; a socket reads as "socket:PROTOCOL". */
bool process_scan_holds(const struct process_scan *scan, const char *pattern);
/* Whether a process is in another namespace of this type ("net") than its parent within the job. */
bool process_scan_left_namespace(const struct process_scan *scan, const char *type);
bool process_scan_has_mount(const struct process_scan *scan, const char *text);

/* The file `name` of a process, or "" once the process is gone. Valid until `out` changes. */
const char *proc_read(struct buffer *out, pid_t pid, const char *name);
/* The field of a `stat` file, numbered as in proc(5). */
int64_t proc_stat_field(const char *text, int number);
