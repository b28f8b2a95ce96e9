/*
 * Several pipelines may write a state folder's log at once: a service, and any number of `lockgate run`. Each
 * unfinished job names the instance that admitted it, and an instance lives as long as its folder is locked.
 */
#pragma once

#include "audit/store/database.h"
#include "common/json.h"

/*
 * The instances that have unfinished jobs and are dead, which they then stay. `own_folder` is this
 * instance's; the others are beside it. Call it before the process is confined. NULL on failure.
 */
json_t *instances_find_dead(struct database *db, const char *own_folder, struct error *err);
