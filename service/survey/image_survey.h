/*
 * A workspace's `root`: which of an unpacked image's files its jobs see, and where its interpreter is. The
 * image is not trusted. Nothing of it is run, and its links are followed only as they would be inside it.
 */
#pragma once

#include "config/settings.h"

/* Fills in `workspace` and `image_python`. */
int image_survey(const struct profile *profile, struct survey *survey, struct arena *memory,
                 struct error *err);
