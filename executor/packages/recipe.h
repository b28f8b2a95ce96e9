/* All that decides which files an installation gives. */
#pragma once

#include "config/settings.h"

/* NULL unless `section` allows each of the `pins`. */
json_t *package_recipe_new(const struct package_source *source, const struct package_settings *section,
                           struct texts pins, struct error *err);
