/* What a workspace's root has beyond any other sandbox's. Listing it needs no privilege, and runs nothing. */
#pragma once

#include "config/settings.h"

/* With the host's own programs. */
void workspace_root_of_host(struct root_items *items, struct arena *memory);
