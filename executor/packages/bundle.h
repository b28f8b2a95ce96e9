/* Turns an installer's untrusted output into files: folders and regular files only, and nothing outside. */
#pragma once

#include "protocol/field.h"

/* What an installer made. */
struct package_bundle {
    struct bytes listing; /* {packages: [{name, version, sha256}], files: [[path, size, executable]]} */
    struct bytes content; /* the files, end to end */
};

struct bundle_file {
    const char *path;
    size_t size;
    bool executable;
};

/* Start one as {0}. */
struct bundle_listing {
    json_t *packages;
    struct LIST_OF(struct bundle_file) files;
    json_t *source;
    struct arena memory;
};

/* Fails unless every path is safe and the sizes add up to the content's. Release `out` either way. */
int bundle_read_listing(const struct package_bundle *bundle, struct bundle_listing *out, struct error *err);
void bundle_listing_release(struct bundle_listing *listing);
/* What its files and folders will take, in whole blocks. */
size_t bundle_disk_bytes(const struct bundle_listing *listing);
/* Makes `folder`, which every user may read, since a job's uid owns nothing. */
int bundle_unpack(const struct bundle_listing *listing, struct bytes content, const char *folder,
                  struct error *err);
