/* A client of QEMU's machine protocol, which waits for each answer. */
#pragma once

#include <stdio.h>

#include "common/json.h"

/* Takes over the blocking socket. NULL on failure. */
FILE *qmp_open(int fd, struct error *err);
/* Consumes `arguments`, which may be NULL. */
int qmp_execute(FILE *qmp, const char *command, json_t *arguments, struct error *err);
/* Starts a migration to or from the file with `command`, and waits for its end. Shared memory is left out. */
int qmp_migrate(FILE *qmp, const char *command, int file_fd, struct error *err);
