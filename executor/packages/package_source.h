/* What the host knows about a profile's packages: where its pip would go, and what the lock file pins. */
#pragma once

#include "config/settings.h"

/* runner/find_package_source.py describes each field. */
struct package_source {
    const char *name; /* the profile's */
    const char *error;
    const char *index;
    struct texts hosts;
    const char *ca_file;
    const char *pip_wheel;
    json_t *python;
    json_t *locked;
    json_t *answer; /* which the others borrow from */
};

/* Start one as {0}. It is a map by profile, and borrows their names. */
struct package_sources {
    struct package_source *items;
    size_t count;
    struct arena memory;
};

/* Runs the profile's interpreter on the host, on the operator's files alone, and waits for it. */
int package_sources_add(struct package_sources *sources, const struct profile *profile, struct error *err);
void package_sources_release(struct package_sources *sources);
/* All that decides which files an installation gives. NULL unless `section` allows each of the `pins`. */
json_t *package_source_recipe(const struct package_source *source, const struct package_settings *section,
                              struct texts pins, struct error *err);
