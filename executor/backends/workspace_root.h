/* What a workspace's root has beyond any other sandbox's. Listing it needs no privilege, and runs nothing. */
#pragma once

#include "config/settings.h"

/* With the host's own programs. */
void workspace_root_of_host(struct root_items *items, struct arena *memory);
/* Only what lockgate makes up, to which an image's programs are added. */
void workspace_root_begin(struct root_items *items, struct arena *memory);
/* A /proc/stat, in which top and Node.js find as many processors as /proc/cpuinfo has. */
void workspace_root_add_processors(struct root_items *items, double cpus, struct arena *memory);
/* Whether jobs would see this path of the host, which has no links in it. */
bool workspace_root_shows(struct root_items items, const char *path);
