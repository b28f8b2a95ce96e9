/* What the executor needs besides sandboxes, and cannot get for itself: it can start no program, and read no
 * file outside the package cache. Each appends one descriptor to `fds`. */
#pragma once

#include "executor/launcher/subprocess.h"

/* The proxy reads its policy from its stdin, so the executor has no say in it. NULL allows nothing. */
int services_start_proxy(struct subprocess *proxy, const struct settings *settings,
                         const struct profile *profile, struct fd_list *fds, struct error *err);
/* An installer's files for that source; with NULL, the runner's and the certificates of any `network`. */
int services_read_files(const struct network_settings *network, const struct package_source *source,
                        struct fd_list *fds, struct error *err);
