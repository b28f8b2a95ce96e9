/* Where lockgate's own files are. */
#pragma once

#include "common/error.h"

/* The running binary. The caller frees the result; NULL on failure. */
char *paths_executable(struct error *err);
/* `name` ("rules", "runner", "corpus") in the data folder of this build or installation. As above. */
char *paths_data(const char *name, struct error *err);
/* The text of that file. As above. */
char *paths_read_data(const char *name, struct error *err);
