/* One connection from the job, inside the proxy: read its request, decide, dial, and relay. */
#pragma once

#include "executor/egress/proxy.h"

/* Takes over `fd`. The connection frees itself. */
void connection_start(struct proxy *proxy, int fd);
