/* Inside the proxy: moves a tunnel's frames between the executor's two pipes and tunnel_streams.h. */
#pragma once

#include "executor/egress/tunnel_streams.h"
#include "protocol/role.h"

/* Takes over the pipes, and lasts as long as the process. A frame that breaks the rules fails the role. */
void tunnel_pipes_serve(struct role *role, int from_job_fd, int to_job_fd,
                        void (*on_open)(void *context, struct tunnel_stream *stream), void *context);
