/* One operation on a session from the shell, with as many requests as it takes. */
#pragma once

#include "clients/c/client.h"
#include "protocol/request.h"

/*
 * `request` has what was typed. The content of `write` and `import` is stdin, and that of `read` and `export`
 * goes to stdout. For `write`, the request's `path` names the file. Returns the exit code.
 */
int session_command_run(const struct client_options *options, enum operation op, json_t *request,
                        bool as_json);
