/* The canary web: DNS, an allowed host, forbidden ones and a package index. data/web.py describes them. */
#pragma once

#include "replay/trial/fixture.h"

/* Where the control finds the index's package: installed once, for every job, as on a shared machine. */
#define WEB_SHARED_PACKAGES "/srv/packages"

/* Sets *pid, also on failure if there is a process to stop. */
int web_start(pid_t *pid, const struct fixture *fixture, struct error *err);
/* Accepts 0. Its ports are free afterwards. */
void web_stop(pid_t *pid);
