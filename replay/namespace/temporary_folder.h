/* A private folder on the host, for large files that test namespaces are shown. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

struct temporary_folder {
    char *path;    /* NULL until it is made */
    pid_t remover; /* removes it once `lifeline` is closed, so also after the caller is killed */
    int lifeline;
};

/* Beneath $TMPDIR, or else /var/tmp. */
int temporary_folder_make(struct temporary_folder *folder, struct error *err);
void temporary_folder_remove(struct temporary_folder *folder);
