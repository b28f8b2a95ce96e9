/* A template's snapshot: files without a name, which one sandbox writes and the others only read. */
#pragma once

#include "common/io.h"
#include "config/settings.h"
#include "executor/shim/contract.h"

struct snapshot {
    struct arena memory;
    const char *folder;
    struct texts paths; /* of what it is made from, and once it is final, of its own files */
    struct fd_list files;
    bool is_final;
    bool is_on_tmpfs;
    struct buffer stamp; /* what `stat` said of those paths */
};

void snapshot_init(struct snapshot *snapshot, const char *folder, struct texts sources);
void snapshot_release(struct snapshot *snapshot);
/* Fails if one of its sources or files has changed. */
int snapshot_check(const struct snapshot *snapshot, struct error *err);
/* Appends what the shim gets as SHIM_FD_SNAPSHOT. Only one sandbox can save, and the first copy ends that. */
int snapshot_lend(struct snapshot *snapshot, enum start_mode mode, struct fd_list *fds, struct error *err);
