/* Turns an installer's untrusted output into files: folders and regular files only, and nothing outside. */
#pragma once

#include "executor/packages/cache.h"

/* The listing, if every path is safe and the sizes add up to the content's. NULL otherwise. */
json_t *bundle_read_listing(const struct package_bundle *bundle, struct error *err);
/* What its files and folders will take, in whole blocks. */
size_t bundle_disk_bytes(const json_t *listing);
/* Makes `folder`, which every user may read, since a job's uid owns nothing. */
int bundle_unpack(const json_t *listing, struct bytes content, const char *folder, struct error *err);
