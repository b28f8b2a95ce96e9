/*
 * A dockerd of the test namespace's own, so that containers start among the canaries. It is root of the inner
 * user namespace and no more, whatever flags a container is given. It makes no bridge or firewall rule, keeps
 * its store in memory and its cgroups beneath the test namespace's, and ends with the judge.
 */
#pragma once

#include "replay/trial/fixture.h"

/* Starts it on the client's usual socket, and loads the image. The caller has one thread. */
int engine_start(struct fixture *fixture, struct error *err);
