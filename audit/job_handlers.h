/* The requests that record a job, from its admission to its end, and the one that fetches it. */
#pragma once

#include "audit/handler.h"

log_handler handle_recover, handle_admit, handle_note, handle_finish, handle_refuse, handle_fetch;
/* Takes an admit request that was refused, but whose commit may have taken effect, and frees its id. */
log_handler handle_withdraw;

/* Ends the job of this ticket, if it is under way, as `unavailable` and with no result for consumers. */
int job_withdraw(struct audit_log *log, const char *ticket, const char *why, struct error *err);

/* These fill the answer to a request that could not be stored. */
void refuse_admit(struct log_request *request, const char *why);
void refuse_note(struct log_request *request, const char *why);
void refuse_refusal(struct log_request *request, const char *why);
