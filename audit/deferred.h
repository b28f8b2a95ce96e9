/*
 * Pushed jobs that wait for the service's next start. They are not part of the chain: a job gets its records
 * when it is admitted. A row's body is the seal, then the encrypted parts.
 */
#pragma once

#include "audit/handler.h"

log_handler handle_defer, handle_resume, handle_forget;
