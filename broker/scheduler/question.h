/* Requests that are answered from the audit store. A tenant has only a few there at once, so it delays no
 * other. */
#pragma once

#include "broker/scheduler/caller.h"

/*
 * Takes over the caller. It gets the result that is stored under its id, as soon as there is one; for op
 * `results`, the next after its cursor. If there is no such job it gets `fallback`, which is consumed and may
 * be NULL.
 */
void question_ask(struct caller *caller, json_t *fallback);
/* A pushed job of this tenant has its result. */
void questions_on_result(struct tenant *tenant);
void questions_advance(struct tenant *tenant);

/* The refusal of an id that another request has used. */
json_t *question_conflict(const char *id);
