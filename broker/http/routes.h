/* The table of routes. docs/http.md describes them. */
#pragma once

#include "broker/http/call.h"

/* Ends with a row without a method. */
extern const struct route routes[];

/*
 * Sets the call's route and parameters. False if there is no such route; `allowed` then has the methods that
 * this path does take, if any.
 */
bool routes_find(const struct http_head *head, struct call *call, struct buffer *allowed);
